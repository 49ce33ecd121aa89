"""One optimisation step, set up to be as fast as the machine and the run's length allow."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, cast

import torch
import torch._functorch.config
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from actionmill.errors import InputError
from actionmill.models import tuning
from actionmill.models.network import Network, Output
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware, to_device
from actionmill.training.cuda_graph import GraphedStep
from actionmill.training.footprint import measure
from actionmill.training.optimizer import learning_rate, optimizer_for

if TYPE_CHECKING:
    from actionmill.config.settings import Runtime
    from actionmill.inputs.loading import Batch, TrainingSamples
    from actionmill.inputs.pixels import Packed

log = logging.getLogger(__name__)

# Work above which compiling repays its minutes, in billions of multiply-adds. On a CPU the
# compiled step is the slower one (docs/performance.md).
_COMPILE_FROM_GMACS = {"cuda": 5e6}
_ROOM_FOR_A_GRAPH = 1.5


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
        self._samples, self._training, self._hardware = samples, samples.training, hardware
        self._tuned = tuning.sharing_weights(network)
        self._tuned_layer = dict(zip(network.modules(), self._tuned.modules(), strict=True))
        if is_bf16_cpu := hardware.device.type == "cpu" and hardware.bf16:
            tuning.for_bf16_training_on_cpu(self._tuned)
        self.footprint = measure(self._tuned, samples.reader.inputs, hardware)
        if is_bf16_cpu:
            tuning.fold_stems(self._tuned)
        if ranks.count() > 1 and hardware.device.type == "cuda":
            tuning.synchronise_batch_norms(self._tuned)
        self.optimizer = optimizer_for(network, self._training)
        self.loss_scaler = torch.amp.GradScaler(enabled=hardware.fp16)
        self._frozen: list[nn.Module] = []
        self._replays = False
        self._previous_step: torch.cuda.Event | None = None
        own = samples.batch_size // ranks.count()
        # Equal passes, and none of one clip, which would break batch norm.
        self._passes = max(1, min(math.ceil(own / (self._training.micro_batch or own)), own // 2))
        self._clips_per_pass = math.ceil(own / self._passes)
        self._start_phase()

    def tune(self, runtime: Runtime) -> None:
        """Decides on compiling, by the run's length, and on recomputing, by the free memory."""
        work = len(self._samples.clips) * self._training.epochs * self.footprint.gmacs
        free = self._hardware.free_memory()
        needed = self._clips_per_pass * self.footprint.peak_bytes
        compiles, recomputes = runtime.compile, runtime.recompute
        if compiles == "auto":
            compiles = work > _COMPILE_FROM_GMACS.get(self._hardware.device.type, math.inf)
        if recomputes == "auto":
            recomputes = ranks.on_any(needed > free)  # processes that disagreed would hang
        blocks = self._tuned.trained_blocks()
        if compiles:
            log.info("compiling the network, which takes a few minutes")
            tuning.for_compiling(self._tuned)
            # A block that cannot be compiled runs as it is. That covers the backward pass only if
            # it is compiled together with the forward one.
            torch._dynamo.config.suppress_errors = runtime.compile == "auto"
            torch._functorch.config.force_non_lazy_backward_lowering = True
            torch._dynamo.config.recompile_limit = 8 * len(blocks)
        if recomputes:
            self._check_memory(free)
            log.info("recomputing activations, so that a batch fits in memory")

        def wrapped(layer: nn.Module) -> nn.Module:
            if layer not in blocks:
                return layer
            block = cast(nn.Module, torch.compile(layer, dynamic=False)) if compiles else layer
            return tuning.Recomputed(block) if recomputes else block

        tuning.replace_layers(self._tuned, wrapped)
        # A graph keeps its memory to itself, and validation needs some beside it.
        has_room = not recomputes and _ROOM_FOR_A_GRAPH * needed < free
        is_one_gpu = self._hardware.device.type == "cuda" and ranks.count() == 1
        self._replays = self.network.is_static and is_one_gpu and has_room
        self._start_phase()

    def __call__(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Trains on a batch at `progress` (0 to 1) through the run; gives its losses and top-1."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self._training, progress)
        if progress >= self._training.warmup and not self._frozen:
            layers = self.network.frozen_after_warmup()
            self._frozen = [self._tuned_layer[each].requires_grad_(False) for each in layers]
            if self._frozen:
                self._start_phase()
        figures = self._compute_gradients(to_device(batch, self._hardware.device))
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        if self._hardware.device.type == "cuda":
            # One step ahead keeps the GPU busy. More would only pile up batches in memory.
            if self._previous_step:
                self._previous_step.synchronize()
            self._previous_step = torch.cuda.current_stream().record_event()
        return figures

    @torch.no_grad()
    def recompute_norm_statistics(self, batches: Iterable[Batch]) -> None:
        """Replaces the running statistics of the batch norms that learn by their mean here."""
        norms = [m for m in self._tuned.modules() if isinstance(m, _BatchNorm) and m.training]
        momenta = [norm.momentum for norm in norms]
        self._tuned.eval()  # without dropout, as when the statistics are used
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None
        for batch in batches if norms else ():
            for inputs, _ in self._split_into_passes(to_device(batch, self._hardware.device)):
                with self._hardware.autocast():
                    self._tuned(inputs)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        self._set_training_mode()

    def _set_training_mode(self) -> None:
        self._tuned.train()
        for module in self._frozen:
            module.eval()

    def _start_phase(self) -> None:
        """Sets up for the parameters that learn now."""
        self._set_training_mode()
        objective = Objective(self._tuned, self._hardware)
        self._objective = DistributedDataParallel(objective) if ranks.count() > 1 else objective
        self._compute_gradients: Callable[[Batch], dict[str, Tensor]] = (
            GraphedStep(self._forward_and_backward) if self._replays else self._forward_and_backward
        )

    def _forward_and_backward(self, batch: Batch) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        figures: dict[str, Tensor] = {}
        for number, (inputs, labels) in enumerate(self._split_into_passes(batch)):
            weight = len(labels) / len(batch[1])
            waits = ranks.count() > 1 and number < self._passes - 1
            with self._objective.no_sync() if waits else nullcontext():  # type: ignore[operator]
                of_pass = self._objective(inputs, labels)
                self.loss_scaler.scale(weight * of_pass["loss"]).backward()
            figures = {n: figures.get(n, 0) + weight * v.detach() for n, v in of_pass.items()}
        return figures

    def _split_into_passes(self, batch: Batch) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        packed, labels = batch
        for number in range(self._passes):
            rows = slice(number, None, self._passes)
            parts = {name: [part[rows] for part in each] for name, each in packed.items()}
            yield self._inputs(parts), labels[rows]

    def _inputs(self, packed: Mapping[str, Packed]) -> dict[str, Tensor]:
        kinds = self._samples.reader.inputs
        return {name: tuning.channels_last(kinds[name].batch(packed[name])) for name in kinds}

    def _check_memory(self, free: int) -> None:
        per_clip, clips = self.footprint.peak_bytes_recomputing, self._clips_per_pass
        if clips * per_clip > free:
            raise InputError(
                f"{clips} clips at once need about {clips * per_clip / 1e9:.0f} GB, and "
                f"{free / 1e9:.0f} GB are free. Set the model's train.micro_batch, or its "
                f"train.batch_size, in params.yaml to {max(2, int(free / per_clip))} or less."
            )
