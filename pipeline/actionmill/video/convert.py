"""Brings decoded frames to one geometry and colour space."""

import av
import numpy as np
from av.filter import Graph
from numpy.typing import NDArray

from actionmill.config.settings import FrameSettings
from actionmill.video import hdr
from actionmill.video.sizes import even

MAX_ASPECT = 4  # the long side is capped at this many short sides
BT709 = 1
_BT601_OR_UNSPECIFIED = (2, 5, 6)
_FULL_RANGE = 2
_BT2020_PRIMARIES = 9


class Converter:
    """Makes frames upright, SDR and square in their pixels. The first fixes the size for all.

    Without caps the result is RGB at full size; with them, limited-range BT.601 YUV 4:2:0.
    With `keep_bt709`, such frames keep their matrix, which is slow to change at full size.
    """

    def __init__(
        self, pixel_aspect: float, caps: FrameSettings | None, *, keep_bt709: bool = False
    ) -> None:
        self._pixel_aspect, self._caps = pixel_aspect, caps
        self._may_keep_bt709, self._keeps_bt709 = keep_bt709, False
        self._source: tuple[object, ...] | None = None
        self._graph: Graph | None = None

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        colour = frame.colorspace, frame.color_range, frame.color_trc
        source = (frame.width, frame.height, frame.format.name, *colour)
        if source != self._source:
            if self._source is None:
                self._size, self._turns = self._unturned_size(frame), _turns(frame)
                is_bt709 = frame.colorspace == BT709 and not _is_hdr(frame)
                self._keeps_bt709 = self._may_keep_bt709 and is_bt709
            self._source = source
            self._graph = None if self._is_ready(frame) else self._graph_for(frame)
        if self._graph is None:
            return frame
        self._graph.vpush(frame)
        if not _is_hdr(frame):
            return self._graph.vpull()
        # After scaling, on a small share of the pixels.
        deep, wide = self._graph.vpull().to_ndarray(), frame.color_primaries == _BT2020_PRIMARIES
        rgb = hdr.tone_mapped(deep, frame.color_trc, wide_gamut=wide)  # type: ignore[arg-type]
        mapped = av.VideoFrame.from_ndarray(rgb, "rgb24")
        return (
            mapped.reformat(format="yuv420p", dst_colorspace="ITU601", dst_color_range="MPEG")
            if self._caps
            else mapped
        )

    def _unturned_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = max(1, round(frame.width * self._pixel_aspect)), frame.height
        if self._caps is None:
            return width, height
        cap = self._caps.short_side
        scale = min(1, cap / min(width, height), MAX_ASPECT * cap / max(width, height))
        return even(width * scale), even(height * scale)

    def _is_ready(self, frame: av.VideoFrame) -> bool:
        return (
            self._caps is not None
            and not self._turns
            and not _is_hdr(frame)
            and (frame.width, frame.height) == self._size
            and frame.format.name == "yuv420p"
            and frame.colorspace in ((BT709,) if self._keeps_bt709 else _BT601_OR_UNSPECIFIED)
            and frame.color_range != _FULL_RANGE
        )

    def _graph_for(self, frame: av.VideoFrame) -> Graph:
        scale, pixels = "{}:{}".format(*self._size), "rgb24"
        if _is_hdr(frame):
            scale, pixels = f"{scale}:flags=area", "rgb48le"
        elif self._caps:
            matrix = "bt709" if self._keeps_bt709 else "bt601"
            scale, pixels = f"{scale}:flags=area:out_color_matrix={matrix}:out_range=tv", "yuv420p"
        graph = Graph()
        graph.threads = 1 if self._caps else 0
        source = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/25"
            f":colorspace={frame.colorspace}:range={frame.color_range}"
        )
        filters = [
            ("buffer", source),
            # The scaler refuses primaries and transfer curves that it does not know.
            ("setparams", "color_primaries=unknown:color_trc=unknown"),
            ("scale", scale),
            ("format", pixels),
            *self._turns,
            ("buffersink", None),
        ]
        graph.link_nodes(*(graph.add(name, arguments) for name, arguments in filters)).configure()
        return graph


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (hdr.PQ, hdr.HLG)


def _turns(frame: av.VideoFrame) -> list[tuple[str, str | None]]:
    """The filters that apply a frame's display matrix, which may mirror as well as rotate."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[
        :2, :2
    ]
    swapped = abs(x_to_y) > abs(x_to_x)
    to_x, to_y = (y_to_x, x_to_y) if swapped else (x_to_x, y_to_y)
    steps = [("transpose", "cclock_flip", swapped), ("hflip", None, to_x < 0)]
    steps.append(("vflip", None, to_y < 0))
    return [(name, arguments) for name, arguments, needed in steps if needed]


def plane_arrays(image: av.VideoFrame) -> list[NDArray[np.uint8]]:
    """A frame's planes as (H, W) arrays over the same memory."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, plane, 0, (plane.line_size, 1))  # type: ignore[arg-type]
        for plane in image.planes
    ]
