"""Each stage of each model from a cold start: `python -m benchmarks.stages DATA SIZE [MODEL...]`.

SIZE `small` is 20 real clips and the full networks. `large` is 7,000 segments of 8 frames, cut
from the real clips, and networks that are reduced so that a CPU can finish. Both train one epoch.
"""

import os
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import psutil

from actionmill.workflow import project
from benchmarks.measure import Cost, cold_start

MODELS = ["hdca", "htb-resnest", "dualstream", "twostream"]
LARGE, FRAMES = 7000, 8
PARAMS = {
    "small": """
models:
  hdca: {train: {epochs: 1}}
  htb-resnest: {train: {epochs: 1, micro_batch: 2}}
  dualstream: {train: {epochs: 1}}
  twostream: {train: {epochs: 1}}
""",
    "large": """
models:
  hdca:
    inputs: {super_image: {size: 32}, clip: {frames: 8, size: 32, seconds: 0.32}}
    options: {spatial_width: 16, temporal_width: 8}
    train: {epochs: 1}
  htb-resnest:
    inputs: {clip: {frames: 8, size: 32, seconds: 0.32}}
    options: {width: 8}
    train: {epochs: 1, micro_batch: 16}
  dualstream: {inputs: {stills: {size: 64}, flow: {frames: 4, size: 64}}, train: {epochs: 1}}
  twostream: {inputs: {stills: {size: 64}, flow: {size: 64}}, train: {epochs: 1}}
""",
}


def link_few(data: Path, folder: Path) -> None:
    """One clip from each of five sources of the last four classes."""
    for label in sorted((data / "ucf10/UCF-101").iterdir())[-4:]:
        (folder / label.name).mkdir(parents=True)
        for number, video in enumerate(sorted(label.glob("*_c01.avi"))[:5]):
            (folder / label.name / f"{number}.avi").symlink_to(video)


def cut_many(data: Path, folder: Path) -> None:
    def segments(video: Path):
        with av.open(video) as source:
            frames = list(source.decode(video=0))
        for first in range(0, len(frames) - FRAMES + 1, FRAMES - 1):
            yield video.parent.name, frames[first : first + FRAMES]

    every = (
        each for video in cycle(sorted(data.glob("ucf10/*/*/*.avi"))) for each in segments(video)
    )
    for number, (label, frames) in enumerate(islice(every, LARGE)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        with av.open(folder / label / f"{number}.avi", "w") as clip:
            size = {"width": frames[0].width, "height": frames[0].height}
            stream = clip.add_stream("mpeg4", 25, {"threads": "1", "qmax": "4"}, **size)
            for place, frame in enumerate(frames):
                frame.pts, frame.time_base = place, Fraction(1, 25)
                clip.mux(stream.encode(frame))
            clip.mux(stream.encode())


def costs_by_stage(command: list[str]) -> dict[str, Cost]:
    """Watches a command's jobs. A stage's times are the sums over its jobs."""
    jobs: dict[tuple[str, int], Cost] = {}
    finished = threading.Event()

    def watch() -> None:
        began: dict[tuple[str, int], float] = {}
        while not finished.wait(0.05):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if (words := process.cmdline())[2:3] == ["actionmill.workflow.stages"]:
                        job, now = (words[3], process.pid), time.perf_counter()
                        memory = max(process.memory_info().rss, jobs.get(job, (0,))[-1])
                        seconds = now - began.setdefault(job, now)
                        jobs[job] = Cost(seconds, sum(process.cpu_times()[:2]), memory)

    threading.Thread(target=watch, daemon=True).start()
    whole = cold_start(command)
    finished.set()
    stages = defaultdict(list)
    for (stage, _), cost in jobs.items():
        stages[stage].append(cost)
    columns = {stage: list(zip(*costs, strict=True)) for stage, costs in stages.items()}
    totals = {stage: Cost(sum(a), sum(b), max(c)) for stage, (a, b, c) in columns.items()}
    return totals | {"all": whole}


if __name__ == "__main__":
    data, size, models = Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3:] or MODELS
    python, videos = [sys.executable, "-m"], Path("data/raw/mine")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        project.init(Path())
        listed = ", ".join(f"mine_{model}" for model in models)
        lists = f"experiments: {{demo: [], main: [{listed}], studies: []}}\ndatasets: [mine]\n"
        Path("params.yaml").write_text(
            lists + "runtime: {profile: profiles/default}" + PARAMS[size]
        )
        (link_few if size == "small" else cut_many)(data, videos)
        print(f"| `check` | {cold_start([*python, 'actionmill', 'check', videos])} |", flush=True)
        for model in models:
            command = [*python, "snakemake", f"reports/mine_{model}.html"]
            for stage, cost in costs_by_stage(command).items():
                print(f"| `{model}`: {stage} | {cost} |", flush=True)
        for name, command in {
            "idle `snakemake`": [*python, "snakemake"],
            "first `dvc repro`": [*python, "dvc", "repro"],
            "idle `dvc repro`": [*python, "dvc", "repro"],
        }.items():
            print(f"| {name} | {cold_start(command)} |", flush=True)
