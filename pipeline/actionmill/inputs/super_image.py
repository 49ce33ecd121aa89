"""The input `super_image`: stills laid out row by row in a square grid, then zeros."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from actionmill.inputs.stills import StillsInput

if TYPE_CHECKING:
    from torch import Tensor


class SuperImageInput(StillsInput):
    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self._rows * self.size, self._rows * self.size

    @property
    def _rows(self) -> int:
        return math.ceil(math.sqrt(self.frames))

    def heat_by_frame(self, heat: Tensor, sample: Tensor) -> Tensor:
        from torch.nn import functional

        rows, side = self._rows, 16
        grid = functional.interpolate(heat[None], (rows * side,) * 2, mode="bilinear")[0, 0]
        return grid.view(rows, side, rows, side).transpose(1, 2).flatten(0, 1)[: self.frames]

    def assemble(self, values: Tensor) -> Tensor:
        from torch.nn import functional

        (count, tiles, channels, height, width), rows = values.shape, self._rows
        padded = functional.pad(values, (0, 0, 0, 0, 0, 0, 0, rows**2 - tiles))
        grid = padded.unflatten(1, (rows, rows)).permute(0, 3, 1, 4, 2, 5)
        return grid.reshape(count, channels, rows * height, rows * width)
