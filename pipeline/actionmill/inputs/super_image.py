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

    def _assemble(self, values: Tensor) -> Tensor:
        from torch.nn import functional

        (count, tiles, channels, height, width), rows = values.shape, self._rows
        padded = functional.pad(values, (0, 0, 0, 0, 0, 0, 0, rows**2 - tiles))
        grid = padded.unflatten(1, (rows, rows)).permute(0, 3, 1, 4, 2, 5)
        return grid.reshape(count, channels, rows * height, rows * width)

    def _describe_assembly(self) -> list[str]:
        return ["Lay the frames out row by row in a square grid, and fill the rest with zeros."]
