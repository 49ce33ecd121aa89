"""Stores the fingerprints of clips, and finds remuxed, resized or re-encoded copies by them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from actionmill.datasets.duplicates.neighbours import Pairs, find_nearest_pairs, project_features
from actionmill.datasets.index import index_files
from actionmill.errors import InputError, check_format
from actionmill.storage.files import replacing
from actionmill.video.signature import FINGERPRINT

FORMAT = 1
_BLOCK = 1024  # pairs that are compared at once
_DIMENSIONS = 48  # a copy is so much nearer than any other clip that few are enough

# Differences between thumbnails, in levels of 255.
_CODING_ERROR = 16
_CODING_FLICKER = 4
_MOTION_TOLERANCE = 0.3  # as a share of the motion itself
_MOTIONLESS = 8  # no more change than this may be flicker alone

_MOST_MOTIONLESS_COPIES = 2  # of one clip


@dataclass(frozen=True, eq=False)
class Fingerprints:
    names: list[str]
    records: NDArray[np.void]  # one FINGERPRINT for each name

    @classmethod
    def from_index(cls, index: Path, names: Iterable[str]) -> Self:
        """Reads the fingerprints of the named clips. `index` is the path of the index's table."""
        return cls.read(index_files(index).fingerprints).select(names)

    @classmethod
    def concatenate(cls, sets: Sequence[Self]) -> Self:
        """Joins any number of sets. Names may repeat, as they can in different datasets."""
        records = np.concatenate([np.empty(0, FINGERPRINT), *(each.records for each in sets)])
        return cls([name for each in sets for name in each.names], records)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = load_file(path)
            check_format(path, stored["format"].item(), FORMAT)
            return cls(json.loads(stored["names"].tobytes()), stored["records"].view(FINGERPRINT))
        except (FileNotFoundError, KeyError, SafetensorError, ValueError):
            raise InputError(
                f"{path} is missing or damaged. Run `dvc checkout`, or snakemake to rebuild it."
            ) from None

    def write(self, path: Path) -> None:
        """The same set always gives the same bytes."""
        stored: dict[str, NDArray[np.generic]] = {
            "format": np.array([FORMAT], np.uint8),
            "names": np.frombuffer(json.dumps(self.names).encode(), np.uint8),
            "records": np.ascontiguousarray(self.records).view(np.uint8),
        }
        with replacing(path) as partial:
            partial.write_bytes(save(stored))

    def select(self, names: Iterable[str]) -> Self:
        rows, wanted = {name: row for row, name in enumerate(self.names)}, list(names)
        return type(self)(wanted, self.records[[rows[name] for name in wanted]])


def find_seen_copies(tested: Fingerprints, seen: Fingerprints) -> list[str]:
    """Returns the names of the `tested` clips that are copies of a `seen` one."""
    pairs = find_nearest_pairs(_vectors(tested.records), _vectors(seen.records))
    rows = pairs[_same_footage(tested.records, seen.records, pairs), 0]
    copies = rows[~_shows_empty_scene(tested.records, rows)]
    return [tested.names[row] for row in np.unique(copies)]


def find_copies(records: NDArray[np.void]) -> Pairs:
    """Returns (n, 2) pairs of rows with the same footage: enough to connect each set of copies."""
    pairs = find_nearest_pairs(_vectors(records))
    pairs = pairs[_same_footage(records, records, pairs)]
    return pairs[~_shows_empty_scene(records, pairs).any(axis=1)]


def _shows_empty_scene(records: NDArray[np.void], matched: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each row in `matched` shows an empty scene. A row occurs there once per match.

    A motionless clip with many matches is a fixed camera's view while nothing happens. Counted as
    a copy, it would join all that camera's recordings and groups.
    """
    empty = np.bincount(matched.ravel(), minlength=len(records)) > _MOST_MOTIONLESS_COPIES
    for row in np.flatnonzero(empty):
        thumbnails = records["thumbnails"][row].astype(np.float32)
        empty[row] = _peaks(thumbnails - thumbnails.mean(axis=0)) <= _MOTIONLESS
    return empty[matched]


def _vectors(records: NDArray[np.void]) -> NDArray[np.float64]:
    return project_features(records["thumbnails"], _DIMENSIONS)


def _same_footage(
    ours: NDArray[np.void], theirs: NDArray[np.void], pairs: Pairs
) -> NDArray[np.bool_]:
    """Whether each pair agrees in length, background and motion.

    The background is not enough, since all takes from a fixed camera share it.
    """
    seconds = np.array([ours["seconds"][pairs[:, 0]], theirs["seconds"][pairs[:, 1]]])
    # Another frame rate may add or drop a frame or two.
    same: NDArray[np.bool_] = np.ptp(seconds, axis=0) <= 0.15 + 0.02 * seconds.max(axis=0)
    candidates = np.flatnonzero(same)
    for start in range(0, len(candidates), _BLOCK):
        block = candidates[start : start + _BLOCK]
        one, other = pairs[block].T
        thumbnails = np.array([ours["thumbnails"][one], theirs["thumbnails"][other]], np.float32)
        stills = thumbnails.mean(axis=2, keepdims=True)
        motions = thumbnails - stills
        allowed = _CODING_FLICKER + _MOTION_TOLERANCE * _peaks(motions).max(axis=0)
        same[block] = (_peaks(stills[0] - stills[1]) <= _CODING_ERROR) & (
            _peaks(motions[0] - motions[1]) <= allowed
        )
    return same


def _peaks(thumbnails: NDArray[np.float32]) -> NDArray[np.float32]:
    """The largest magnitude in each clip of (..., T, H, W, 3)."""
    return np.asarray(np.abs(thumbnails).max(axis=(-4, -3, -2, -1)))
