"""Generates the demo dataset: moving figures whose class no single frame gives away.

Shape, colour, size, angle and place are sampled in the same way for all classes, and figures that
leave the frame come back at the opposite edge, so only their motion differs.
"""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

VIDEOS_PER_CLASS = 50
# Direction of travel and turning. Mirroring, which training does, keeps each class what it is.
MOTIONS = {"fall": (0, 1, 0), "glide": (1, 0, 0), "rise": (0, -1, 0), "spin": (0, 0, 1)}

_FORMATS = [(".mp4", "libx264"), (".avi", "mpeg4"), (".mkv", "libx264")]
_ENCODER_OPTIONS = {
    # x264's AVX-512 code for macroblock-tree rate control gives other bytes on each run.
    "libx264": {"threads": "1", "preset": "veryfast", "x264-params": "cpu-independent=1"},
    "mpeg4": {"threads": "1"},
}
_SIZES = [(128, 96), (160, 96), (96, 96)]
_RATES = [15, 24, 25, 30]
_FIGURES = 6


def generate(folder: Path) -> None:
    for class_number, motion in enumerate(MOTIONS):
        (folder / motion).mkdir(parents=True)
        for number in range(VIDEOS_PER_CLASS):
            rng = np.random.default_rng([class_number, number])
            suffix, codec = _FORMATS[number % len(_FORMATS)]
            size, fps = _SIZES[rng.integers(len(_SIZES))], _RATES[rng.integers(len(_RATES))]
            with av.open(
                folder / motion / f"{motion}_{number:02}{suffix}",
                "w",
                options={"fflags": "bitexact"},
            ) as container:
                stream = container.add_stream(codec, fps, dict(_ENCODER_OPTIONS[codec]))
                assert isinstance(stream, av.VideoStream)
                encoder = stream.codec_context
                encoder.width, encoder.height, encoder.bit_rate = *size, 400_000
                for image in _scene(motion, size, fps, rng):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
                container.mux(stream.encode())


def _scene(
    motion: str, size: tuple[int, int], fps: int, rng: np.random.Generator
) -> Iterator[NDArray[np.uint8]]:
    backdrop = cv2.resize(rng.integers(0, 110, (4, 5, 3), np.uint8), size)
    radii = rng.uniform(11, 17, _FIGURES)
    corners = rng.integers(3, 5, _FIGURES)
    colours = rng.integers(120, 256, (_FIGURES, 3)).tolist()
    margin = radii[:, None]
    field = np.array(size) + 2 * margin
    places = rng.uniform(0, field)
    angles = rng.uniform(0, 2 * np.pi, _FIGURES)
    handedness = rng.choice([-1, 1])
    velocity = np.array(MOTIONS[motion]) * (handedness, 1, handedness)
    travel, turn = velocity[:2] * rng.uniform(25, 45), velocity[2] * rng.uniform(2, 4)
    for seconds in np.arange(0, rng.uniform(1.5, 2.5), 1 / fps):
        image = backdrop.astype(np.uint8)
        centres = (places + travel * seconds) % field - margin
        for figure, centre in enumerate(centres):
            around = angles[figure] + turn * seconds
            around += 2 * np.pi * np.arange(corners[figure]) / corners[figure]
            outline = centre + radii[figure] * np.stack([np.cos(around), np.sin(around)], axis=1)
            sixteenths = np.rint(outline * 16).astype(np.int32)
            cv2.fillConvexPoly(image, sixteenths, colours[figure], cv2.LINE_AA, shift=4)
        yield image
