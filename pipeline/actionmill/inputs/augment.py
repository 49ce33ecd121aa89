"""HTB-ResNeSt's augmentation of a clip: in space, in time, and in both. One draw serves a clip."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from actionmill.inputs.clip import Augmentation
from actionmill.inputs.crops import Box
from actionmill.runtime.devices import constant
from actionmill.video import sampling

_ROTATION_STEP = 2
# From linear sRGB to XYZ, with each row divided by the white point.
_TO_XYZ = np.array(
    [
        [0.433953, 0.376219, 0.189828],
        [0.212671, 0.715160, 0.072169],
        [0.017758, 0.109477, 0.872765],
    ]
)
_LAB_TO_ROOTS = np.array([[1 / 116, 1 / 500, 0], [1 / 116, 0, 0], [1 / 116, 0, -1 / 200]])
_KNEE = 6 / 29


class Draw(NamedTuple):
    warp: NDArray[np.float64]  # (2, 3): from a place in the sample to one in the frame
    moments: sampling.Times  # from the clip's start, in its usual steps
    lab_shift: NDArray[np.float64]
    visible: NDArray[np.bool_]


def draw(
    settings: Augmentation, box: Box, size: int, frames: int, flip: bool, rng: np.random.Generator
) -> Draw:
    steps = np.full(frames, rng.uniform(1 - settings.speed, 1 + settings.speed))
    if rng.random() < settings.joint_chance:
        angle, reach = rng.uniform(-1, 1) * settings.joint_rotation, settings.joint_shift
        steps += rng.poisson(settings.skips, frames) / 2  # a step is two of the source's frames
    else:
        angle = _ROTATION_STEP * round(rng.uniform(-1, 1) * settings.rotation / _ROTATION_STEP)
        reach = settings.shift
    zoom = rng.uniform(1 - settings.scale, 1 + settings.scale)
    sides = np.array([box.width, box.height])
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1 / zoom)[:, :2] * sides / size
    turn[:, 0] *= -1 if flip else 1
    centre = (box.left, box.top) + sides * (0.5 + rng.uniform(-reach, reach, 2))
    visible, dropped = np.ones(frames, bool), round(frames * settings.drop_share)
    if rng.random() < settings.drop_chance:
        first = rng.integers(frames - dropped + 1)
        visible[first : first + dropped] = False
    return Draw(
        np.column_stack([turn, centre - turn @ (size / 2, size / 2)]),
        steps.cumsum() - steps[0],
        rng.uniform(-1, 1, 3) * (settings.lightness, settings.chroma, settings.chroma),
        visible,
    )


def shift_in_lab(rgb: Tensor, shift: Tensor) -> Tensor:
    """Adds (..., 3) to the L, a and b of sRGB frames (..., 3, H, W) that run from 0 to 1."""

    def mixed(matrix: NDArray[np.float64], channels: Tensor) -> Tensor:
        on_device = constant(tuple(map(tuple, matrix)), rgb.device).to(channels.dtype)
        return (on_device @ channels.flatten(-2)).view(channels.shape)

    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = mixed(_TO_XYZ, linear)
    roots = torch.where(xyz > _KNEE**3, xyz ** (1 / 3), xyz / (3 * _KNEE**2) + 4 / 29)
    roots += mixed(_LAB_TO_ROOTS, shift[..., None, None])  # L, a and b are linear in the roots
    xyz = torch.where(roots > _KNEE, roots**3, 3 * _KNEE**2 * (roots - 4 / 29))
    linear = mixed(np.linalg.inv(_TO_XYZ), xyz).clamp_(0, 1)
    return torch.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
