"""Reads clips from shards, from any number of processes."""

import os
from functools import lru_cache
from pathlib import Path

import h5py

from actionmill.errors import InputError, check_format
from actionmill.storage.shards.layout import FORMAT, PACKET_COLUMNS, ShardSet, clip_id, shard_of
from actionmill.video.packets import PackedVideo

MAX_OPEN_SHARDS = 128  # macOS allows a process 256 open files


class Shard:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            # Finished shards never change, and cluster file systems often cannot lock.
            file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
        except OSError:
            raise InputError(
                f"{path} is missing or damaged. Run snakemake to rebuild it."
            ) from None
        check_format(path, file.attrs.get("format"), FORMAT)
        self._data = file["data"]
        self._columns = {name: file[name] for name in PACKET_COLUMNS}
        self._clips = {row[0]: row[1:] for row in file["clips"][:].tolist()}

    def rejection(self, name: str) -> str:
        """Why the clip's video could not be read; empty if it could."""
        return self._clips[clip_id(name)][-1].decode()

    def video(self, name: str) -> PackedVideo:
        width, height, first, count, first_byte, rejected = self._clips[clip_id(name)]
        if rejected:
            raise InputError(f"{self._path} holds no frames of {name}: {rejected.decode()}.")
        return PackedVideo(
            width,
            height,
            **{name: column[first : first + count] for name, column in self._columns.items()},
            read=lambda start, stop: self._data[first_byte + start : first_byte + stop].data,
        )


def shard_holding(name: str, shards: ShardSet) -> Shard:
    path = shards.path(shard_of(name, shards.count))
    try:
        stat = path.stat()
    except OSError:
        return Shard(path)  # which says what is wrong
    return _open(path, (stat.st_dev, stat.st_ino, stat.st_mtime_ns), os.getpid())


@lru_cache(MAX_OPEN_SHARDS)
def _open(path: Path, identity: tuple[int, int, int], process: int) -> Shard:
    # A shard that was replaced is opened anew, and a forked worker opens handles of its own.
    return Shard(path)
