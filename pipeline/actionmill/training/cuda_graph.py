"""Replays a training step as one CUDA graph, since Python starts small kernels too slowly."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from actionmill.inputs.loading import Batch


_WARM_UP_STEPS = 2  # these compile, and let cuDNN choose its kernels, which cannot be recorded

Figures = dict[str, Tensor]


class GraphedStep:
    """Calls `compute_gradients` on a batch that is on the GPU, or replays what that did.

    A replay writes to the same `.grad` tensors each time, so nothing else may replace them.
    """

    def __init__(self, compute_gradients: Callable[[Batch], Figures]) -> None:
        self._compute_gradients = compute_gradients
        self._graph, self._calls = torch.cuda.CUDAGraph(), 0

    def __call__(self, batch: Batch) -> Figures:
        self._calls += 1
        if self._calls <= _WARM_UP_STEPS:
            return self._compute_gradients(batch)
        if self._calls == _WARM_UP_STEPS + 1:
            self._batch = batch
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._figures = self._compute_gradients(batch)
        for recorded, new in zip(_tensors(self._batch), _tensors(batch), strict=True):
            recorded.copy_(new)
        self._graph.replay()
        return {name: value.clone() for name, value in self._figures.items()}


def _tensors(batch: Batch) -> list[Tensor]:
    packed, labels = batch
    return [labels, *(part for parts in packed.values() for part in parts)]
