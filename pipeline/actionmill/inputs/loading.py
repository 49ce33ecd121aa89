"""Torch datasets over the shards, and their loaders."""

import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from actionmill.config.settings import Inputs, Testing, Training
from actionmill.datasets.clips import Clip
from actionmill.inputs.base import Feed, Views
from actionmill.inputs.kinds import feeds_for
from actionmill.inputs.pixels import Packed
from actionmill.runtime import ranks
from actionmill.runtime.devices import Hardware
from actionmill.storage.shards.layout import ShardSet
from actionmill.storage.shards.reader import shard_holding
from actionmill.video.derived import derived_from
from actionmill.video.packets import Video

_GRACE_SECONDS = 60

Draw = tuple[int, int, int]  # epoch, place in the epoch, row of the clip
Sample = tuple[dict[str, Packed], int]
Batch = tuple[dict[str, Packed], Tensor]


class Reader(Protocol):
    reads: tuple[str, ...]


def class_numbers(clips: Sequence[Clip], classes: Sequence[str]) -> np.typing.NDArray[np.int64]:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[clip.label] for clip in clips])


@dataclass(frozen=True)
class Source:
    """A model's inputs, each with the shards that it is read from."""

    feeds: Mapping[str, Feed]
    shards: Mapping[str, ShardSet]

    def for_pathways(self, pathways: Mapping[str, Reader]) -> "Source":
        """Only the inputs that these read."""
        names = {name for pathway in pathways.values() for name in pathway.reads}
        return replace(self, feeds={name: self.feeds[name] for name in sorted(names)})

    def open(self, clip: Clip) -> Iterator[tuple[str, Feed, Video]]:
        for name, feed in self.feeds.items():
            yield name, feed, shard_holding(clip.name, self.shards[name]).video(clip.name)

    def views(self, clip: Clip, test: Testing) -> dict[str, Views]:
        return {name: feed.views(video, test) for name, feed, video in self.open(clip)}


@dataclass(frozen=True)
class HeldSource(Source):
    """One video in memory, as each input's shards would hold it. It stands for every clip."""

    videos: Mapping[str, Video]

    @classmethod
    def of(cls, frames: Video, inputs: Inputs, threads: int) -> Self:
        return cls(feeds_for(inputs), {}, derived_from(frames, inputs, threads))

    def open(self, clip: Clip) -> Iterator[tuple[str, Feed, Video]]:
        return ((name, feed, self.videos[name]) for name, feed in self.feeds.items())


class TrainingSamples(Dataset[Sample]):
    """Augmented samples. A draw depends on the seed and its place in the run, not on the worker."""

    def __init__(
        self, source: Source, clips: Sequence[Clip], classes: Sequence[str], training: Training
    ) -> None:
        self.source, self.clips, self.training = source, clips, training
        self.labels = class_numbers(clips, classes)

    def __getitem__(self, draw: Draw) -> Sample:
        epoch, place, row = draw
        rng = np.random.default_rng([self.training.seed, epoch, place, 1])
        flip = self.training.flip and rng.random() < 0.5
        inputs, state = {}, rng.bit_generator.state
        for name, feed, video in self.source.open(self.clips[row]):
            # Each input draws the same numbers, so that inputs with one kind of crop share it.
            rng.bit_generator.state = state
            inputs[name] = feed.sample(video, rng, flip=flip)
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

    def __init__(self, source: Source, clips: Sequence[Clip], test: Testing) -> None:
        self.source, self.clips, self.test = source, clips, test

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, row: int) -> dict[str, Views]:
        return self.source.views(self.clips[row], self.test)


def _outlive_sigterm(worker: int) -> None:
    """A cluster signals every process of a job, and the loop needs one more batch to save."""
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_SECONDS))


def loader(dataset: Dataset[Any], hardware: Hardware, **batching: Any) -> DataLoader[Any]:
    return DataLoader(
        dataset,
        num_workers=hardware.workers,
        pin_memory=hardware.device.type == "cuda",
        worker_init_fn=_outlive_sigterm,
        generator=torch.Generator(),  # or the loader would draw from the generator of dropout
        **batching,
    )
