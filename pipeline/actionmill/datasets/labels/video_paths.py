"""Resolves the video paths that are written in label files."""

from collections import defaultdict
from pathlib import PurePosixPath, PureWindowsPath

from actionmill.datasets.scan import VIDEO_SUFFIXES, Listing, fold_name
from actionmill.errors import InputError

Parts = tuple[str, ...]


class VideoFinder:
    """Matches a video by the end of its path, in any letter case, with or without extension."""

    def __init__(self, listing: Listing, label_file: str) -> None:
        # The paths in a file outside the dataset count from the dataset's folder.
        self._folder = "" if label_file.startswith("/") else label_file.rpartition("/")[0]
        self._videos = set(listing.videos)
        self._by_ending: dict[Parts, list[str]] = defaultdict(list)
        for video in listing.videos:
            *folders, name = fold_name(video).split("/")
            for last in name, name.rpartition(".")[0]:
                for depth in range(len(folders) + 1):
                    self._by_ending[*folders[depth:], last].append(video)

    def find(self, written: str, where: str) -> str:
        """Returns the video's path under the dataset's folder. `where` starts an error message.

        A video that is not there gets the path beside the label file, to be reported as missing.
        """
        if (beside := str(PurePosixPath(self._folder, written))) in self._videos:
            return beside
        path = PureWindowsPath(fold_name(written))  # which takes both kinds of slash
        parts = tuple(part for part in path.parts if part != "..")
        for depth in range(len(parts)):
            found = self._by_ending.get(parts[depth:], [])
            if depth and not path.anchor:
                # Else a missing a/x.mp4 would be taken for b/x.mp4.
                found = [video for video in found if video.count("/") == len(parts[depth + 1 :])]
            if len(found) > 1:
                raise InputError(
                    f"{where}: '{written}' could be {found[0]} or {found[1]}. Give its whole path."
                )
            if found:
                return found[0]
        return beside


def looks_like_a_video(written: str) -> bool:
    return written.lower().endswith(VIDEO_SUFFIXES)
