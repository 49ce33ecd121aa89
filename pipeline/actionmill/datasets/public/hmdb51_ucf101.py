"""HMDB51 and UCF101, from their official lists."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from actionmill.datasets.clips import TEST, TRAIN, Clip
from actionmill.datasets.public.split_lists import HMDB51_LISTS, UCF101_LISTS
from actionmill.datasets.scan import Listing
from actionmill.errors import InputError

_SPLITS = 3
_HMDB_LINE = re.compile(r'"?(.+\.\w+)"?[\s,;]+([012])')
_HMDB_SUBSETS = {"0": "", "1": TRAIN, "2": TEST}
_UCF_LINE = re.compile(r'"?([^/\\]+)[/\\]([^/\\]+\.\w+)"?(?:[\s,;]+\d+)?')
_UCF_SOURCE = re.compile(r"_(g\d+)_c\d+\.\w+$", re.IGNORECASE)

Entry = tuple[str, str, int, str]  # label, file name, split from 0, subset


def read_hmdb51(listing: Listing) -> list[Clip]:
    def entries() -> Iterator[Entry]:
        for path, (label, split) in HMDB51_LISTS.require(listing):
            for name, flag in _lines(path, _HMDB_LINE, "a file name and then 0, 1 or 2"):
                yield label, name, int(split) - 1, _HMDB_SUBSETS[flag]

    return _match(listing, entries(), lambda label, name: name.rsplit(f"_{label}_", 1)[0])


def read_ucf101(listing: Listing) -> list[Clip]:
    def entries() -> Iterator[Entry]:
        # The class is the folder: HandstandPushups holds v_HandStandPushups_*, and test lists
        # carry no numbers.
        for path, (subset, split) in UCF101_LISTS.require(listing):
            for label, name in _lines(path, _UCF_LINE, "Class/file.avi"):
                yield label, name, int(split) - 1, subset.lower()

    return _match(listing, entries(), lambda label, name: parse_ucf_group(name) or name)


def parse_ucf_group(name: str) -> str | None:
    """Returns the gNN of a UCF file name, which clips cut from one recording share."""
    found = _UCF_SOURCE.search(name)
    return found[1] if found else None


def _lines(path: Path, pattern: re.Pattern[str], expected: str) -> Iterator[tuple[str, ...]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not text.strip():
        raise InputError(f"{path} is empty. Unpack the official lists again.")
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.strip(" \t,;")):
            continue
        if not (found := pattern.fullmatch(line)):
            raise InputError(
                f"{path}, line {number}: expected {expected}, in UTF-8, but found {line[:60]!r}. "
                "Correct the line or unpack the official lists again."
            )
        yield found.groups()


def _match(
    listing: Listing, entries: Iterator[Entry], source_of: Callable[[str, str], str]
) -> list[Clip]:
    """Finds listed videos by name, since archives differ in their folders."""
    subsets: dict[tuple[str, str], list[str]] = defaultdict(lambda: [""] * _SPLITS)
    for label, name, split, subset in entries:
        if subsets[label, name][split] not in ("", subset):
            raise InputError(
                f"{listing.root}: the lists of split {split + 1} put {name} in "
                "both train and test. Unpack the official lists again."
            )
        subsets[label, name][split] = subset
    unmatched: dict[str, list[str]] = defaultdict(list)
    for path in listing.videos:
        unmatched[_stem(path)].append(path)
    clips = []
    for (label, name), listed_subsets in subsets.items():
        path = f"{label}/{name}"
        if candidates := unmatched[_stem(name)]:
            path = next((each for each in candidates if each.endswith(path)), candidates[0])
            candidates.remove(path)
        clips.append(
            Clip(path, (label,), f"{label}/{source_of(label, name)}", tuple(listed_subsets))
        )
    unlisted = [path for paths in unmatched.values() for path in paths]
    return clips + [Clip(path, None, "", ("",) * _SPLITS) for path in unlisted]


def _stem(path: str) -> str:
    # Without the extension, so that a copy converted to MP4 matches too.
    return path.rpartition("/")[2].rpartition(".")[0].lower()
