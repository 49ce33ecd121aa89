"""Finds the files under a dataset's folder."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from actionmill.errors import InputError

VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".hevc"),
    *(".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv"),
    *(".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)


@dataclass(frozen=True)
class Listing:
    """Sorted paths under `root`, with forward slashes."""

    root: Path
    videos: list[str]
    others: list[str]


def scan(root: Path) -> Listing:
    """Lists the files under `root`. Follows symbolic links; skips hidden files and __MACOSX."""
    listing = Listing(root, [], [])
    for path in sorted(_walk(str(root), "", frozenset()) if root.is_dir() else []):
        (listing.videos if path.lower().endswith(VIDEO_SUFFIXES) else listing.others).append(path)
    return listing


def find_videos(paths: Iterable[Path]) -> list[Path]:
    """Returns the files given, and the videos under the folders given."""
    videos = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        found = [path / video for video in scan(path).videos] if path.is_dir() else [path]
        if not found:
            raise InputError(f"There are no videos in {path}.")
        videos += found
    return videos


def fold_name(name: str) -> str:
    """Returns one form for spellings that differ in case, or whose accents macOS has split."""
    return unicodedata.normalize("NFC", name).casefold()


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(
            f"{folder} cannot be listed: {error.strerror}. Check its rights."
        ) from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if _is_folder(entry):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself is listed like any other broken link
        return False
