"""What the main process does once it knows the jobs, before the first one starts."""

import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from actionmill.config.settings import FrameSettings, IndexSettings
from actionmill.datasets.clips import TEST, TRAIN, VAL
from actionmill.datasets.layouts import RAW
from actionmill.datasets.manifest import GIVEN, OFFICIAL
from actionmill.errors import InputError
from actionmill.models.encoders.registry import encoder_class
from actionmill.models.model_settings import Model
from actionmill.models.registry import check_options
from actionmill.runtime import nvidia
from actionmill.runtime.threads import usable_cores
from actionmill.storage.paths import RunFolder
from actionmill.workflow.jobs import DerivedJob, EncodingJob, FramesJob, Job, NetworkJob, TrainJob
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.cost import (
    Machine,
    Workload,
    count_gmacs,
    format_bytes,
    format_duration,
    frame_cache_cost,
    most_gmacs,
    network_seconds,
    typical_clip,
)
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.stamps import read_stamp
from actionmill.workflow.plan.task import Task

_BYTES_WORTH_SAYING = 5e9
_SECONDS_WORTH_SAYING = 600
_CORES_PER_GPU = 8


def check_disk(
    datasets: Iterable[DatasetPlan], tasks: Collection[Task[Job]], caps: FrameSettings
) -> None:
    """Refuses a run whose new shards will not fit."""
    jobs = [task.job for task in tasks if isinstance(task.job, FramesJob | DerivedJob)]
    absent = [job for job in jobs if not job.shard.exists()]
    needed: dict[Path, float] = defaultdict(float)
    for data in datasets:
        if data.has_videos and (own := [job for job in absent if job.shard.parts[2] == data.name]):
            clips = data.manifest.cached_clips
            typical = typical_clip(RAW / data.name, clips, caps, data.fps)
            for job in own:
                cost = job.kind.cache_cost if isinstance(job, DerivedJob) else frame_cache_cost
                needed[job.shard.parent] += (
                    cost(typical).disk_bytes * len(clips) / data.manifest.shards
                )
    check_room(needed)


def check_room(needed: Mapping[Path, float]) -> None:
    """Takes the bytes for each folder. Links may have put them on different disks."""
    by_disk = defaultdict(list)
    for folder, count in needed.items():
        existing = next(filter(Path.exists, [folder, *folder.parents]))
        by_disk[existing.stat().st_dev].append((count, existing))
    for on_disk in by_disk.values():
        total, (_, folder) = sum(count for count, _ in on_disk), max(on_disk)
        if total > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"The shards need about {format_bytes(total)}, and {folder} has "
                f"{format_bytes(free)} free. Make room, link data/ to a larger disk, or lower "
                "frames.short_side or frames.max_fps in params.yaml."
            )


def describe_cost(experiment: Plan, cores: int | None) -> str | None:
    """A sentence on what the runs still to train will cost; None if that is little."""
    model, clips = experiment.model, experiment.data.manifest.cached_clips
    if model.is_auto:  # its bars give the time left from the start
        return None
    splits = [split for split, run in experiment.runs.items() if not run.ticket.is_done()]
    if experiment.protocol in (OFFICIAL, GIVEN):
        counts = Counter(clip.subsets[split - 1] for split in splits for clip in clips)
        workload = Workload(counts[TRAIN] + counts[VAL], counts[TEST])
    else:
        tested = round(len(splits) * len(clips) * IndexSettings().test_fraction)
        workload = Workload(len(splits) * len(clips) - tested, tested)
    cpu = Machine(min(cores or usable_cores(), usable_cores()))

    def seconds(gmacs: tuple[float, float], machine: Machine) -> float:
        return sum(network_seconds(model, gmacs, workload, machine).values())

    # The bound spares a small run the import of torch.
    if seconds(most_gmacs(model), cpu) < _SECONDS_WORTH_SAYING:
        return None
    if seconds(gmacs := count_gmacs(model), cpu) < _SECONDS_WORTH_SAYING:
        return None
    return (
        f"Estimated cost of {experiment.name}: {workload.trained * model.train.epochs:,} training "
        f"samples in {len(splits)} run(s) of {model.train.epochs} epochs, roughly "
        f"{format_duration(seconds(gmacs, cpu))} on {cpu.cores} CPU cores or "
        f"{format_duration(seconds(gmacs, Machine(_CORES_PER_GPU, gpu=True)))} on one GPU. For "
        "less, lower the model's train.epochs in params.yaml or choose a smaller model."
    )


def announce_recording(data: DatasetPlan, caps: FrameSettings) -> None:
    """Says what DVC is about to take in, where that may be much and it has none of it yet."""
    lock = Path("dvc.lock")
    if "DVC_ROOT" not in os.environ or not data.has_videos:
        return
    if lock.exists() and f"path: data/frames/{data.name}\n" in lock.read_text(encoding="utf-8"):
        return
    clips = data.manifest.cached_clips
    frames = (
        len(clips)
        * frame_cache_cost(typical_clip(RAW / data.name, clips, caps, data.fps)).disk_bytes
    )
    if frames > _BYTES_WORTH_SAYING:
        print(
            f"DVC will record about {format_bytes(frames)} of {data.name}'s frames, and their "
            "tiles and flow: as links if its cache.type and disk allow, else as a second copy. "
            f"To leave them unversioned, add /data/*/{data.name}/*/*.h5 to .dvcignore.",
            file=sys.stderr,
        )


def models_to_train(tasks: Iterable[Task[Job]]) -> list[Model]:
    """Those of the training tasks, unless a finished run with the same key can stand in."""
    runs: list[Task[Any]] = [
        task for task in tasks if isinstance(task.job, TrainJob) and not task.is_current
    ]
    stamps = Path("models").glob("**/model.stamp") if runs else ()
    finished = [path for path in stamps if RunFolder(path.parent).weights.exists()]
    keys = {stamp["key"] for stamp in map(read_stamp, finished) if stamp}
    return [run.job.model for run in runs if run.ticket.forced or run.ticket.key not in keys]


def check_backbones(models: Iterable[Model]) -> None:
    """Builds the networks that name a backbone, in a process of its own since that needs torch."""
    distinct = {
        model.model_dump_json(include={"network", "options", "inputs", "init_from"}): model
        for model in models
        if check_options(model, model.network).has_backbone
    }
    command = [sys.executable, "-m", "actionmill.workflow.stages.weights"]
    if distinct and subprocess.run(command, input=pickle.dumps([*distinct.values()])).returncode:
        raise InputError("The run cannot go on, for the reason above.")


def fetch_encoders(tasks: Iterable[Task[Job]]) -> None:
    """Downloads their weights once, and on this host: a cluster's nodes often reach no network."""
    for settings in {task.job.settings for task in tasks if isinstance(task.job, EncodingJob)}:
        encoder_class(settings).fetch(settings)


def check_gpu(tasks: Iterable[Task[Job]]) -> None:
    """Finds out before hours of decoding that torch cannot use this machine's GPU."""
    jobs = (task.job for task in tasks if isinstance(task.job, NetworkJob | EncodingJob))
    for device in {job.runtime.device for job in jobs}:
        nvidia.check_usable(device)
