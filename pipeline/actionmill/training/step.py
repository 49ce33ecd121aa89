"""One optimisation step, set up to be as fast as the machine and the run's length allow."""

import copy
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import default_collate
from torch.utils.flop_counter import FlopCounterMode

from actionmill.errors import InputError
from actionmill.hardware import Hardware
from actionmill.loading.datasets import Batch, TrainingSamples
from actionmill.loading.pixels import Packed, on_device
from actionmill.models import tuning
from actionmill.models.network import Network
from actionmill.settings import Runtime, Training

log = logging.getLogger(__name__)

# Work above which compiling repays its minutes, in billions of multiply-adds. On a CPU the
# compiled step is the slower one (docs/performance.md).
_COMPILE_FROM_GMACS = {"cuda": 5e6}
# Peak memory over that of the activations kept: gradients in flight, and fragmentation.
_PEAK_OVER_KEPT = 1.6
_PEAK_OVER_BLOCK_INPUTS = 2.8  # when recomputing, one block's activations come on top


class Footprint(NamedTuple):
    """The cost of one sample's forward pass."""

    gmacs: float
    kept_bytes: float


class Stepper:
    def __init__(self, network: Network, samples: TrainingSamples, hardware: Hardware) -> None:
        training = samples.training
        self.network = tuning.place(network, hardware.device)
        self._samples, self._training, self._hardware = samples, training, hardware
        self._blocks = _trained_blocks(network)
        self._forwards = [block.forward for block in self._blocks]
        self.footprint = self._measure()
        weights = [parameter for parameter in network.parameters() if parameter.requires_grad]
        shared: dict[str, Any] = {"weight_decay": training.weight_decay, "fused": True}
        self.optimizer = (
            torch.optim.SGD(weights, training.lr, training.momentum, **shared)
            if training.optimizer == "sgd"
            else torch.optim.AdamW(weights, training.lr, **shared)
        )

    def tune(self, runtime: Runtime) -> None:
        """Decides on compiling, by the run's length, and on recomputing, by the free memory."""
        batch_size, samples = (
            self._samples.batch_size,
            len(self._samples.clips) * self._training.epochs,
        )
        device = self._hardware.device.type
        compiles = runtime.compile
        if compiles == "auto":
            compiles = samples * self.footprint.gmacs > _COMPILE_FROM_GMACS.get(device, math.inf)
        recomputes = runtime.recompute
        if recomputes == "auto":
            needed = _PEAK_OVER_KEPT * batch_size * self.footprint.kept_bytes
            recomputes = needed > self._hardware.free_memory()
        if compiles:
            log.info("compiling the network, which takes a few minutes")
            torch._dynamo.config.suppress_errors = runtime.compile == "auto"  # goes on uncompiled
            torch._dynamo.config.recompile_limit = 8 * len(self._blocks)
            self._forwards = [torch.compile(each, dynamic=False) for each in self._forwards]
        if recomputes:
            self._check_memory(batch_size)
            log.info("recomputing activations, so that a batch fits in memory")
            self._forwards = list(map(tuning.recomputing, self._blocks, self._forwards))

    def __call__(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Trains on a batch at `progress` (0 to 1) through the run; gives its losses and top-1."""
        packed, labels = batch[0], batch[1].to(self._hardware.device, non_blocking=True)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self._training, progress)
        with self._tuned_blocks(), self._hardware.autocast():
            outputs = self.network.train()(self._inputs(packed))
        terms = self.network.losses(outputs, labels)
        loss = torch.stack(list(terms.values())).sum()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        fused = torch.stack([each.logits.detach().softmax(1) for each in outputs.values()]).sum(0)
        return {
            "loss": loss.detach(),
            **{f"loss_{name}": term.detach() for name, term in terms.items()},
            "train_top1": 100 * (fused.argmax(1) == labels).float().mean(),
        }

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

    def _measure(self, *, recompute: bool = False) -> Footprint:
        """From a pass of two samples through a copy, which leaves the statistics alone."""
        network = copy.deepcopy(self.network).train()
        for block in _trained_blocks(network) if recompute else []:
            block.forward = tuning.recomputing(block, block.forward)
        weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
        kept = {}

        def note(tensor: Tensor) -> Tensor:
            if (storage := tensor.untyped_storage()).data_ptr() not in weights:
                kept[storage.data_ptr()] = storage.nbytes()
            return tensor.detach()

        packed, _ = default_collate([self._samples[0, 0, 0]] * 2)
        with (
            torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor),
            FlopCounterMode(display=False) as flops,
            self._hardware.autocast(),
        ):
            network(self._inputs(packed))
        return Footprint(flops.get_total_flops() / 2 / 2e9, sum(kept.values()) / 2)

    def _check_memory(self, batch_size: int) -> None:
        per_sample = _PEAK_OVER_BLOCK_INPUTS * self._measure(recompute=True).kept_bytes
        free = self._hardware.free_memory()
        if batch_size * per_sample > free:
            raise InputError(
                f"A batch of {batch_size} needs about {batch_size * per_sample / 1e9:.0f} GB, and "
                f"{free / 1e9:.0f} GB are free. Set the model's train.batch_size in params.yaml "
                f"to {max(2, int(free / per_sample))} or less."
            )


def _trained_blocks(network: Network) -> list[torch.nn.Module]:
    return [block for each in network.pathways_where(frozen=False).values() for block in each.body]


def learning_rate(training: Training, progress: float) -> float:
    """A linear warm-up, then a constant rate or half a cosine down to zero."""
    if progress < training.warmup:
        return training.lr * progress / training.warmup
    if training.schedule == "constant":
        return training.lr
    decayed = (progress - training.warmup) / (1 - training.warmup)
    return training.lr * (1 + math.cos(math.pi * decayed)) / 2
