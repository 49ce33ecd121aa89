"""Brings a dataset's videos to data/raw, which no tool owns or may delete."""

import logging
import tempfile
from pathlib import Path

from actionmill.datasets import demo
from actionmill.datasets.known import RAW
from actionmill.downloads.assembly import Assembly
from actionmill.downloads.sources import CONTENTS

log = logging.getLogger(__name__)


def run(*, dataset: str, marker: Path, mirror: str | None) -> None:
    """With a mirror, every file comes from `<mirror>/<dataset>/<file name>`."""
    folder = RAW / dataset
    if dataset == "demo":
        _generate_demo(folder)
    else:
        Assembly(folder, CONTENTS[dataset], mirror).complete()
        log.info("the videos are in %s", folder)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _generate_demo(folder: Path) -> None:
    RAW.mkdir(parents=True, exist_ok=True)
    # Whole or not at all: half a dataset would pass for a small one.
    with tempfile.TemporaryDirectory(prefix=".", dir=RAW) as scratch:
        demo.generate(Path(scratch, folder.name))
        Path(scratch, folder.name).rename(folder)
    log.info("generated the videos in %s", folder)
