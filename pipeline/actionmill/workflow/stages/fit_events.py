"""Trains `auto-events` on one split's recordings."""

import time
from collections.abc import Mapping, Sequence

from actionmill.datasets.recordings import Recording, classes_of
from actionmill.errors import InputError
from actionmill.inputs.feature_table import read_recordings
from actionmill.models.card import ModelCard
from actionmill.runtime.versions import package_versions
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.windows import Windows
from actionmill.training.events import fit_detector
from actionmill.workflow.jobs import Context, FitEventsJob
from actionmill.workflow.stages.reuse import keep_aside


def with_features(
    recordings: Sequence[Recording], shards: Mapping[str, ShardSet]
) -> tuple[dict[Recording, Windows], dict[str, str]]:
    """The readable recordings, and why each of the other videos is not."""
    found = read_recordings(shards, {each.sha256 for each in recordings})
    pairs = [(each, found[each.sha256]) for each in recordings]
    readable = {each.cut_to(own.seconds): own for each, own in pairs if not own.rejection}
    return readable, {each.video: own.rejection for each, own in pairs if own.rejection}


def run(job: FitEventsJob, context: Context) -> None:
    started = time.perf_counter()
    readable, rejected = with_features(job.recordings, job.shards)
    if not classes_of(readable):
        video, reason = min(rejected.items())
        raise InputError(f"No recording with events can be read. {video}: {reason}. Replace it.")
    detector = fit_detector({each: own.features for each, own in readable.items()}, job.classes)
    card = ModelCard(
        settings=job.model.for_training(),
        frames=job.caps.model_dump(),
        classes=job.classes,
        dataset=job.dataset,
        protocol=job.protocol,
        split=job.split,
        training={
            "seconds": round(time.perf_counter() - started, 2),
            "unreadable": rejected,
            "versions": package_versions(),
        },
        stream_weights={},
        trained_on={each.video: each.sha256 for each in readable},
        validated_on={},
    )
    keep_aside(job.folder)
    detector.write(job.folder)
    card.write(job.folder)
    mark_trained(job.folder, job.model.test)
