"""Brings a dataset's videos to data/raw, which no tool owns or may delete."""

import logging
import tempfile
from pathlib import Path

from actionmill.datasets import demo
from actionmill.datasets.known import RAW

log = logging.getLogger(__name__)


def run(*, dataset: str, marker: Path, mirror: str | None) -> None:
    folder = RAW / dataset
    RAW.mkdir(parents=True, exist_ok=True)
    # Whole or not at all: half a dataset would pass for a small one.
    with tempfile.TemporaryDirectory(prefix=".", dir=RAW) as scratch:
        demo.generate(Path(scratch, folder.name))
        Path(scratch, folder.name).rename(folder)
    log.info("generated the videos in %s", folder)
    marker.touch()
