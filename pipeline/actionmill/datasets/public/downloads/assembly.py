"""Downloads and unpacks the parts of a dataset, whose videos appear only when all are there.

The work happens in a hidden folder, which `scan` skips. Each step ends with a rename, so a rerun
does only the remaining steps. The last rename moves the videos into the dataset's folder.
"""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from actionmill.datasets.public.downloads.archives import is_archive, unpack
from actionmill.datasets.public.downloads.members import ArchiveError
from actionmill.datasets.public.downloads.rar import NO_EXTRACTOR, ExtractorError, find_extractor
from actionmill.datasets.public.downloads.sources import (
    GB,
    Contents,
    Part,
    RemoteFile,
    read_tarball_list,
)
from actionmill.datasets.public.downloads.transfer import DownloadError, download
from actionmill.datasets.public.split_lists import SplitLists
from actionmill.datasets.scan import scan
from actionmill.errors import InputError

log = logging.getLogger(__name__)
T = TypeVar("T")

_UNPACKED_PER_PACKED_BYTE = 1.1  # video hardly compresses


class Assembly:
    def __init__(self, folder: Path, contents: Contents, mirror: str | None) -> None:
        self.folder, self.contents, self.mirror = folder, contents, mirror
        self.listing = scan(folder)
        self.work = folder / ".fetch"
        self.downloads, self.staged = self.work / "downloads", self.work / "videos"
        self.videos = folder / self.staged.name

    def complete(self) -> None:
        """Fetches whichever of the lists and the videos are not there."""
        lists = {each: part for each, part in self.contents.lists if not each.find(self.listing)}
        videos = [] if self.listing.videos else self._pending_videos()
        for part in [*lists.values(), *videos]:
            self._check_extractor(part)
        if videos:
            self._check_room(videos)
        for each, part in lists.items():
            self._obtain(part, partial(self._install_lists, each))
        for number, part in enumerate(videos, 1):
            log.info("fetching the videos, part %d of %d", number, len(videos))
            self._obtain(part, partial(self._stage_videos, self.staged / part.folder))
        # Before the last rename, after which no run would come back to remove them.
        _remove(self.downloads)
        if not self.listing.videos:
            self.staged.rename(self.videos)
        _remove(self.work)

    def _pending_videos(self) -> list[Part]:
        _check_vacant(self.videos)
        parts = list(self.contents.videos)
        for each in self.contents.tarball_lists:
            parts += self._obtain(each, partial(read_tarball_list, each), keep=True)
        return [part for part in parts if not (self.staged / part.folder).exists()]

    def _find_supplied(self, part: Part) -> list[Path]:
        """Returns the files that the user has put in the dataset's folder in place of `part`."""
        for source in part.sources:
            for path in self.listing.others:
                if f"/{path}".lower().endswith(f"/{source.name}".lower()):
                    return [self.folder / path]
        if self.contents.videos != (part,) or self.contents.tarball_lists:
            return []
        # Where one archive holds all videos, it may have been renamed or repacked.
        of_lists = {file for _, lists in self.contents.lists for file in self._find_supplied(lists)}
        archives = {self.folder / path for path in self.listing.others if is_archive(path)}
        return sorted(archives - of_lists)

    def _check_extractor(self, part: Part) -> None:
        names = [each.name for each in self._find_supplied(part) or part.sources]
        if not any(map(_can_unpack, names)):
            raise InputError(
                f"{names[0]} cannot be unpacked: {NO_EXTRACTOR}. "
                f"Or unpack it yourself into {self.folder}."
            )

    def _check_room(self, parts: list[Part]) -> None:
        placed = [sum(file.stat().st_size for file in self._find_supplied(part)) for part in parts]
        awaited = [part.size_bytes for part, size in zip(parts, placed, strict=True) if not size]
        # A download is removed once it is unpacked, so there is never more than one.
        needed = (sum(placed) + sum(awaited)) * _UNPACKED_PER_PACKED_BYTE + max(awaited, default=0)
        needed -= sum(file.stat().st_size for file in self.downloads.rglob("*") if file.is_file())
        free = shutil.disk_usage(self._empty_scratch()).free
        if free < needed:
            raise InputError(
                f"{self.folder} needs about {needed / GB:,.1f} GB, and its disk has "
                f"{free / GB:,.1f} GB free. Make room, or make that folder a link to another disk."
            )

    def _obtain(self, part: Part, use: Callable[..., T], *, keep: bool = False) -> T:
        """Calls `use` on the user's files, or else on the first download that works."""
        if placed := self._find_supplied(part):
            try:
                return use(*placed)
            except ArchiveError as error:
                raise InputError(
                    f"{error}. Replace it, or move it out of {self.folder} to have it downloaded."
                ) from None
        failures = []
        # One that has already arrived goes first, whatever the sources before it would do now.
        for source in sorted(part.sources, key=lambda each: not self._file_of(each).exists()):
            try:
                return self._use_download(source, use, keep)
            except (DownloadError, ArchiveError) as error:
                failures.append(f"\n  {self._url_of(source)}: {error}.")
                log.info("%s failed: %s", source.name, error)
        places = " or ".join(str(self.folder / source.name) for source in part.sources)
        raise InputError(
            f"{self.folder.name} could not be fetched.{''.join(failures)}\n"
            f"Run again to go on, or download the file yourself and save it as {places}."
        )

    def _use_download(self, source: RemoteFile, use: Callable[..., T], keep: bool) -> T:
        if not _can_unpack(source.name):
            raise ExtractorError(NO_EXTRACTOR)
        file = self._file_of(source)
        if not file.exists():
            download(self._url_of(source), file, source.sha256)
        try:
            result = use(file)
        except ExtractorError as error:
            raise ExtractorError(f"{error}. Delete the archive to download it anew") from None
        except ArchiveError:
            file.unlink()
            raise
        if not keep:
            file.unlink()
        return result

    def _file_of(self, source: RemoteFile) -> Path:
        return self.downloads / source.name

    def _url_of(self, source: RemoteFile) -> str:
        if not self.mirror:
            return source.url
        return f"{self.mirror.rstrip('/')}/{self.folder.name}/{source.name}"

    def _install_lists(self, lists: SplitLists, file: Path) -> None:
        if is_archive(file.name):
            if not (found := lists.find(scan(self._unpacked(file)))):
                raise ArchiveError(f"{file} holds no split lists")
            ready = found[0][0].parent
        else:
            ready = Path(shutil.copy(file, self._empty_scratch()))
        _check_vacant(self.folder / lists.place)
        _move(ready, self.folder / lists.place)

    def _stage_videos(self, target: Path, *archives: Path) -> None:
        unpacked = self._unpacked(*archives)
        if not scan(unpacked).videos:
            raise ArchiveError(f"{archives[0]} holds no videos")
        _move(unpacked, target)

    def _unpacked(self, *archives: Path) -> Path:
        scratch = self._empty_scratch()
        for archive in archives:
            log.info("unpacking %s", archive)
            try:
                unpack(archive, scratch)
            except ArchiveError as error:
                _remove(scratch)
                raise type(error)(f"{archive} cannot be unpacked: {error}") from None
        return scratch

    def _empty_scratch(self) -> Path:
        scratch = self.work / "unpacking"
        _remove(scratch)
        scratch.mkdir(parents=True)
        return scratch


def _can_unpack(name: str) -> bool:
    return not name.lower().endswith(".rar") or bool(find_extractor())


def _check_vacant(place: Path) -> None:
    if place.is_symlink() or place.is_file() or any(place.glob("*")):
        raise InputError(f"{place} is in the way of the download. Move or delete it.")


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
