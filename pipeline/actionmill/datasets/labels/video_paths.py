"""Resolves the video paths that are written in label files."""

import re
from collections import defaultdict
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote

from actionmill.datasets.scan import VIDEO_SUFFIXES, Listing, fold_name
from actionmill.errors import InputError

Parts = tuple[str, ...]

_UPLOAD = re.compile(r".*upload/\d+/(?:[0-9a-f]{8}-)?([^/]+)")  # as Label Studio stores a file


class VideoFinder:
    """Matches a video by the end of its path, in any letter case, with or without extension."""

    def __init__(self, listing: Listing) -> None:
        self._videos = set(listing.videos)
        self._by_ending: dict[Parts, list[str]] = defaultdict(list)
        self._by_upload_name: dict[str, list[str]] = defaultdict(list)
        for video in listing.videos:
            *folders, name = fold_name(video).split("/")
            self._by_upload_name[re.sub(r"[^-\w.]", "", name.replace(" ", "_"))].append(video)
            for last in {name, name.rpartition(".")[0] or name}:
                for depth in range(len(folders) + 1):
                    self._by_ending[*folders[depth:], last].append(video)

    def find(self, written: str, folder: str, where: str) -> str:
        """Returns the video's path under the dataset's folder. `where` starts an error message.

        A video that is not there gets its path from `folder`, to be reported as missing.
        """
        found = self.matches(written, folder)
        if len(found) > 1:
            raise InputError(
                f"{where}: '{written}' could be {found[0]} or {found[1]}. Give its whole path."
            )
        return found[0] if found else str(PurePosixPath(folder, written))

    def matches(self, written: str, folder: str = "") -> list[str]:
        """The videos that a label file in `folder` may mean."""
        if (beside := f"{folder}/{written}" if folder else written) in self._videos:
            return [beside]
        found = self._by_end_of(written.removesuffix(".eaf"))  # ELAN's exports name its own file
        if not found and re.match(r"\w{2,}:/|/data/", written):  # an address
            path = unquote(re.sub(r".*\?d=|\?.*", "", written))
            upload = _UPLOAD.fullmatch(path)
            found = self._by_end_of(f"/{path}")
            found = found or (self._by_upload_name.get(fold_name(upload[1]), []) if upload else [])
        nearby = [video for video in found if video.startswith(f"{folder}/")]
        return nearby or found

    def _by_end_of(self, written: str) -> list[str]:
        if "/" not in written and "\\" not in written:
            return self._by_ending.get((fold_name(written),), [])
        path = PureWindowsPath(fold_name(written))  # which takes both kinds of slash
        parts = tuple(part for part in path.parts if part != "..")
        for depth in range(len(parts)):
            found = self._by_ending.get(parts[depth:], [])
            if depth and not path.anchor:
                # Else a missing a/x.mp4 would be taken for b/x.mp4.
                found = [video for video in found if video.count("/") == len(parts[depth + 1 :])]
            if found:
                return found
        return []


def looks_like_a_video(written: str) -> bool:
    return written.lower().endswith(VIDEO_SUFFIXES)
