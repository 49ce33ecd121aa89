"""The datasets known by name. Any other folder under data/raw is read as class folders."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from actionmill.datasets.clips import Clip
from actionmill.datasets.folders import folder_clips
from actionmill.datasets.official import hmdb51_clips, ucf101_clips
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError, suggest

RAW = Path("data/raw")
MANIFESTS = Path("data/manifest")
_NAME = re.compile(r"\w[\w .+-]*")


@dataclass(frozen=True)
class Layout:
    clips: Callable[[Listing], list[Clip]] = folder_clips
    contents: str = "one folder of videos per class"
    official_size: int | None = None  # clips in the official lists
    can_fetch: bool = False


_KNOWN = {
    "demo": Layout(can_fetch=True),
    "hmdb51": Layout(hmdb51_clips, "its 51 class folders and testTrainMulti_7030_splits/", 6766),
    "ucf101": Layout(ucf101_clips, "UCF-101/ and ucfTrainTestlist/", 13320),
}


def dataset_names() -> set[str]:
    folders = [path for root in (RAW, MANIFESTS) for path in root.glob("[!.]*")]
    return {*_KNOWN, *(path.name for path in folders if not path.is_file())}


def layout_of(dataset: str) -> Layout:
    names = dataset_names()
    if dataset not in names:
        raise InputError(
            f"There is no dataset '{dataset}': no folder {RAW / dataset}. {suggest(dataset, names)}"
        )
    if not _NAME.fullmatch(dataset):
        raise InputError(
            f"{RAW / dataset}: a dataset's name holds only letters, digits, spaces and _ . + -. "
            "Rename the folder."
        )
    return _KNOWN.get(dataset, Layout())
