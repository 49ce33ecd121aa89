"""One optimisation step, set up to be as fast as the machine and the run's length allow."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import default_collate

from actionmill import ranks
from actionmill.errors import InputError
from actionmill.hardware import Hardware, to_device
from actionmill.loading.datasets import Batch, TrainingSamples
from actionmill.loading.pixels import Packed, on_device
from actionmill.models import tuning
from actionmill.models.network import Network, Output
from actionmill.settings import Runtime
from actionmill.training.footprint import measure
from actionmill.training.optimizer import learning_rate, optimizer_for

log = logging.getLogger(__name__)

# Work above which compiling repays its minutes, in billions of multiply-adds. On a CPU the
# compiled step is the slower one (docs/performance.md).
_COMPILE_FROM_GMACS = {"cuda": 5e6}


class Objective(nn.Module):
    """A pass's losses and top-1, over the clips of all processes."""

    def __init__(self, network: Network, hardware: Hardware) -> None:
        super().__init__()
        self.network, self._hardware = network, hardware

    def forward(self, inputs: Mapping[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        with self._hardware.autocast():
            own = self.network(inputs)
        outputs = {
            name: Output(*(ranks.whole_batch(part.float()) for part in output))
            for name, output in own.items()
        }
        labels = ranks.whole_batch(labels)
        terms = self.network.losses(outputs, labels)
        fused = torch.stack([each.logits.detach().softmax(1) for each in outputs.values()]).sum(0)
        return {
            "loss": torch.stack(list(terms.values())).sum(),
            **{f"loss_{name}": term.detach() for name, term in terms.items()},
            "train_top1": 100 * (fused.argmax(1) == labels).float().mean(),
        }


class Stepper:
    def __init__(self, network: Network, samples: TrainingSamples, hardware: Hardware) -> None:
        self.network = tuning.place(network, hardware.device)
        if hardware.device.type == "cpu" and hardware.bf16:
            tuning.for_bf16_training_on_cpu(network)
        self._samples, self._training, self._hardware = samples, samples.training, hardware
        two_samples, _ = default_collate([samples[0, 0, 0]] * 2)
        self.footprint = measure(network, self._inputs(two_samples), hardware)
        if ranks.count() > 1 and hardware.device.type == "cuda":
            tuning.synchronise_batch_norms(network)
        self._blocks = network.trained_blocks()
        self._forwards = [block.forward for block in self._blocks]
        self.optimizer = optimizer_for(network, self._training)
        self._frozen: list[nn.Module] = []
        self._objective = self._shared_objective()
        own = samples.batch_size // ranks.count()
        # Equal passes, and none of one clip, which would break batch norm.
        self._passes = max(1, min(math.ceil(own / (self._training.micro_batch or own)), own // 2))
        self._clips_per_pass = math.ceil(own / self._passes)

    def tune(self, runtime: Runtime) -> None:
        """Decides on compiling, by the run's length, and on recomputing, by the free memory."""
        work = len(self._samples.clips) * self._training.epochs * self.footprint.gmacs
        free = self._hardware.free_memory()
        compiles, recomputes = runtime.compile, runtime.recompute
        if compiles == "auto":
            compiles = work > _COMPILE_FROM_GMACS.get(self._hardware.device.type, math.inf)
        if recomputes == "auto":
            recomputes = self._clips_per_pass * self.footprint.peak_bytes > free
        if compiles:
            log.info("compiling the network, which takes a few minutes")
            tuning.for_compiling(self.network)
            torch._dynamo.config.suppress_errors = runtime.compile == "auto"  # goes on uncompiled
            torch._dynamo.config.recompile_limit = 8 * len(self._blocks)
            self._forwards = [torch.compile(each, dynamic=False) for each in self._forwards]
        if recomputes:
            self._check_memory(free)
            log.info("recomputing activations, so that a batch fits in memory")
            self._forwards = list(map(tuning.recomputing, self._blocks, self._forwards))

    def __call__(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Trains on a batch at `progress` (0 to 1) through the run; gives its losses and top-1."""
        packed, labels = batch[0], to_device(batch[1], self._hardware.device)
        self._enter_phase(progress)
        figures: dict[str, Tensor] = {}
        for number in range(self._passes):
            rows = slice(number, None, self._passes)
            inputs = self._inputs({name: [p[rows] for p in ps] for name, ps in packed.items()})
            weight = len(labels[rows]) / len(labels)
            waits = ranks.count() > 1 and number < self._passes - 1
            with self._objective.no_sync() if waits else nullcontext():  # type: ignore[operator]
                with self._tuned_blocks():
                    of_pass = self._objective(inputs, labels[rows])
                (weight * of_pass["loss"]).backward()
            figures = {n: figures.get(n, 0) + weight * v.detach() for n, v in of_pass.items()}
        self.optimizer.step()
        self.optimizer.zero_grad()
        return figures

    def _enter_phase(self, progress: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self._training, progress)
        if progress >= self._training.warmup and not self._frozen:
            self._frozen = [m.requires_grad_(False) for m in self.network.frozen_after_warmup()]
            if self._frozen:
                self._objective = self._shared_objective()  # it must expect fewer gradients
        self.network.train()
        for module in self._frozen:
            module.eval()

    def _shared_objective(self) -> nn.Module:
        objective = Objective(self.network, self._hardware)
        return DistributedDataParallel(objective) if ranks.count() > 1 else objective

    @contextmanager
    def _tuned_blocks(self) -> Iterator[None]:
        # Only for the step, so that the network can still be copied for validation.
        for block, forward in zip(self._blocks, self._forwards, strict=True):
            block.forward = forward
        try:
            yield
        finally:
            for block in self._blocks:
                del block.forward

    def _inputs(self, packed: Mapping[str, Packed]) -> dict[str, Tensor]:
        return {
            name: tuning.channels_last(feed.batch(on_device(packed[name], self._hardware.device)))
            for name, feed in self._samples.source.feeds.items()
        }

    def _check_memory(self, free: int) -> None:
        per_clip, clips = self.footprint.peak_bytes_recomputing, self._clips_per_pass
        if clips * per_clip > free:
            raise InputError(
                f"{clips} clips at once need about {clips * per_clip / 1e9:.0f} GB, and "
                f"{free / 1e9:.0f} GB are free. Set the model's train.micro_batch, or its "
                f"train.batch_size, in params.yaml to {max(2, int(free / per_clip))} or less."
            )
