"""What every frozen encoder does: choose frames from a clip, and turn them into vectors."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from actionmill.errors import InputError
from actionmill.inputs.crops import Box
from actionmill.inputs.features import FeaturesInput
from actionmill.storage.shards.features import EncoderSize, Features
from actionmill.video import sampling

if TYPE_CHECKING:
    from actionmill.video.packets import Video

Frames = NDArray[np.uint8]  # RGB, (T, H, W, 3)

_SECONDS_PER_SEGMENT, _MOST_SEGMENTS = 10, 6


def count_segments(seconds: float) -> int:
    """Into how many equal segments a clip is cut."""
    return min(max(math.ceil(seconds / _SECONDS_PER_SEGMENT), 1), _MOST_SEGMENTS)


class Encoder(ABC):
    """A frozen model that describes a clip by a few named vectors, its poolings.

    It sees `frames` frames of a short clip. A long clip is cut into equal segments, and their
    features are averaged. Several threads may call one encoder at once.
    """

    weights: ClassVar[str | None] = None  # the Hugging Face repository that it uses by default
    revision: ClassVar[str | None] = None
    version: ClassVar[int] = 1  # raise it when the features change, so that caches are renewed
    core_seconds: ClassVar[float]  # for one segment, roughly; `auto` weighs this against the gain
    frames = 8

    def __init__(self, settings: FeaturesInput, device: str) -> None:
        self.settings, self.device = settings, device

    @classmethod
    def choose_weights(cls, settings: FeaturesInput) -> tuple[str | None, str | None]:
        """The repository or folder, and the revision if one is known."""
        if settings.weights:
            raise InputError(
                f"params.yaml: the encoder {settings.encoder} has no weights. Remove `weights`."
            )
        return None, None

    @classmethod
    def fetch(cls, settings: FeaturesInput) -> object:
        """Downloads what the encoder needs, unless it is cached. It imports no torch."""
        return None

    def encode(self, video: Video) -> Features:
        """The features of a clip, as the frame cache holds it."""
        from actionmill.video.packets import read_rgb

        segments = self.frames_by_segment(video.times)
        encoded = [self.encode_segment(read_rgb(video, indices)) for indices in segments]
        return {name: np.mean([each[name] for each in encoded], axis=0) for name in encoded[0]}

    def frames_by_segment(self, times: sampling.Times) -> sampling.Indices:
        """The numbers of the frames that `encode` reads, as (segments, frames)."""
        segments = count_segments(sampling.duration(times))
        return self.select_frames(times, segments).reshape(segments, -1)

    def encode_segment(self, frames: Frames) -> Features:
        """The features of the frames that `select_frames` chose, at any size."""
        return self.encode_frames(self.view_of(frames)[0])

    def view_of(self, frames: Frames) -> tuple[Frames, Box]:
        """What the encoder sees of these frames, and the part of them that this shows."""
        from actionmill.models.encoders import views

        frames, box = views.brighten(frames), Box(0, 0, frames.shape[2], frames.shape[1])
        if self.settings.view == "motion":
            box = views.box_of_motion(frames)
        return views.resize(views.crop(frames, box), *self.frame_size(box.height, box.width)), box

    def localise(self, frames: Frames) -> Features:
        """What each place and time adds to each pooling, as (steps, rows, columns, D).

        This is what is lost when one cell is greyed out, or when one step is held still.
        """
        whole = self.encode_frames(frames)

        def lost_without(part: tuple[slice, ...], filling: Frames | int) -> Features:
            changed = frames.copy()
            changed[part] = filling
            return {name: whole[name] - rest for name, rest in self.encode_frames(changed).items()}

        def thirds(length: int) -> list[slice]:
            return [slice(length * n // 3, -(-length * (n + 1) // 3)) for n in range(3)]

        steps, rows, columns = map(thirds, frames.shape[:3])
        in_time = [lost_without((step,), frames[step].mean(0).astype(np.uint8)) for step in steps]
        in_space = [[lost_without((slice(None), r, c), 128) for c in columns] for r in rows]
        return {
            name: np.array(
                [
                    [[step[name] + cell[name] for cell in row] for row in in_space]
                    for step in in_time
                ]
            )
            for name in whole
        }

    def select_frames(self, times: sampling.Times, segments: int) -> sampling.Indices:
        """The numbers of `frames` frames for each segment, one segment after another."""
        return sampling.spread(times, segments * self.frames)

    def measure(self) -> EncoderSize:
        return EncoderSize(parameters=0, gmacs=0)

    @abstractmethod
    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width to which frames of this size are resized, without cropping."""

    @abstractmethod
    def encode_frames(self, frames: Frames) -> Features:
        """The features of one segment's frames, which have `frame_size`."""


def fit_grid(height: int, width: int, cells: int) -> tuple[int, int]:
    """The rows and columns of about `cells` square cells, in a frame's aspect ratio."""
    rows = min(max(round(math.sqrt(cells * height / width)), 1), cells)
    return rows, round(cells / rows)
