"""Shards of whole recordings' features, a row for each second. A recording goes by its content."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from actionmill.errors import InputError, check_format
from actionmill.storage.files import replacing
from actionmill.storage.shards.features import Features

FORMAT = 1


class Windows(NamedTuple):
    features: Features  # a table (seconds, D) for each pooling; none if the video is unreadable
    seconds: float
    rejection: str = ""


def write_windows(path: Path, recordings: Iterable[tuple[str, Windows]]) -> None:
    """Takes each recording's SHA-256 and features, one at a time."""
    import h5py  # planning imports this module

    with replacing(path) as partial, h5py.File(partial, "w", locking=False) as file:
        file.attrs["format"] = FORMAT
        for sha256, windows in recordings:
            group = file.create_group(sha256)
            group.attrs.update({"seconds": windows.seconds, "rejection": windows.rejection})
            for pooling, table in windows.features.items():
                # Rows repeat while nothing moves, which compression removes.
                group.create_dataset(
                    pooling, data=table, compression="gzip", fletcher32=True, track_times=False
                )


def read_windows(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, Windows]]:
    """Those of the recordings with these digests that the shard has."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs.get("format"), FORMAT)
            for sha256, group in (each for each in file.items() if each[0] in wanted):
                tables = {pooling: table[:] for pooling, table in group.items()}
                yield (
                    sha256,
                    Windows(tables, float(group.attrs["seconds"]), group.attrs["rejection"]),
                )
    except (OSError, KeyError):
        raise InputError(f"{path} is missing or damaged. Run snakemake to rebuild it.") from None
