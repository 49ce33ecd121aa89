"""Statistics of TV-L1 optical flow: how fast, how abruptly and which way things move.

They know nothing of appearance, so they carry over to new scenes, and they need no weights.
"""

import numpy as np
from numpy.typing import NDArray

from actionmill.models.encoders.base import Encoder, Frames, fit_grid
from actionmill.storage.shards.features import Features
from actionmill.video import sampling

Floats = NDArray[np.float32]

_STEP_SECONDS = 0.08
_MOMENTS = 8  # in a segment; each has three frames, and so two fields
_CELL, _CELLS = 8, 448  # frames are resized to this many cells: 128 × 224 pixels for 16:9
_QUANTILES = np.array([0.5, 0.75, 0.9, 0.97, 0.99, 0.998])
_NOISE = 0.05  # pixels; slower flow is mostly compression noise
_SPEED_EDGES = (0.25, 1.0, 3.0)  # pixels a step
_DIRECTIONS = 8


class FlowStatisticsEncoder(Encoder):
    core_seconds = 0.15
    frames = 3 * _MOMENTS

    def select_frames(self, times: sampling.Times, segments: int) -> sampling.Indices:
        """Three frames, 0.08 s apart, at each of several moments spread over the clip."""
        frame_seconds = sampling.duration(times) / len(times) or _STEP_SECONDS
        step, moments = max(1, round(_STEP_SECONDS / frame_seconds)), segments * _MOMENTS
        starts = (np.arange(moments) + 0.5) * max(len(times) - 2 * step, 0) / moments
        indices = starts.astype(np.intp)[:, None] + step * np.arange(3)
        return np.minimum(indices.ravel(), len(times) - 1)

    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = fit_grid(height, width, _CELLS)
        return max(rows, 2) * _CELL, max(columns, 2) * _CELL

    def encode_frames(self, frames: Frames) -> Features:
        import cv2

        from actionmill.video.flow import tvl1

        grey = np.array([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames], np.uint8)
        triples = grey.reshape(_MOMENTS, 3, *grey.shape[1:])
        fields = np.array([[tvl1.flow(a, b), tvl1.flow(b, c)] for a, b, c in triples])
        return describe_flow(fields)


def describe_flow(fields: Floats) -> Features:
    """Features of pairs of successive flow fields: (moments, 2, H, W, 2), in pixels."""
    fields = fields[:, :, ::2, ::2]  # TV-L1 flow is smooth
    fields = fields - np.median(fields, axis=(2, 3), keepdims=True)  # the camera's motion
    velocity, acceleration = fields.mean(1), fields[:, 1] - fields[:, 0]
    down, across = np.gradient(velocity, axis=(1, 2))
    maps = [
        np.hypot(velocity[..., 0], velocity[..., 1]),
        np.hypot(acceleration[..., 0], acceleration[..., 1]),
        np.abs(velocity[..., 0]),
        np.abs(velocity[..., 1]),
        np.abs(across[..., 0] + down[..., 1]),  # divergence
        np.abs(across[..., 1] - down[..., 0]),  # curl
    ]
    ordered = np.sort(np.reshape(maps, (len(maps), len(fields), -1)))
    levels = np.log(ordered[..., (_QUANTILES * ordered.shape[2]).astype(int)] + _NOISE)
    # A difference of logarithms is a ratio to the speed, which the distance does not change.
    levels = np.concatenate([levels, levels[1:] - levels[0]])
    magnitudes = [levels.mean(1), levels.std(1), levels.max(1)]
    histograms = np.array([[_direction_histogram(f) for f in pair] for pair in fields]).mean(1)
    return {
        "magnitudes": np.ravel(magnitudes).astype(np.float32),
        "directions": np.ravel([histograms.mean(0), histograms.std(0)]).astype(np.float32),
    }


def _direction_histogram(field: Floats) -> Floats:
    """The root of the share of moving pixels in each bin of speed and direction."""
    x, y = field.reshape(-1, 2).T
    speed = np.digitize(np.hypot(x, y), _SPEED_EDGES)
    direction = np.rint(np.arctan2(y, x) / (2 * np.pi) * _DIRECTIONS).astype(int) % _DIRECTIONS
    bins = (len(_SPEED_EDGES) + 1) * _DIRECTIONS
    counts = np.bincount(speed * _DIRECTIONS + direction, minlength=bins)[_DIRECTIONS:]
    return np.sqrt(counts / max(counts.sum(), 1))
