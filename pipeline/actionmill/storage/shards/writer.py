"""Writes a shard in constant memory. The same clips give the same bytes."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from actionmill.storage.files import replacing
from actionmill.storage.shards.layout import FORMAT, PACKET_COLUMNS, clip_id
from actionmill.video.container import UnreadableVideo
from actionmill.video.packets import Packet

_CLIP_RECORD = np.dtype(
    [
        ("id", "S64"),
        ("width", "<u2"),
        ("height", "<u2"),
        ("first_packet", "<u8"),
        ("packets", "<u8"),
        ("first_byte", "<u8"),
        ("rejected", "S120"),
    ]
)
_PACKETS_PER_WRITE = 256


def write_shard(path: Path, clips: Iterable[tuple[str, Iterator[Packet]]]) -> dict[str, str]:
    """Stores named clips, and returns the reason for each that proved unreadable."""
    rows, rejected = [], {}
    with (
        replacing(path) as partial,
        h5py.File(partial, "w", locking=False, rdcc_nbytes=2**20) as file,
    ):
        file.attrs["format"] = FORMAT
        data = _growing(file, "data", np.uint8, chunk=2**17)
        columns = [
            _growing(file, name, dtype, chunk=2**11) for name, dtype in PACKET_COLUMNS.items()
        ]
        for name, packets in clips:
            first_packet, first_byte, size = len(columns[0]), len(data), (0, 0)
            try:
                while batch := list(islice(packets, _PACKETS_PER_WRITE)):
                    size = batch[0].width, batch[0].height
                    described = [
                        (each.seconds, len(each.data), each.kind, each.repeats) for each in batch
                    ]
                    for column, values in zip(columns, zip(*described, strict=True), strict=True):
                        _append(column, np.array(values, column.dtype))
                    _append(data, np.frombuffer(b"".join(each.data for each in batch), np.uint8))
            except UnreadableVideo as error:
                rejected[name] = error.reason
                for column in columns:
                    column.resize((first_packet,))
                data.resize((first_byte,))
            count, reason = len(columns[0]) - first_packet, rejected.get(name, "").encode()
            rows.append((clip_id(name), *size, first_packet, count, first_byte, reason))
        file.create_dataset("clips", data=np.array(rows, _CLIP_RECORD), track_times=False)
    return rejected


def _growing(file: h5py.File, name: str, dtype: DTypeLike, chunk: int) -> h5py.Dataset:
    return file.create_dataset(
        name, (0,), dtype, maxshape=(None,), chunks=(chunk,), track_times=False
    )


def _append(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    end = len(dataset)
    dataset.resize((end + len(values),))
    dataset[end:] = values
