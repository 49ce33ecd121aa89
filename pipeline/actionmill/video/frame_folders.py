"""A folder of numbered images, which stands for a video."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*\.(?:jpe?g|png|bmp|tiff?|webp|p[gp]m))", re.IGNORECASE)


def numbered_images(names: Iterable[str]) -> list[str]:
    """Returns the frames among a folder's file names, in order; none if there is no sequence."""
    sequences = defaultdict(list)
    for name in names:
        if not name.startswith(".") and (found := _NUMBERED.fullmatch(name)):
            sequences[found[1], found[3].lower()].append((int(found[2]), name))
    # MMAction2 and TSN keep the optical flow beside the frames.
    colour = [each for (prefix, _), each in sorted(sequences.items()) if "flow" not in prefix]
    longest = max(colour, key=len, default=[])
    return [name for _, name in sorted(longest)] if len(longest) > 1 else []


def frame_files(folder: Path) -> list[Path]:
    return [folder / name for name in numbered_images(os.listdir(folder))]  # noqa: PTH208
