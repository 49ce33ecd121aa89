"""Torch datasets over the shards, and their loaders."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from actionmill.config.settings import Testing, Training
from actionmill.datasets.clips import Clip
from actionmill.inputs.base import Input, Views
from actionmill.inputs.kinds import Inputs
from actionmill.inputs.pixels import Packed
from actionmill.inputs.targets import class_numbers
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import shard_holding
from actionmill.video.packets import Video

_GRACE_SECONDS = 60

Draw = tuple[int, int, int]  # epoch, place in the epoch, row of the clip
Sample = tuple[dict[str, Packed], int]
Batch = tuple[dict[str, Packed], Tensor]


class ReadsInputs(Protocol):
    reads: tuple[str, ...]


@dataclass(frozen=True)
class InputReader(ABC):
    """A model's inputs, and where each clip's cached frames for them come from."""

    inputs: Mapping[str, Input]

    @abstractmethod
    def video(self, clip: Clip, name: str) -> Video:
        """The clip as the cache of the input `name` holds it."""

    def for_pathways(self, pathways: Mapping[str, ReadsInputs]) -> Self:
        """Only the inputs that these read."""
        names = {name for pathway in pathways.values() for name in pathway.reads}
        return replace(self, inputs={name: self.inputs[name] for name in sorted(names)})

    def views(self, clip: Clip, test: Testing) -> dict[str, Views]:
        return {n: each.views(self.video(clip, n), test) for n, each in self.inputs.items()}


@dataclass(frozen=True)
class ShardReader(InputReader):
    shards: Mapping[str, ShardSet]

    def video(self, clip: Clip, name: str) -> Video:
        return shard_holding(clip.name, self.shards[name]).video(clip.name)


@dataclass(frozen=True)
class MemoryReader(InputReader):
    """One video in memory, as each input's shards would hold it. It stands for every clip."""

    videos: Mapping[str, Video]

    @classmethod
    def of(cls, frames: Video, inputs: Inputs, threads: int) -> Self:
        declared = inputs.declared()
        return cls(declared, {n: each.as_cached(frames, threads) for n, each in declared.items()})

    def video(self, clip: Clip, name: str) -> Video:
        return self.videos[name]


class TrainingSamples(Dataset[Sample]):
    """Augmented samples. A draw depends on the seed and its place in the run, not on the worker."""

    def __init__(
        self, reader: InputReader, clips: Sequence[Clip], classes: Sequence[str], training: Training
    ) -> None:
        self.reader, self.clips, self.training = reader, clips, training
        self.labels = class_numbers(clips, classes)

    def __getitem__(self, draw: Draw) -> Sample:
        epoch, place, row = draw
        rng = np.random.default_rng([self.training.seed, epoch, place, 1])
        flip = self.training.flip and rng.random() < 0.5
        inputs, state = {}, rng.bit_generator.state
        for name, kind in self.reader.inputs.items():
            # Each input draws the same numbers, so that inputs with one kind of crop share it.
            rng.bit_generator.state = state
            inputs[name] = kind.sample(self.reader.video(self.clips[row], name), rng, flip=flip)
        return inputs, int(self.labels[row])

    def __getitems__(self, draws: list[Draw]) -> list[Sample]:
        # Without workers the cores idle while a batch loads; a worker has one thread.
        with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:
            return list(pool.map(self.__getitem__, draws))

    @property
    def batch_size(self) -> int:
        """Over all processes, which take equal shares."""
        whole = min(self.training.batch_size, len(self.clips)) // ranks.count()
        return max(2, whole * ranks.count(), ranks.count())

    @property
    def steps_per_epoch(self) -> int:
        # An incomplete batch is dropped: one clip alone would break batch norm.
        return max(1, len(self.clips) // self.batch_size)

    def batches(self, epochs: Iterable[int]) -> Iterator[list[Draw]]:
        for epoch in epochs:
            rng = np.random.default_rng([self.training.seed, epoch])
            draws = [(epoch, place, row) for place, row in enumerate(self._order(rng).tolist())]
            for start in range(0, len(draws), self.batch_size):
                yield draws[start : start + self.batch_size]

    def _order(self, rng: np.random.Generator) -> np.typing.NDArray[np.int64]:
        count, per_class = self.steps_per_epoch * self.batch_size, self.training.clips_per_class
        if per_class is None and not self.training.balance:
            return np.resize(rng.permutation(len(self.clips)), count)
        members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        if per_class is None:
            each = -(-count // len(members))
            drawn = np.concatenate([np.resize(rng.permutation(rows), each) for rows in members])
            return rng.permutation(drawn)[:count]

        def batch() -> np.typing.NDArray[np.int64]:
            chosen = np.resize(rng.permutation(len(members)), -(-self.batch_size // per_class))
            rows = [np.resize(rng.permutation(members[each]), per_class) for each in chosen]
            return np.concatenate(rows)[: self.batch_size]

        return np.concatenate([batch() for _ in range(self.steps_per_epoch)])


class VideoViews(Dataset[dict[str, Views]]):
    """Each video's test views, decoded once."""

    def __init__(self, reader: InputReader, clips: Sequence[Clip], test: Testing) -> None:
        self.reader, self.clips, self.test = reader, clips, test

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, row: int) -> dict[str, Views]:
        return self.reader.views(self.clips[row], self.test)


def _outlive_sigterm(worker: int) -> None:
    """A cluster signals every process of a job, and the loop needs one more batch to save."""
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_SECONDS))


def _in_shared_memory(item: object) -> object:
    """Left to the worker's queue, a lack of shared memory would lose the item and hang the job."""
    return tree_map_only(Tensor, Tensor.share_memory_, item)


def loader(dataset: Dataset[Any], hardware: Hardware, **batching: Any) -> DataLoader[Any]:
    if hardware.workers and "batch_sampler" not in batching:  # a batch is put there anyway
        batching["collate_fn"] = _in_shared_memory
    return DataLoader(
        dataset,
        num_workers=hardware.workers,
        pin_memory=hardware.device.type == "cuda",
        worker_init_fn=_outlive_sigterm,
        generator=torch.Generator(),  # or the loader would draw from the generator of dropout
        **batching,
    )
