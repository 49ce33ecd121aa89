"""Lays a map of where and when a model looked over the clip's own frames."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from actionmill.inputs.crops import Box
from actionmill.report.media import FPS, Panel, panel, shown_frames
from actionmill.video.packets import Video
from actionmill.video.sampling import Times

_OPACITY = 0.75
_COLOURS = np.array([[255, 235, 60], [255, 30, 30]])  # from weak to strong, as in the page's key
_DIMMED = 0.45


class HeatMap(NamedTuple):
    heat: NDArray[np.float32]  # (steps, rows, columns), from 0 to 1
    moments: Times  # of the frames that the model saw; the steps share them evenly
    box: Box  # the part of the frame that it saw


def heat_panel(title: str, video: Video, found: HeatMap) -> Panel:
    """It has the frames of `clip_panel`. What the model did not see is dimmed."""
    times, images = shown_frames(video)
    reach = max(np.diff(found.moments).max(initial=0), 1 / FPS) if len(found.moments) > 1 else 0.25
    height, width = images[0].shape[:2]
    left, top, across, down = np.rint(
        np.multiply(found.box, [width / video.width, height / video.height] * 2)
    ).astype(int)
    inside, overlaid = np.s_[top : top + down, left : left + across], []
    for seconds, image in zip(times, images, strict=True):
        shown, nearest = _DIMMED * image, int(np.abs(found.moments - seconds).argmin())
        if abs(found.moments[nearest] - seconds) <= reach:
            seen = image[inside]
            step = found.heat[nearest * len(found.heat) // len(found.moments)]
            level = cv2.resize(step, seen.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)[
                ..., None
            ]
            colour = _COLOURS[0] + level * (_COLOURS[1] - _COLOURS[0])
            shown[inside] = seen + _OPACITY * level * (colour - seen)
        overlaid.append(shown.astype(np.uint8))
    strongest = np.array_split(found.moments, min(len(found.heat), len(found.moments)))
    peak = int(found.heat.sum((1, 2)).argmax()) * len(strongest) // len(found.heat)
    note = f"most at {strongest[peak].mean():.1f} s" if found.heat.any() else "no region stands out"
    return panel(title, note, overlaid, FPS)
