"""Optical flow in colour: hue shows the direction, and saturation the speed."""

import cv2
import numpy as np

from actionmill.video.flow.methods import Flow, Pixels


def colour_coded(field: Flow, full_colour: float) -> Pixels:
    """RGB: white where nothing moves, red to the right and cyan to the left."""
    length, degrees = cv2.cartToPolar(field[..., 0], field[..., 1], angleInDegrees=True)
    saturation = np.sqrt(np.minimum(length / full_colour, 1))
    rgb = cv2.cvtColor(cv2.merge([degrees, saturation, np.ones_like(length)]), cv2.COLOR_HSV2RGB)
    return np.asarray(cv2.convertScaleAbs(rgb, alpha=255), np.uint8)
