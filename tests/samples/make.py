"""Stores a tiny project as the installed release builds it: `python make.py NAME.zip`.

Add one whenever a format's version rises, and never make an old one again.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import av
import numpy as np

PARAMS = """
models:
  auto: {inputs: {features: {xclip: null, xclip-motion: null, vjepa2-motion: null}}}
  mini:
    base: hdca
    inputs: {super_image: {frames: 4, size: 16}, clip: {frames: 4, size: 16, seconds: 0.3}}
    options: {spatial_width: 2, temporal_width: 2, blocks: [1]}
    train: {epochs: 20, lr: 0.02, batch_size: 4, optimizer: adamw, precision: fp32}
    test: {clips: 2, enlarge: 1}
    fusion: fitted
  motion:
    network: motion.py
    inputs: {flow: {frames: 2, size: 16, step: 0.04}}
    train: {epochs: 20, lr: 0.1, batch_size: 4, optimizer: adamw, precision: fp32}
"""
NETWORK = """
from layers import pointwise
from torch import nn

from actionmill.models.network import Network, Pathway


def build(options, inputs, classes):
    body = nn.Sequential(pointwise(4))
    return Network(flow=Pathway(reads="flow", body=body, width=4, classes=classes))
"""
LAYERS = """
from torch import nn


def pointwise(channels):
    return nn.Conv3d(channels, channels, 1)
"""


def write_video(path, direction, seed):
    t, y, x, colour = np.ogrid[:8, :32, :32, :3]
    waves = np.sin((y - direction * t) / 3 + seed) + np.sin(x / 4 + colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=32, height=32)
        for frame in (128 + 40 * waves + 30 * direction * (colour - 1)).astype(np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        subprocess.run([sys.executable, "-m", "actionmill", "init", root], check=True)
        (root / "params.yaml").write_text(PARAMS)
        (root / "motion.py").write_text(NETWORK)
        (root / "layers.py").write_text(LAYERS)
        for label, direction in {"down": 1, "up": -1}.items():
            for seed in range(5):
                write_video(root / f"data/raw/old/{label}/x_g{seed}_c1.avi", direction, seed)
        reports = [
            "reports/old_mini.json",
            "reports/old_motion.json",
            "reports/old_auto+by-source.json",
        ]
        subprocess.run([sys.executable, "-m", "snakemake", *reports], cwd=root, check=True)
        with zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(root.rglob("*")):
                name = path.relative_to(root)
                if path.is_file() and not str(name).startswith((".", "logs", "__pycache__")):
                    archive.write(path, name)
