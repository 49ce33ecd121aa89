"""How each stage of `auto` and `auto-events` grows: `python -m benchmarks.scale_auto KIND SIZE`.

KIND `clips` makes SIZE clips of 200 classes, and `hours` five recordings of SIZE hours in all. The
videos are tiny and the encoder has one random layer, so that only their number and length count.
"""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
import transformers

from actionmill.workflow import project
from benchmarks.stages import costs_by_stage

CLASSES, EVENT_CLASSES, RECORDINGS, FPS, SIDE = 200, 8, 5, 4, 32
PARAMS = """
models:
  least: {base: auto, inputs: {features: {xclip: null, xclip-motion: null, flow: null,
    vjepa2-motion: {weights: ./encoder}}}}
  least-events: {base: auto-events, inputs: {features: {vjepa2: {weights: ./encoder}}}}
"""
rng = np.random.default_rng(0)
LOOKS = rng.uniform(60, 200, (CLASSES, 3))


def frames_of(label: int, count: int) -> np.ndarray:
    """A class shows in the colour, and each call makes another scene."""
    scene = rng.normal(LOOKS[label], 50, (4, 4, 3)).repeat(SIDE // 4, 0).repeat(SIDE // 4, 1)
    return np.array([np.roll(scene, n, 1) for n in range(count)]).clip(0, 255).astype(np.uint8)


def write_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", FPS, {"threads": "1"}, width=SIDE, height=SIDE)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def lay_out_clips(root: Path, count: int) -> None:
    for number in range(count):
        label = number % CLASSES
        write_video(root / f"class {label}/{number}.avi", frames_of(label, FPS))


def lay_out_recordings(root: Path, hours: int) -> None:
    """An event of five seconds in every fifteen."""
    rows = ["video,start,end,label"]
    for name in (f"{number}.avi" for number in range(RECORDINGS)):
        parts = []
        for start in range(0, 3600 * hours // RECORDINGS, 15):
            label = rng.integers(EVENT_CLASSES)
            parts += [frames_of(EVENT_CLASSES, 10 * FPS), frames_of(label, 5 * FPS)]
            rows.append(f"{name},{start + 10},{start + 15},class {label}")
        write_video(root / name, np.concatenate(parts))
    (root / "labels.csv").write_text("\n".join(rows))


if __name__ == "__main__":
    kind, size = sys.argv[1], int(sys.argv[2])
    lay_out, model = {
        "clips": (lay_out_clips, "least"),
        "hours": (lay_out_recordings, "least-events"),
    }[kind]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        project.init(Path())
        Path("params.yaml").write_text(PARAMS)
        config = transformers.VJEPA2Config(
            hidden_size=64, num_attention_heads=1, num_hidden_layers=1, pred_num_hidden_layers=0
        )
        transformers.VJEPA2Model(config).save_pretrained("encoder")
        lay_out(Path("data/raw/many"), size)
        command = [sys.executable, "-m", "snakemake", f"reports/many_{model}.html"]
        for stage, cost in costs_by_stage(command).items():
            print(f"| {stage} | {cost} |", flush=True)
