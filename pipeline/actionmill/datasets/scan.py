"""Finds the files under a dataset's folder, and tells the videos from the rest."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from actionmill.config.settings import LabelSettings
from actionmill.errors import InputError
from actionmill.video.frame_folders import numbered_images

# A file with one of these is a video, if perhaps a damaged one. FFmpeg is asked about the rest.
VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".hevc"),
    *(".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv"),
    *(".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
_OTHER_SUFFIXES = {
    *("csv", "tsv", "txt", "list", "json", "jsonl", "xml", "eaf", "pfsx", "boris", "xlsx", "xls"),
    *("ods", "md", "pdf", "yaml", "yml", "py", "srt", "vtt", "npy", "npz", "h5", "dvc", "log"),
    *("jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "heic", "pgm", "ppm", "thm", "xgtf"),
    *("wav", "mp3", "zip", "rar", "tar", "gz", "7z", "part", "partial", "crdownload"),
    *("lrv", "lrf"),  # the small copies that action cameras keep beside each video
}
_ENOUGH_ALIKE = 20  # after so many equal verdicts on one suffix, its other files are not opened


@dataclass(frozen=True)
class Listing:
    """Sorted paths under `root`, with forward slashes."""

    root: Path
    videos: list[str]  # files, and folders of numbered frames
    others: list[str]
    settings: LabelSettings = field(default_factory=LabelSettings)
    label_file: Path | None = None  # the one that the user chose; a folder means class folders
    cache: Path | None = None  # a folder in which facts about the videos may be remembered


def scan(root: Path, settings: LabelSettings | None = None) -> Listing:
    """Lists the files under `root`. Follows symbolic links; skips hidden files and __MACOSX.

    Folders of numbered images are videos if the settings give their frame rate.
    """
    listing = Listing(root, [], [], settings or LabelSettings())
    verdicts: dict[str, Counter[bool]] = defaultdict(Counter)
    for path in sorted(_walk(str(root), "", frozenset()) if root.is_dir() else []):
        (listing.videos if _is_video(root, path, verdicts) else listing.others).append(path)
    if listing.settings.fps and (folders := _frame_folders(listing)):
        listing.videos[:] = sorted([*listing.videos, *folders])
        frames = {f"{folder}/{name}" for folder, names in folders.items() for name in names}
        listing.others[:] = [path for path in listing.others if path not in frames]
    return listing


def undecodable(listing: Listing) -> list[str]:
    """The files of unknown kinds in which FFmpeg found no video."""
    return [path for path in listing.others if _suffix_of(path) not in _OTHER_SUFFIXES]


def check_frame_rate_given(listing: Listing) -> None:
    """For a folder in which no video was found."""
    if folders := _frame_folders(listing):
        raise InputError(
            f"{listing.root} holds folders of numbered frames, such as {min(folders)}. Give their "
            f"frame rate with --fps, or as labels.{listing.root.name}.fps in params.yaml."
        )


def find_videos(paths: Iterable[Path], fps: float | None = None) -> list[Path]:
    """Returns the files given, and the videos under the folders given."""
    videos = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if not path.is_dir():
            videos.append(path)
        elif (listing := scan(path, LabelSettings(fps=fps))).videos:
            videos += [path / video for video in listing.videos]
        elif fps and numbered_images(listing.others):
            videos.append(path)
        else:
            check_frame_rate_given(listing)
            raise InputError(f"There are no videos in {path}.")
    return videos


def _is_video(root: Path, path: str, verdicts: dict[str, Counter[bool]]) -> bool:
    if path.lower().endswith(VIDEO_SUFFIXES):
        return True
    suffix = _suffix_of(path)
    if suffix in _OTHER_SUFFIXES:
        return False
    earlier = verdicts[suffix]
    if suffix and len(earlier) == 1 and earlier.total() >= _ENOUGH_ALIKE:
        return True in earlier
    from actionmill.video.container import is_video  # idle planning must not wait for PyAV

    verdict = is_video(root / path)
    earlier[verdict] += 1
    return verdict


def _suffix_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()  # noqa: PTH122 (a Path for each frame is slow)


def _frame_folders(listing: Listing) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in listing.others:
        folder, _, name = path.rpartition("/")
        names[folder].append(name)
    with_videos = {"", *(video.rpartition("/")[0] for video in listing.videos)}
    frames = {each: numbered_images(names[each]) for each in names.keys() - with_videos}
    return {folder: found for folder, found in frames.items() if found}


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
