"""The one path from cached frames to tensors.

Frames are cropped and resized as YUV bytes, half the size of RGB, and become floats only on the
device, once per batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import av
import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from actionmill.loading.crops import Box
from actionmill.video.packets import PackedVideo
from actionmill.video.sampling import Indices

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, in RGB from 0 to 1

# BT.601 with luma from 16 to 235 and chroma from 16 to 240.
_LUMA_GAIN = 1 / 219
_CHROMA_GAINS = np.array([[0, 1.402], [-0.344136, -0.714136], [1.772, 0]]) / 224

# OpenCV's thread pool can hang a forked worker, and samples are loaded side by side anyway.
cv2.setNumThreads(0)


class Planes(NamedTuple):
    luma: Tensor  # uint8 (..., H, W)
    chroma: Tensor  # uint8 (..., 2, H/2, W/2)

    def to(self, device: torch.device) -> "Planes":
        return Planes(*(plane.to(device, non_blocking=True) for plane in self))


def cut(
    video: PackedVideo, indices: Indices, box: Box, size: tuple[int, int], *, flip: bool = False
) -> Planes:
    """The `box` of the frames at `indices`, resized to `size` (width, height)."""
    width, height = size
    luma = np.empty((len(indices), height, width), np.uint8)
    chroma = np.empty((len(indices), 2, height // 2, width // 2), np.uint8)
    for row, picture in enumerate(video.pictures(indices)):
        for source, target in zip(_cropped(picture, box), (luma[row], *chroma[row]), strict=True):
            cv2.resize(source, target.shape[::-1], target)
            if flip:
                cv2.flip(target, 1, target)
    return Planes(torch.from_numpy(luma), torch.from_numpy(chroma))


def _cropped(picture: av.VideoFrame, box: Box) -> Iterator[NDArray[np.uint8]]:
    for plane, shrink in zip(picture.planes, (1, 2, 2), strict=True):
        row = plane.line_size
        shape = box.height // shrink, box.width // shrink
        offset = (box.top * row + box.left) // shrink
        yield np.ndarray(shape, np.uint8, plane, offset, (row, 1))  # type: ignore[arg-type]


def normalised_rgb(planes: Planes) -> Tensor:
    """float32 (..., 3, H, W), with `MEAN` taken off and divided by `STD`."""
    luma, chroma = planes

    def constant(values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32).to(luma.device, non_blocking=True)

    blue, red = (chroma.float() - 128).split(1, dim=-3)
    blue_gain, red_gain = constant(_CHROMA_GAINS.T)[..., None, None]
    tint = (blue * blue_gain).addcmul_(red, red_gain).sub_(16 * _LUMA_GAIN)
    # Each chroma sample covers two columns, copied here, and two rows, broadcast below.
    tint = torch.stack([tint, tint], dim=-1).flatten(-2).unsqueeze(-2)
    rows = luma.float().unflatten(-2, (-1, 2)).unsqueeze(-4)
    rgb = torch.add(tint, rows, alpha=_LUMA_GAIN).flatten(-3, -2).clamp_(0, 1)
    return rgb.sub_(constant(MEAN)[:, None, None]).div_(constant(STD)[:, None, None])
