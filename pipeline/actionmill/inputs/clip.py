"""The input `clip`: frames at equal steps over a fixed span of real time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from actionmill.config.settings import Settings, Share
from actionmill.inputs.base import Input
from actionmill.video import sampling

if TYPE_CHECKING:
    from torch import Tensor

    from actionmill.inputs.pixels import Packed
    from actionmill.video.flow.methods import Pixels
    from actionmill.video.packets import Video
    from actionmill.video.sampling import Indices

_NOISE_FLOOR = 0.02  # keeps the differences of a still clip from being scaled up
_PREVIEW_GAIN = 1 / 6  # three standard deviations reach black or white


class Augmentation(Settings):
    """HTB-ResNeSt's. Shifts are shares of the crop's side, and angles are degrees."""

    scale: Share = 0.2
    shift: Share = 16 / 224
    rotation: float = Field(default=10, ge=0, le=180)
    joint_chance: float = Field(default=0.5, ge=0, le=1)
    joint_shift: Share = 0.1
    joint_rotation: float = Field(default=15, ge=0, le=180)
    lightness: NonNegativeFloat = 10
    chroma: NonNegativeFloat = 5
    speed: Share = 0.2
    skips: float = Field(default=0.5, ge=0, le=10)
    drop_chance: float = Field(default=0.2, ge=0, le=1)
    drop_share: Share = 0.25


class ClipInput(Input):
    seconds: PositiveFloat
    # Each frame's change to the next, in place of its colours. Its `magnitude` also hides the
    # colours of clothes and background, which a network would learn by heart on a small dataset.
    differences: bool | Literal["magnitude"] = False
    augment: Augmentation | None = None

    def sample(self, video: Video, rng: np.random.Generator, *, flip: bool) -> Packed:
        if self.augment is None:
            return super().sample(video, rng, flip=flip)
        import torch

        from actionmill.inputs import augment, pixels

        box = self._random_crop(video, rng)
        drawn = augment.draw(self.augment, box, self.size, self.frames, flip, rng)
        moments = drawn.moments * self.seconds / self.frames
        start = sampling.random_start(video.times, moments[-1], rng)
        indices = sampling.shown_at(video.times, start + moments)
        return (
            *pixels.warp(video, indices, drawn.warp, self.size),
            torch.from_numpy(drawn.lab_shift).float().repeat(self.frames, 1),
            torch.from_numpy(drawn.visible),
        )

    def preview(self, sample: Tensor) -> tuple[list[Pixels], str]:
        from actionmill.inputs import pixels

        if not self.differences:
            return super().preview(sample)
        return pixels.as_images(sample, [0.5], [_PREVIEW_GAIN]), "frame differences"

    def _training_frames(self, video: Video, rng: np.random.Generator) -> Indices:
        start = sampling.random_start(video.times, self.seconds, rng)
        return sampling.window(video.times, start, self.seconds, self.frames)

    def _test_windows(self, video: Video, clips: int) -> list[Indices]:
        return list(sampling.planned(video.times, self.test_plan(clips)))

    def assemble(self, values: Tensor) -> Tensor:
        if self.differences:
            values = values.diff(dim=1, append=values[:, -1:])
            if self.differences == "magnitude":
                grey = values.abs().mean(2, keepdim=True)
                values = (grey - grey.mean((1, 2, 3, 4), keepdim=True)).repeat(1, 1, 3, 1, 1)
            values /= values.std((1, 2, 3, 4), keepdim=True) + _NOISE_FLOOR
        return super().assemble(values)

    def test_plan(self, clips: int) -> sampling.Plan:
        offsets = np.arange(self.frames) * self.seconds / self.frames
        return np.stack(
            np.broadcast_arrays(sampling.evenly(1, clips)[:, None], self.seconds, offsets), -1
        )
