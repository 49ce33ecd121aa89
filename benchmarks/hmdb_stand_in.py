"""A project of HMDB51's size: the official lists, and a small generated clip under each name.

`python -m benchmarks.hmdb_stand_in DATA FOLDER` makes one to try things on.
"""

import shutil
import sys
from pathlib import Path

import av
import numpy as np

from actionmill.datasets.public.hmdb51_ucf101 import read_hmdb51
from actionmill.datasets.scan import scan
from actionmill.workflow import project

REDUCED = """
models:
  hdca:
    inputs: {super_image: {frames: 4, size: 16}, clip: {frames: 4, size: 16}}
    options: {spatial_width: 8, temporal_width: 8, blocks: [1], dropout: 0}
    train: {epochs: 4, lr: 0.01, batch_size: 64, optimizer: adamw}
"""


def create(data: Path, folder: Path, params: str = REDUCED) -> None:
    project.init(folder)
    (folder / "params.yaml").write_text(params)
    root, lists = folder / "data/raw/hmdb51", "testTrainMulti_7030_splits"
    shutil.copytree(data / "splits" / lists, root / lists, copy_function=shutil.copyfile)
    clips, rng = read_hmdb51(scan(root)), np.random.default_rng(0)
    # Each class has a colour, so that a label gone astray shows in the score.
    colours = dict(zip(sorted({clip.label for clip in clips}), np.ndindex(4, 4, 4), strict=False))
    for clip in clips:
        (root / clip.label).mkdir(exist_ok=True)
        frames = 60 * np.array(colours[clip.label]) + rng.integers(0, 60, (4, 24, 32, 3))
        with av.open(root / clip.video, "w") as container:
            stream = container.add_stream("mpeg4", 30, {"threads": "1"}, width=32, height=24)
            for frame in frames.astype(np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())


if __name__ == "__main__":
    create(Path(sys.argv[1]), Path(sys.argv[2]))
