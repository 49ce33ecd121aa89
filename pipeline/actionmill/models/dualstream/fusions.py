"""DualStreamHybrid's ways to join an RGB vector (N, D) and motion vectors (N, cells, D)."""

import torch
from torch import Tensor, nn


class SideBySide(nn.Module):
    """For late fusion, which classifies each half apart."""

    def forward(self, rgb: Tensor, motion: Tensor) -> Tensor:
        return torch.cat([rgb, motion[:, 0]], dim=1)


class Concatenation(SideBySide):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(2 * width, width)

    def forward(self, rgb: Tensor, motion: Tensor) -> Tensor:
        return self.mix(super().forward(rgb, motion)).relu()


class Gated(SideBySide):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * width, width)

    def forward(self, rgb: Tensor, motion: Tensor) -> Tensor:
        gate = self.gate(super().forward(rgb, motion)).sigmoid()
        return gate * rgb + (1 - gate) * motion[:, 0]


class Weighted(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(2))

    def forward(self, rgb: Tensor, motion: Tensor) -> Tensor:
        for_rgb, for_motion = self.logits.softmax(0)
        return for_rgb * rgb + for_motion * motion[:, 0]


class CrossAttention(nn.Module):
    """The RGB vector queries the motion. With one cell the attention weight is always 1."""

    def __init__(self, width: int, cells: int, heads: int = 4) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.norm = nn.LayerNorm(width)
        self.positions = nn.Parameter(0.02 * torch.randn(cells, width)) if cells > 1 else None

    def forward(self, rgb: Tensor, motion: Tensor) -> Tensor:
        if self.positions is not None:
            motion = motion + self.positions
        attended, _ = self.attention(rgb[:, None], motion, motion, need_weights=False)
        return self.norm(rgb + attended[:, 0])
