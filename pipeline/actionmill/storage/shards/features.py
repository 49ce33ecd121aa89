"""Shards of encoders' features. A row belongs to a clip's content, whatever its name or label."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from actionmill.errors import InputError, check_format
from actionmill.storage.files import replacing

FORMAT = 1

Features = dict[str, NDArray[np.float32]]  # one vector (D,) for each pooling


class EncoderSize(NamedTuple):
    parameters: int
    gmacs: float  # billions of multiply-adds for one short clip


@dataclass
class FeatureShard:
    rows: dict[str, Features] = field(default_factory=dict)  # by the clip's footage
    # Rows of clips that have just left the shard. A renamed clip finds its features among them.
    spare: frozenset[str] = frozenset()
    size: EncoderSize | None = None

    @classmethod
    def read(cls, path: Path, only: Collection[str] | None = None) -> Self:
        """Reads all rows, or those of `only` that the shard has."""
        import h5py  # planning imports this module

        try:
            with h5py.File(path, "r", locking=False) as file:
                check_format(path, file.attrs.get("format"), FORMAT)
                names = np.array(file["footage"].asstr()[:])
                kept = [row for row, name in enumerate(names) if only is None or name in only]
                tables = {name: each[:] for name, each in file["poolings"].items() if kept}
                rows = {names[r]: {n: table[r] for n, table in tables.items()} for r in kept}
                size = EncoderSize(int(file.attrs["parameters"]), float(file.attrs["gmacs"]))
                return cls(rows, frozenset(names[file["spare"][:]]), size if len(names) else None)
        except (OSError, KeyError):
            raise InputError(
                f"{path} is missing or damaged. Run snakemake to rebuild it."
            ) from None

    def write(self, path: Path) -> None:
        import h5py

        names = sorted(self.rows)
        with replacing(path) as partial, h5py.File(partial, "w", locking=False) as file:
            file.attrs.update({"format": FORMAT, **(self.size or EncoderSize(0, 0))._asdict()})
            columns = {
                "footage": np.array(names, "S"),
                "spare": np.array([name in self.spare for name in names], bool),
            }
            file.create_group("poolings")
            for pooling, table in stack_rows(self.rows, names).items():
                columns[f"poolings/{pooling}"] = table
            for name, values in columns.items():
                # With a checksum, since later jobs take rows from this file in place of encoding.
                file.create_dataset(name, data=values, track_times=False, fletcher32=bool(names))


def stack_rows(rows: Mapping[str, Features], footage: Iterable[str]) -> Features:
    """For each pooling, the named rows as one table (clips, D)."""
    chosen = [rows[name] for name in footage]
    return {
        name: np.stack([row[name] for row in chosen])
        for name in sorted(chosen[0] if chosen else ())
    }
