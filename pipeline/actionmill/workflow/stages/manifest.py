"""Stores the manifest that the plan was made from."""

import logging
from pathlib import Path

from actionmill.datasets.manifest import Manifest

log = logging.getLogger(__name__)


def run(*, manifest: Manifest, path: Path) -> None:
    manifest.write(path)
    present = sum(bool(clip.sha256) for clip in manifest.clips)
    log.info("%d of %d listed videos are there", present, len(manifest.clips))
