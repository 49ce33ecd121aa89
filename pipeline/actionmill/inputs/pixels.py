"""The one path from cached frames to tensors.

Frames are cropped and resized as YUV bytes, half the size of RGB, and become floats only on the
device, once per batch.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from actionmill.inputs.augment import shift_in_lab
from actionmill.inputs.crops import Box
from actionmill.runtime.devices import constant
from actionmill.video.convert import plane_arrays
from actionmill.video.flow import flow_cache
from actionmill.video.packets import Video
from actionmill.video.sampling import Indices

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, in RGB from 0 to 1
FLOW_UNIT = 2 * flow_cache.BOUND * 0.226  # TSN's

# BT.601 with luma from 16 to 235 and chroma from 16 to 240.
_LUMA_GAIN = 1 / 219
_CHROMA_GAINS = ((0, -0.344136 / 224, 1.772 / 224), (1.402 / 224, -0.714136 / 224, 0))


# What crosses to the device: tensors, mostly of bytes, whose first axis is time.
Packed = Sequence[Tensor]
Plane = NDArray[np.uint8]
Fill = Callable[[Plane, Plane], object]  # from the first plane into the second


def cut(
    video: Video, indices: Indices, box: Box, size: tuple[int, int], *, flip: bool = False
) -> Packed:
    """The `box` of the frames at `indices`, resized to `size` (width, height).

    Gives luma (T, H, W) and chroma (T, 2, H/2, W/2).
    """
    half_box = Box(*(length // 2 for length in box))
    half_size = size[0] // 2, size[1] // 2
    return _planes(
        video, indices, size, _cutter(box, size, flip), _cutter(half_box, half_size, flip)
    )


def warp(video: Video, indices: Indices, matrix: NDArray[np.float64], side: int) -> Packed:
    """As `cut`, through an affine map (2, 3) from places in the result to places in the frames."""
    luma, chroma = (_sampler(matrix / (1, 1, shrink), cv2.INTER_CUBIC) for shrink in (1, 2))
    return _planes(video, indices, (side, side), luma, chroma)


def _planes(
    video: Video, indices: Indices, size: tuple[int, int], fill_luma: Fill, fill_chroma: Fill
) -> Packed:
    width, height = size
    luma = np.empty((len(indices), height, width), np.uint8)
    chroma = np.empty((len(indices), 2, height // 2, width // 2), np.uint8)
    for row, image in enumerate(video.frames_at(indices)):
        y, u, v = plane_arrays(image)
        fill_luma(y, luma[row])
        fill_chroma(u, chroma[row, 0])
        fill_chroma(v, chroma[row, 1])
    return torch.from_numpy(luma), torch.from_numpy(chroma)


def cut_flow(
    video: Video, indices: Indices, box: Box, size: tuple[int, int], *, flip: bool = False
) -> Packed:
    """As `cut`, for flow: codes (T, 2, H, W), and the pixels that one code stands for (T, 2).

    Flow is a vector, so stretching or mirroring the frame does the same to its values.
    """
    fields, rows = np.unique(indices, return_inverse=True)
    codes = np.empty((len(fields), 2, *size[::-1]), np.uint8)
    fill = _cutter(box, size, flip)
    for row, image in enumerate(video.frames_at(fields)):
        for plane, target in zip(flow_cache.codes_of(image), codes[row], strict=True):
            fill(plane, target)
    stretch = torch.tensor([size[0] / box.width * (-1 if flip else 1), size[1] / box.height])
    return torch.from_numpy(codes[rows]), flow_cache.PIXELS_PER_CODE * stretch.repeat(len(rows), 1)


def _cutter(box: Box, size: tuple[int, int], flip: bool) -> Fill:
    """Warping also mirrors, and takes half as long as `cv2.resize` on a single plane."""
    across, down = box.width / size[0], box.height / size[1]
    matrix = np.array([[-across, 0, box.width] if flip else [across, 0, 0], [0, down, 0]])
    matrix[:, 2] += min(box.left, 0), min(box.top, 0)  # beyond the frame, its edge repeats
    fill = _sampler(matrix, cv2.INTER_LINEAR)
    inside = np.s_[max(box.top, 0) : box.top + box.height, max(box.left, 0) : box.left + box.width]
    return lambda plane, target: fill(plane[inside], target)


def _sampler(matrix: NDArray[np.float64], interpolation: int) -> Fill:
    in_pixels = matrix.copy()
    # OpenCV counts from the middle of the first pixel, and the matrix from its corner.
    in_pixels[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return lambda plane, target: cv2.warpAffine(
        plane, in_pixels, target.shape[::-1], target, flags, cv2.BORDER_REPLICATE
    )


def normalised_flow(packed: Packed) -> Tensor:
    """float32 (..., 2, H, W), in units of `FLOW_UNIT` pixels."""
    codes, pixels_per_code = packed
    return codes.float().sub_(flow_cache.ZERO).mul_(pixels_per_code[..., None, None] / FLOW_UNIT)


def normalised_rgb(packed: Packed) -> Tensor:
    """float32 (..., 3, H, W), with `MEAN` taken off and divided by `STD`.

    Augmented samples also bring each frame's shift in Lab, and whether it is visible.
    """
    luma, chroma, *augmented = packed

    blue, red = (chroma.float() - 128).split(1, dim=-3)
    blue_gain, red_gain = constant(_CHROMA_GAINS, luma.device)[..., None, None]
    tint = (blue * blue_gain).addcmul_(red, red_gain).sub_(16 * _LUMA_GAIN)
    # Each chroma sample covers two columns, copied here, and two rows, broadcast below.
    tint = torch.stack([tint, tint], dim=-1).flatten(-2).unsqueeze(-2)
    rows = luma.float().unflatten(-2, (-1, 2)).unsqueeze(-4)
    rgb = torch.add(tint, rows, alpha=_LUMA_GAIN).flatten(-3, -2).clamp_(0, 1)
    if augmented:
        rgb = shift_in_lab(rgb, augmented[0])
    mean, std = constant((MEAN, STD), luma.device)[..., None, None]
    rgb.sub_(mean).div_(std)
    return rgb.mul_(augmented[1][..., None, None, None]) if augmented else rgb


def as_images(sample: Tensor, mean: Sequence[float], std: Sequence[float]) -> list[Plane]:
    """A normalised sample (3, ..., H, W) as uint8 RGB images (H, W, 3)."""
    values = sample.reshape(3, -1, *sample.shape[-2:]).movedim(0, -1)
    rgb = values * torch.tensor(std) + torch.tensor(mean)
    return list((255 * rgb).round().clamp(0, 255).byte().contiguous().numpy())
