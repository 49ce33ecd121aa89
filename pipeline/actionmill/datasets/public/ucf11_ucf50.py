"""UCF11 and UCF50, which have source groups but no official split.

The class is the folder, never the name: basketball holds v_shooting_*, and Billiards v_Billards_*.
"""

import re
from pathlib import PurePosixPath

from actionmill.datasets.clips import TRAIN, Clip
from actionmill.datasets.public.hmdb51_ucf101 import parse_ucf_group
from actionmill.datasets.scan import Listing

# Copies that have dropped the group's folder still have the group in the file's name.
_UCF11_PATH = re.compile(r"(?:.*?/)??([^/]+)/(v_[^/]+?_\d+)(?:/[^/]+|_\d+\.\w+)", re.IGNORECASE)


def read_ucf11(listing: Listing) -> list[Clip]:
    return [
        _clip(path, *found.groups()) if (found := _UCF11_PATH.fullmatch(path)) else _clip(path)
        for path in listing.videos
    ]


def read_ucf50(listing: Listing) -> list[Clip]:
    return [
        _clip(path, PurePosixPath(path).parent.name, parse_ucf_group(path))
        for path in listing.videos
    ]


def _clip(path: str, label: str = "", source: str | None = None) -> Clip:
    if label and source:
        return Clip(path, (label,), f"{label}/{source}", (TRAIN,))
    return Clip(path, None, "", ("",))
