"""A rough price of the training ahead, so that nobody starts weeks of work unawares."""

from collections import Counter

import joblib

from actionmill.config.settings import IndexSettings
from actionmill.datasets.clips import TEST, TRAIN, VAL
from actionmill.datasets.manifest import GIVEN, OFFICIAL
from actionmill.models.registry import options_of
from actionmill.workflow.plan.experiment import ExperimentPlan

# Billions of multiply-adds a second: a core's in HDCA's training step without bf16, and a guess
# for a GPU.
_CORE_RATE = 20
_GPU_RATE = 10_000
_WORTH_SAYING_SECONDS = 600


def estimate(experiment: ExperimentPlan, cores: int | None) -> str | None:
    """A sentence on what the runs still to train will cost; None if that is little or unknown."""
    model = experiment.model
    splits = [split for split, run in experiment.runs.items() if not run.job.is_done()]
    cached = experiment.data.manifest.cached_clips
    if experiment.protocol in (OFFICIAL, GIVEN):
        sides = Counter(clip.sides[split - 1] for split in splits for clip in cached)
        trained, tested = sides[TRAIN] + sides[VAL], sides[TEST]
    else:
        tested = round(len(splits) * len(cached) * IndexSettings().test_fraction)
        trained = len(splits) * len(cached) - tested
    samples, views = trained * model.train.epochs, tested * model.test.clips * model.test.crops
    # A training step costs three forward passes.
    work = (3 * samples + views / 2) * (options_of(model).gmacs(model.inputs) or 0)
    cores = min(cores or joblib.cpu_count(), joblib.cpu_count())
    if work / (_CORE_RATE * cores) < _WORTH_SAYING_SECONDS:
        return None
    return (
        f"Estimated cost of {experiment.name}: {samples:,} training samples in {len(splits)} "
        f"run(s) of {model.train.epochs} epochs, roughly {span(work / (_CORE_RATE * cores))} on "
        f"{cores} CPU cores or {span(work / _GPU_RATE)} on one GPU. For less, lower "
        "the model's train.epochs in params.yaml or choose a smaller model."
    )


def span(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute or two" if seconds > 45 else "under a minute"
