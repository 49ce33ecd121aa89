"""How time and memory grow with a dataset: `python -m benchmarks.scale CLIPS [--plan-only]`.

The clips are tiny and laid out as Kinetics', so that only their number counts.
"""

import os
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from actionmill.workflow import project
from benchmarks.measure import cold_start

CLASSES = 400
PARAMS = """
models:
  least:
    network: least.py
    inputs: {clip: {frames: 2, size: 16, seconds: 0.1}}
    train: {epochs: 1, lr: 0.01, batch_size: 256}
    test: {clips: 1, crops: 1}
"""
NETWORK = """
from torch import nn
from actionmill.models.network import Network, Pathway
def build(options, inputs, classes):
    body = nn.Sequential(nn.Conv3d(3, 2, 1))
    return Network(rgb=Pathway(reads="clip", body=body, width=2, classes=classes))
"""
INDEX_ALONE = """
from pathlib import Path
from actionmill.datasets.manifest import build_manifest
from actionmill.datasets.splits.protocols import build_index
from actionmill.config.settings import IndexSettings
build_index(build_manifest("kinetics400", None), {}, IndexSettings()).write(Path("index.csv"))
"""


def lay_out(root: Path, clips: int) -> None:
    root.mkdir()
    with av.open(root / "first.avi", "w") as container:
        stream = container.add_stream("mpeg4", 30, width=16, height=16)
        for level in 0, 255:
            frame = av.VideoFrame.from_ndarray(np.full((16, 16, 3), level, np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    video, tables = (root / "first.avi").read_bytes(), {"train": [], "val": []}
    (root / "first.avi").unlink()
    for number in range(clips):
        (root / f"{number:011}.avi").write_bytes(video + b"%d" % number)
        subset = "val" if number // CLASSES % 13 == 1 else "train"
        tables[subset].append(f"class {number % CLASSES},{number:011}")
    for subset, rows in tables.items():
        (root / f"{subset}.csv").write_text("\n".join(["label,youtube_id", *rows]))


if __name__ == "__main__":
    snakemake, target = [sys.executable, "-m", "snakemake"], "reports/kinetics400_least.json"
    commands = {
        "first plan, with hashing": [*snakemake, "--dry-run", target],
        "later plan": [*snakemake, "--dry-run", target],
        "survey and index": [sys.executable, "-c", INDEX_ALONE],
    }
    if "--plan-only" not in sys.argv:
        commands |= {"whole run": [*snakemake, target], "nothing to do": [*snakemake, target]}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        project.init(Path())
        Path("params.yaml").write_text(PARAMS)
        Path("least.py").write_text(NETWORK)
        lay_out(Path("data/raw/kinetics400"), int(sys.argv[1]))
        for name, command in commands.items():
            print(f"{name}: {cold_start(command)}", flush=True)
