"""What the main process does once it knows the jobs, before the first one starts."""

import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from actionmill.config.settings import BackboneOptions, FrameSettings, Model
from actionmill.datasets.layouts import RAW
from actionmill.errors import InputError
from actionmill.models.registry import options_of
from actionmill.storage.paths import RunFolder
from actionmill.workflow.plan.dataset import DatasetPlan
from actionmill.workflow.plan.disk import check_room, size, typical_clip
from actionmill.workflow.plan.task import SHARD_STAGES, Task, read_stamp

_BYTES_WORTH_SAYING = 5e9


def check_disk(
    datasets: Iterable[DatasetPlan], tasks: Collection[Task], caps: FrameSettings
) -> None:
    """Refuses a run whose new shards will not fit."""
    absent = [task for task in tasks if task.stage in SHARD_STAGES and not task.files[0].exists()]
    needed: dict[Path, float] = defaultdict(float)
    for data in datasets:
        if data.has_videos and (own := [t for t in absent if t.target.parts[2] == data.name]):
            clips = data.manifest.cached_clips
            typical = typical_clip(RAW / data.name, clips, caps)
            for task in own:
                per_clip = typical.bytes_in(task.stage, task.arguments.get("cache"))
                needed[task.target.parent] += per_clip * len(clips) / data.manifest.shards
    check_room(needed)


def announce_recording(data: DatasetPlan, caps: FrameSettings) -> None:
    """Says what DVC is about to take in, where that may be much and it has none of it yet."""
    lock = Path("dvc.lock")
    if "DVC_ROOT" not in os.environ or not data.has_videos:
        return
    if lock.exists() and f"path: data/frames/{data.name}\n" in lock.read_text(encoding="utf-8"):
        return
    clips = data.manifest.cached_clips
    frames = len(clips) * typical_clip(RAW / data.name, clips, caps).bytes_in("frames", None)
    if frames > _BYTES_WORTH_SAYING:
        print(
            f"DVC will record about {size(frames)} of {data.name}'s frames, and their tiles and "
            "flow: as links if its cache.type and disk allow, else as a second copy. To leave them "
            f"unversioned, add /data/*/{data.name}/*/*.h5 to .dvcignore.",
            file=sys.stderr,
        )


def models_to_train(tasks: Iterable[Task]) -> list[Model]:
    """Those of the training tasks, unless a finished run with the same key can stand in."""
    runs = [task for task in tasks if task.stage == "train" and not task.is_current]
    stamps = Path("models").glob("**/model.stamp") if runs else ()
    finished = [path for path in stamps if RunFolder(path.parent).weights.exists()]
    keys = {stamp["key"] for stamp in map(read_stamp, finished) if stamp}
    return [run.arguments["model"] for run in runs if run.job.forced or run.job.key not in keys]


def check_backbones(models: Iterable[Model]) -> None:
    """Builds the networks that name a backbone, in a process of its own since that needs torch."""
    distinct = {
        model.model_dump_json(include={"network", "options", "inputs", "init_from"}): model
        for model in models
        if any(isinstance(value, BackboneOptions) for _, value in options_of(model))
    }
    command = [sys.executable, "-m", "actionmill.workflow.stages.weights"]
    if distinct and subprocess.run(command, input=pickle.dumps([*distinct.values()])).returncode:
        raise InputError("The run cannot go on, for the reason above.")
