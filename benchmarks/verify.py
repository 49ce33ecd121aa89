"""Checks that each paper's network learns at its real size: `python -m benchmarks.verify DATA`.

Each must fit 20 real clips with its own optimiser and augmentation. It is scored as a test set is,
in evaluation mode, which shows faults that a falling loss hides, as in batch-norm statistics.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import torch

from actionmill.config.settings import FrameSettings, Runtime
from actionmill.datasets.clips import Clip
from actionmill.evaluation.metrics import top_k
from actionmill.evaluation.scorer import Scorer
from actionmill.inputs.loading import InputReader, MemoryReader, TrainingSamples
from actionmill.models.model_settings import Model
from actionmill.models.saved import build_network
from actionmill.runtime.devices import set_up_job
from actionmill.training.loop import train
from actionmill.training.step import Stepper
from actionmill.video.decode import frames_to_cache
from actionmill.video.packets import PackedVideo
from benchmarks.measure import shipped_model

STEPS = {"hdca": 400, "htb-resnest": 400, "dualstream": 100}
LEAST_TOP1 = 95


@dataclass(frozen=True)
class VideosInMemory(InputReader):
    videos: dict[str, MemoryReader]

    def video(self, clip: Clip, name: str):
        return self.videos[clip.name].video(clip, name)


def fits(name: str, model: Model, videos: list[Path]) -> bool:
    clips = [Clip(str(video), (video.parent.name,), "", ()) for video in videos]
    classes = sorted({clip.label for clip in clips})
    held = {
        str(video): MemoryReader.of(
            PackedVideo.of(frames_to_cache(video, FrameSettings())), model.inputs, threads=1
        )
        for video in videos
    }
    source = VideosInMemory(held[clips[0].name].inputs, held)
    hardware = set_up_job(Runtime(), model.train.precision, joblib.cpu_count())
    torch.manual_seed(0)
    network = build_network(model, len(classes))
    network.initialise()
    training = model.train.model_copy(update={"epochs": STEPS[name], "patience": None})
    samples, start = TrainingSamples(source, clips, classes, training), time.perf_counter()
    step = Stepper(network, samples, hardware)
    step.tune(Runtime())
    with tempfile.TemporaryDirectory() as scratch:
        progress = train(step, samples, hardware, checkpoint=Path(scratch, "pt"), validate=None)
    scores = Scorer(network.pathways, source, model.test, hardware).scores(clips, classes)
    top1 = top_k(scores.fused(), scores.labels, 1)
    first, last = progress.history[0], progress.history[-1]
    alone = ", ".join(f"{p} {top_k(scores.of(p), scores.labels, 1):.0f}%" for p in scores.pathways)
    print(
        f"{name}: top-1 {top1:.0f}% ({alone}) after {progress.steps} steps; loss "
        f"{first['loss']:.2f} to {last['loss']:.2f}; {time.perf_counter() - start:.0f} s on "
        f"{hardware}",
        flush=True,
    )
    return top1 >= LEAST_TOP1


def twenty_clips(data: Path) -> list[Path]:
    """The first and the last of each class, which come from different source videos."""
    classes = [sorted(folder.glob("*.avi")) for folder in sorted(data.glob("ucf10/UCF-101/*"))]
    return [video for videos in classes for video in (videos[0], videos[-1])]


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "ucf10").is_dir():
        sys.exit("Set ACTIONMILL_TEST_DATA to a folder of real videos; see docs/development.md.")
    videos, names = twenty_clips(Path(sys.argv[1])), sys.argv[2:] or STEPS
    if failed := [name for name in names if not fits(name, shipped_model(name), videos)]:
        sys.exit(f"Below {LEAST_TOP1}%: {', '.join(failed)}")
