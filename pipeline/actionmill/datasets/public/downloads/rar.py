"""Reads a RAR archive's files in one pass of an extractor.

rarfile's own `extractall` starts the extractor once for each file, and in a solid archive each
start decodes everything before that file. Here the extractor prints all files in a row, and
rarfile's list of sizes cuts them apart. The extractor never writes to the disk.
"""

import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

import rarfile

from actionmill.datasets.public.downloads.members import CHUNK_BYTES, ArchiveError, Member

NO_EXTRACTOR = (
    "there is no RAR extractor. Install one with 'sudo apt-get install unar', "
    "'brew install unar' or 'conda install unrar'"
)


class ExtractorError(ArchiveError):
    """The archive may be sound, and another extractor may read it."""


def find_extractor() -> rarfile.ToolSetup | None:
    # bsdtar fails on solid archives, and packaged builds of 7-Zip leave out the RAR decoder.
    try:
        return rarfile.tool_setup(bsdtar=False, sevenzip=False, sevenzip2=False, force=True)
    except rarfile.RarCannotExec:
        return None


def rar_members(archive: Path) -> Iterator[Member]:
    if not (extractor := find_extractor()):
        raise ExtractorError(NO_EXTRACTOR)
    command = extractor.open_cmdline(None, str(archive.absolute()))
    entries = _entries(archive)
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:

        def content(entry: rarfile.RarInfo) -> Iterator[bytes]:
            assert process.stdout
            left, crc = entry.file_size, 0
            while chunk := process.stdout.read(min(left, CHUNK_BYTES)):
                left, crc = left - len(chunk), zlib.crc32(chunk, crc)
                yield chunk
            if left or entry.CRC not in (crc, None):
                doubt = ", or needs the unrar program" if command[0] == rarfile.UNAR_TOOL else ""
                raise ExtractorError(f"{entry.filename} in it is damaged{doubt}")

        try:
            for entry in entries:
                is_link = entry.is_symlink() or entry.file_redir
                yield Member(entry.filename, None if is_link else content(entry))
        finally:
            process.kill()


def _entries(archive: Path) -> list[rarfile.RarInfo]:
    with rarfile.RarFile(archive, errors="strict") as rar:
        if rar.needs_password():
            raise ArchiveError("it needs a password")
        entries = [entry for entry in rar.infolist() if not entry.is_dir()]
    for entry in entries:
        if entry.data_offset + entry.add_size > Path(entry.volume_file).stat().st_size:
            raise ArchiveError("it is cut short")
    return entries
