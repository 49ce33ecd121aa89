"""Epochs, validation and checkpoints."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from actionmill.errors import InputError
from actionmill.files import replacing
from actionmill.hardware import Hardware
from actionmill.loading.datasets import Batch, TrainingSamples, loader
from actionmill.models.network import Network
from actionmill.training.step import Stepper

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 10  # epochs shorter than this share a checkpoint

Figures = dict[str, float]


@dataclass
class Progress:
    history: list[Figures] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def kept_epoch(self) -> int:
        return self.best_epoch or len(self.history)


def train(
    step: Stepper,
    samples: TrainingSamples,
    hardware: Hardware,
    *,
    checkpoint: Path,
    validate: Callable[[Network], Figures] | None,
) -> Progress:
    """Trains `step.network`, from `checkpoint` if there is one, and leaves the kept weights in it.

    `validate` gives `val_top1` and `val_loss`; with it the best epoch is kept, else the last.
    """
    training = samples.training
    progress = _resume(step, checkpoint)
    epochs = range(len(progress.history), training.epochs)
    # One loader for the whole run, so that workers fetch across the end of an epoch.
    batches = iter(loader(samples, hardware, batch_sampler=samples.batches(epochs)))
    saved_at = time.monotonic()
    for epoch in epochs:
        if training.patience and epoch - progress.best_epoch >= training.patience:
            log.info("no better epoch in the last %d: stopping", training.patience)
            break
        torch.manual_seed(training.seed << 24 | epoch + 1)  # a resumed run draws the same dropout
        figures = _train_epoch(step, batches, samples, epoch)
        progress.history.append(figures)
        if validate:
            figures |= validate(step.network)
            if max(progress.history, key=_merit) is figures:
                progress.best_epoch = epoch + 1
                weights = step.network.state_dict().items()
                progress.best_weights = {name: each.to("cpu", copy=True) for name, each in weights}
        log.info(_describe(figures, training.epochs))
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _save(step, progress, checkpoint)
            saved_at = time.monotonic()
    if progress.best_weights:
        step.network.load_state_dict(progress.best_weights)
    return progress


def _train_epoch(
    step: Stepper, batches: Iterator[Batch], samples: TrainingSamples, epoch: int
) -> Figures:
    steps, epochs = samples.steps_per_epoch, samples.training.epochs
    per_step: dict[str, list[Tensor]] = defaultdict(list)
    started = idle_since = time.perf_counter()
    waited = 0.0
    heading = f"epoch {epoch + 1}/{epochs}"
    bar = tqdm(islice(batches, steps), heading, steps, leave=False, unit="step", disable=None)
    for number, batch in enumerate(bar):
        waited += time.perf_counter() - idle_since
        for name, value in step(batch, (epoch + (number + 0.5) / steps) / epochs).items():
            per_step[name].append(value)
        idle_since = time.perf_counter()
    # Read only now: a GPU would otherwise stand still after every step.
    means = {name: torch.stack(values).mean().item() for name, values in per_step.items()}
    finite_weights = torch.stack([each.isfinite().all() for each in step.network.parameters()])
    if not (math.isfinite(means["loss"]) and finite_weights.all()):
        raise InputError(
            f"Training diverged in epoch {epoch + 1}: the loss is no longer a number. "
            "Lower the model's train.lr in params.yaml."
        )
    seconds = time.perf_counter() - started
    return {
        "epoch": epoch + 1,
        **means,
        "lr": step.optimizer.param_groups[0]["lr"],
        "step_seconds": (seconds - waited) / steps,
        "data_wait_seconds": waited / steps,
    }


def _merit(figures: Figures) -> tuple[float, float]:
    return figures["val_top1"], -figures["val_loss"]


def _describe(figures: Figures, epochs: int) -> str:
    validation = f", validation {figures['val_top1']:.1f}%" if "val_top1" in figures else ""
    return (
        f"epoch {figures['epoch']}/{epochs}: loss {figures['loss']:.3f}, "
        f"top-1 {figures['train_top1']:.1f}%{validation}, step {figures['step_seconds']:.3f} s, "
        f"data wait {figures['data_wait_seconds']:.3f} s"
    )


def _save(step: Stepper, progress: Progress, path: Path) -> None:
    state = {"network": step.network.state_dict(), "optimizer": step.optimizer.state_dict()}
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save({**state, "progress": vars(progress)}, file)


def _resume(step: Stepper, path: Path) -> Progress:
    if not path.exists():
        return Progress()
    state = torch.load(path, map_location="cpu", weights_only=True)
    step.network.load_state_dict(state["network"])
    step.optimizer.load_state_dict(state["optimizer"])
    progress = Progress(**state["progress"])
    log.info("resuming after epoch %d", len(progress.history))
    return progress
