"""Unpacks ZIP, RAR and tar archives. Only plain files are written, and only inside the folder."""

import gzip
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import rarfile

from actionmill.datasets.public.downloads.members import CHUNK_BYTES, ArchiveError, Member
from actionmill.datasets.public.downloads.rar import rar_members
from actionmill.datasets.public.downloads.transfer import is_web_page
from actionmill.runtime.progress import track

_SUFFIXES = (".rar", ".tar", ".tar.gz", ".tgz", ".zip")
_MOST_NESTING = 3
_DAMAGE = (
    *(EOFError, gzip.BadGzipFile, rarfile.Error, tarfile.TarError, zipfile.BadZipFile, zlib.error),
    RuntimeError,  # zipfile's answer to a password or an unknown method
)


def is_archive(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def unpack(archive: Path, folder: Path, depth: int = 1) -> None:
    """Archives inside it, such as HMDB51's one per class, are replaced by their files."""
    if depth > _MOST_NESTING:
        raise ArchiveError("its archives are nested too deeply")
    try:
        written = {
            _write(member, folder)
            for member in track(_members(archive), f"unpacking {archive.name}")
        }
    except _DAMAGE as error:
        raise ArchiveError(f"it is damaged or cut short ({error})") from None
    for file in sorted(written):
        # macOS adds a hidden ._x.zip, which is no archive, beside each x.zip.
        if is_archive(file.name) and not file.name.startswith("."):
            # Out of the way first, since it may hold a file of its own name.
            inner = file.rename(file.with_name(f".{depth}.{file.name}"))
            unpack(inner, file.parent, depth + 1)
            inner.unlink()


def _write(member: Member, folder: Path) -> Path:
    path = PurePosixPath(member.name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ArchiveError(f"{member.name!r} in it would land outside the dataset's folder")
    if member.content is None:
        raise ArchiveError(f"{member.name!r} in it is a link or a device")
    target = folder / path
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        file.writelines(member.content)
    return target


def _members(archive: Path) -> Iterator[Member]:
    with archive.open("rb") as file:
        if is_web_page(file.read(CHUNK_BYTES)):
            raise ArchiveError("it is a web page")
    if rarfile.is_rarfile(archive):
        return rar_members(archive)
    if tarfile.is_tarfile(archive):
        return _tar_members(archive)
    # Last, since a ZIP is known by its end, where another archive may hold one.
    if zipfile.is_zipfile(archive):
        return _zip_members(archive)
    raise ArchiveError("it is cut short, or is no ZIP, RAR or tar archive")


def _zip_members(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            if stat.S_ISLNK(entry.external_attr >> 16):
                yield Member(entry.filename, None)
            elif not entry.is_dir():
                with opened.open(entry) as file:
                    yield Member(entry.filename, _chunks(file))


def _tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive) as opened:
        for entry in opened:
            if not entry.isdir():
                file = opened.extractfile(entry) if entry.isfile() else None
                yield Member(entry.name, _chunks(file) if file else None)
        # gzip checks its CRC at the very end, which tarfile does not read.
        while opened.fileobj.read(CHUNK_BYTES):
            pass


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")
