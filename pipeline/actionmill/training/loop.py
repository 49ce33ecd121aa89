"""Steps, epochs and validation."""

import logging
import math
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import torch

from actionmill.config.settings import Training
from actionmill.errors import InputError, Paused
from actionmill.inputs.loading import TrainingSamples, loader
from actionmill.models.network import Network
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware
from actionmill.runtime.progress import track
from actionmill.training.checkpoints import Checkpoint, Figures, Progress
from actionmill.training.step import Stepper

log = logging.getLogger(__name__)

# In a shorter run, batch norm's running statistics still hold much of their initial values. The
# network then fits its training clips, and scores chance in evaluation mode.
_STEPS_FOR_NORMS_TO_SETTLE, _BATCHES_FOR_NORMS = 100, 8
_MOST_WAITING = 0.3


def train(
    step: Stepper,
    samples: TrainingSamples,
    hardware: Hardware,
    *,
    checkpoint: Path,
    validate: Callable[[Network], Figures] | None,
    watch: Callable[[Figures], None] = lambda figures: None,
    must_pause: Callable[[], bool] = lambda: False,
    save_at_end: bool = False,
    label: str = "training",
) -> Progress:
    """Trains `step.network`, from `checkpoint` if there is one, and leaves the kept weights in it.

    `validate` gives `val_top1` and `val_loss`; with it the best epoch is kept, else the last.
    `watch` gets each epoch's figures once, those from before a resumption too.
    """
    training, per_epoch = samples.training, samples.steps_per_epoch
    saved, total = Checkpoint(checkpoint, step), training.epochs * per_epoch
    progress = saved.resume()
    for figures in progress.history:
        watch(figures)
    epochs = range(len(progress.history), training.epochs)
    draws = samples.batches([] if _is_out_of_patience(progress, training) else epochs)
    # One loader for the whole run, so that workers fetch across the end of an epoch.
    own_draws = map(ranks.share_of, islice(draws, progress.steps % per_epoch, None))
    batches = loader(samples, hardware, batch_sampler=own_draws)
    idle_since = time.perf_counter()
    for batch in track(batches, label, total, progress.steps):
        started = time.perf_counter()
        # By the step's number, so that a resumed run draws the same dropout.
        torch.manual_seed(hash((training.seed, progress.steps, ranks.rank())) % 2**63)
        of_step = step(batch, (progress.steps + 0.5) / total)
        times = {
            "step_seconds": time.perf_counter() - started,
            "data_wait_seconds": started - idle_since,
        }
        progress.sums = {n: progress.sums.get(n, 0) + v for n, v in (of_step | times).items()}
        progress.steps += 1
        if progress.steps % per_epoch == 0:
            _end_epoch(step, progress, per_epoch, validate)
            log.info(_describe(progress.history[-1], training.epochs))
            if len(progress.history) == 2 and hardware.device.type != "cpu":  # past the start-up
                _warn_of_slow_loading(progress.history[-1], hardware)
            watch(progress.history[-1])
            if _is_out_of_patience(progress, training):
                log.info("no better epoch in the last %d: stopping", training.patience)
                break
        if progress.steps < total and ranks.on_any(must_pause()):
            saved.save(progress)
            raise Paused(f"saved at step {progress.steps} of {total}")
        saved.save_if_due(progress)
        idle_since = time.perf_counter()
    if save_at_end:  # more work follows in this job, which may be interrupted
        saved.save(progress)
    if progress.best_weights:
        step.network.load_state_dict(progress.best_weights)
    elif total < _STEPS_FOR_NORMS_TO_SETTLE:
        last_epochs = islice(samples.batches(reversed(range(training.epochs))), _BATCHES_FOR_NORMS)
        shares = map(ranks.share_of, last_epochs)
        step.recompute_norm_statistics(loader(samples, hardware, batch_sampler=shares))
    return progress


def _is_out_of_patience(progress: Progress, training: Training) -> bool:
    return len(progress.history) - progress.best_epoch >= (training.patience or math.inf)


def _end_epoch(
    step: Stepper, progress: Progress, steps: int, validate: Callable[[Network], Figures] | None
) -> None:
    # Read only now: a GPU would otherwise stand still after every step.
    means = {name: float(total) / steps for name, total in progress.sums.items()}
    epoch, progress.sums = len(progress.history) + 1, {}
    finite_weights = torch.stack([each.isfinite().all() for each in step.network.parameters()])
    if not (math.isfinite(means["loss"]) and finite_weights.all()):
        raise InputError(
            f"Training diverged in epoch {epoch}: the loss is no longer a number. "
            "Lower the model's train.lr in params.yaml."
        )
    figures = {"epoch": epoch, **means, "lr": step.optimizer.param_groups[0]["lr"]}
    progress.history.append(figures)
    if validate:
        figures |= validate(step.network)
        if max(progress.history, key=_merit) is figures:
            progress.best_epoch = epoch
            weights = step.network.state_dict().items()
            progress.best_weights = {name: each.to("cpu", copy=True) for name, each in weights}


def _warn_of_slow_loading(figures: Figures, hardware: Hardware) -> None:
    waiting = figures["data_wait_seconds"]
    if (share := waiting / (waiting + figures["step_seconds"])) > _MOST_WAITING:
        log.warning(
            "The GPU waited for %d loader worker(s) for %.0f%% of the last epoch. More cores would "
            "speed the run up; on a cluster, raise cpus_per_gpu in the profile.",
            hardware.workers,
            100 * share,
        )


def _merit(figures: Figures) -> tuple[float, float]:
    return figures.get("val_mean_class_accuracy", figures["val_top1"]), -figures["val_loss"]


def _describe(figures: Figures, epochs: int) -> str:
    validation = f", validation {figures['val_top1']:.1f}%" if "val_top1" in figures else ""
    return (
        f"epoch {figures['epoch']}/{epochs}: loss {figures['loss']:.3f}, "
        f"top-1 {figures['train_top1']:.1f}%{validation}, step {figures['step_seconds']:.3f} s, "
        f"data wait {figures['data_wait_seconds']:.3f} s"
    )
