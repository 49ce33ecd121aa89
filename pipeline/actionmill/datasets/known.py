"""The datasets known by name. Any other folder under data/raw is the user's own."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from actionmill.datasets.clips import Clip
from actionmill.datasets.kinetics import kinetics400_clips
from actionmill.datasets.labels import own_clips
from actionmill.datasets.official import hmdb51_clips, ucf101_clips
from actionmill.datasets.scan import Listing
from actionmill.datasets.unsplit import ucf11_clips, ucf50_clips
from actionmill.errors import InputError, suggest

RAW = Path("data/raw")
MANIFESTS = Path("data/manifest")
MAX_CLIPS, MAX_CLASSES = 2_000_000, 10_000
_NAME = re.compile(r"\w[\w .+-]*")


@dataclass(frozen=True)
class Layout:
    clips: Callable[[Listing], list[Clip]] = own_clips
    contents: str = "one folder of videos per class, or videos beside a labels.csv"
    size: int | None = None  # clips in the whole dataset
    has_official_split: bool = False
    tolerated_missing: float = 0  # the share of listed clips that a whole run may lack
    can_fetch: bool = False

    def checked_clips(self, listing: Listing) -> list[Clip]:
        clips = self.clips(listing)
        classes = len({clip.label for clip in clips})
        for count, limit, what in (
            (len(clips), MAX_CLIPS, "clips"),
            (classes, MAX_CLASSES, "classes"),
        ):
            if count > limit:
                raise InputError(
                    f"{listing.root} has {count:,} {what}, and the limit is {limit:,}. "
                    f"It should hold {self.contents}."
                )
        return clips


_KNOWN = {
    "demo": Layout(can_fetch=True),
    "hmdb51": Layout(
        hmdb51_clips,
        "its 51 class folders and testTrainMulti_7030_splits/",
        size=6766,
        has_official_split=True,
        can_fetch=True,
    ),
    "ucf101": Layout(
        ucf101_clips,
        "UCF-101/ and ucfTrainTestlist/",
        size=13320,
        has_official_split=True,
        can_fetch=True,
    ),
    "ucf11": Layout(ucf11_clips, "UCF11_updated_mpg/", size=1600, can_fetch=True),
    "ucf50": Layout(ucf50_clips, "UCF50/", size=6681, can_fetch=True),
    "kinetics400": Layout(
        kinetics400_clips,
        "its videos, train.csv and val.csv",
        size=246_534 + 19_906,
        has_official_split=True,
        tolerated_missing=0.03,  # the public copy lacks 2.4%, and some of its files are empty
        can_fetch=True,
    ),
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
    return layout_by_name(dataset)


def layout_by_name(folder_name: str) -> Layout:
    return _KNOWN.get(folder_name, Layout())
