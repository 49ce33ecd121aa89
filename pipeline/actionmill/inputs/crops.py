"""Which part of the frame to take. One crop serves all frames of a sample."""

from typing import NamedTuple

import numpy as np

from actionmill.video.sizes import even

_SCALES = (1, 0.875, 0.75, 0.66)
_WIDEST_MARGIN = 1 / 10  # of the frame's side
# In quarters of the room to move in: corners, centre, edge middles and the four points between.
_PLACES = [(x, y) for x in range(5) for y in range(5) if x % 2 == y % 2]


class Box(NamedTuple):
    """Even numbers of pixels, so that the box also fits the half-size chroma planes."""

    left: int
    top: int
    width: int
    height: int


def padded(width: int, height: int, rng: np.random.Generator) -> Box:
    """The whole frame with a random margin at each edge, so it moves but is never cut."""
    margins = 2 * np.rint(rng.uniform(0, _WIDEST_MARGIN, (2, 2)) * (width, height) / 2)
    (left, top), (right, bottom) = margins.astype(int).tolist()
    return Box(-left, -top, left + width + right, top + height + bottom)


def multi_scale(width: int, height: int, rng: np.random.Generator) -> Box:
    """TSN's crop: sides at most one scale apart, at one of 13 places."""
    sides = [even(min(width, height) * scale) for scale in _SCALES]
    shapes = [(w, h) for i, w in enumerate(sides) for j, h in enumerate(sides) if abs(i - j) <= 1]
    x, y = _PLACES[rng.integers(len(_PLACES))]
    return _place(width, height, shapes[rng.integers(len(shapes))], (x / 4, y / 4))


def scale_jitter(
    width: int, height: int, zoom: tuple[float, float], centred: bool, rng: np.random.Generator
) -> Box:
    """A square crop of the frame as if its short side were scaled to `zoom` crop sides."""
    side = even(min(width, height) / rng.uniform(min(zoom), max(zoom)))
    return _place(
        width, height, (side, side), (0.5, 0.5) if centred else (rng.random(), rng.random())
    )


def _place(width: int, height: int, shape: tuple[int, int], shares: tuple[float, float]) -> Box:
    left, top = (width - shape[0]) * shares[0], (height - shape[1]) * shares[1]
    return Box(2 * round(left / 2), 2 * round(top / 2), *shape)
