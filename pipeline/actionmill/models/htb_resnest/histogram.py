"""The histogram transformer block in 3D: attention among bins of sorted values, then a gate."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models.htb_resnest.factorised import Conv, Kernels, pointwise
from actionmill.models.htb_resnest.layouts import channels_first, channels_last
from actionmill.models.htb_resnest.sorting import arrange, ascending_order, frame_order, restore

_EXPANSION = 2.667


def _normalised(x: Tensor) -> Tensor:
    """Layer norm over the channels, without scale or shift."""
    return functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)


def _joined(first: Tensor, second: Tensor) -> Tensor:
    """Along the channels, which are last in memory."""
    halves = [each.movedim(1, -1) for each in (channels_last(first), second)]
    return torch.cat(halves, -1).movedim(-1, 1)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, scale: Tensor, *, strided: bool
) -> Tensor:
    """Attention among the bins of (N, C, ranks), with as many bins as heads.

    A bin holds neighbouring ranks or, if `strided`, every so-manyth one.
    """
    heads = scale.shape[0]

    def binned(x: Tensor) -> Tensor:
        bins = x.unflatten(2, (-1, heads)).mT if strided else x.unflatten(2, (heads, -1))
        return bins.reshape(x.shape[0], heads, x.shape[1], -1)

    queries, keys = binned(queries), binned(keys)
    # Dividing the small product by the rows' lengths spares normalising the rows themselves.
    query_norms, key_norms = (
        torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(1e-12) for x in (queries, keys)
    )
    if queries.dtype == torch.float16:  # but in fp16 the product of such long rows overflows
        logits = ((queries / query_norms) @ (keys / key_norms).mT) * scale[:, None, None]
    else:
        logits = (queries @ keys.mT) * (scale[:, None, None] / query_norms / key_norms.mT)
    weights = functional.pad(logits, (0, 1)).softmax(-1)[..., :-1]  # a row may attend to nothing
    bins = (weights @ binned(values)).reshape(*values.shape[:2], heads, -1)
    return (bins.mT if strided else bins).flatten(2)


class HistogramAttention(nn.Module):
    """Dynamic-range histogram self-attention, with its layer norm and shortcut."""

    def __init__(self, channels: int, heads: int, kernels: Kernels) -> None:
        super().__init__()
        # q₁, k₁, q₂, k₂ and v. One wide convolution would be the same, and cost copies to split.
        self.branches = nn.ModuleList(
            nn.Sequential(pointwise(channels, channels), *kernels.depthwise(channels))
            for _ in range(5)
        )
        self.scale = nn.Parameter(torch.ones(heads))
        self.projection = pointwise(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        *to_queries_and_keys, to_values = self.branches
        # What is sorted stays in full precision: in bf16 most values would tie.
        with torch.autocast(x.device.type, enabled=False):
            first, second = _normalised(x.to(self.scale.dtype)).chunk(2, 1)
            first = channels_first(first)
            in_frame = frame_order(first)
            first = arrange(first.flatten(3), in_frame).view_as(first)
            mixed = _joined(first, second)
            values = channels_first(to_values(mixed))
            ranks = ascending_order(values.flatten(2))

        def ranked(tensor: Tensor) -> Tensor:
            ordered = arrange(channels_first(tensor).flatten(2), ranks)
            padding = -ordered.shape[2] % len(self.scale)
            return functional.pad(ordered, (0, padding)) if padding else ordered

        mixed = mixed.to(x.dtype)
        q1, k1, q2, k2 = (ranked(branch(mixed)) for branch in to_queries_and_keys)
        values = ranked(values.to(q1.dtype))
        by_range = attend(q1, k1, values, self.scale, strided=False)
        by_frequency = attend(q2, k2, values, self.scale, strided=True)
        product = restore((by_range * by_frequency)[..., : ranks.shape[2]], ranks)
        first, second = self.projection(channels_last(product.view(x.shape))).chunk(2, 1)
        first = restore(channels_first(first).flatten(3), in_frame).view(first.shape)
        return x + _joined(first, second)


class GatedFeedForward(nn.Module):
    """Two scales at twice the resolution, one gating the other; with layer norm and shortcut."""

    def __init__(self, channels: int, kernels: Kernels) -> None:
        super().__init__()
        hidden = int(_EXPANSION * channels) // 4 * 4
        self.content, self.gate = (
            nn.Sequential(pointwise(channels, hidden), *kernels.depthwise(hidden // 4, side))
            for side in (5, 3)
        )
        self.projection = pointwise(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        # A pixel shuffle makes a cell of 2 × 2 pixels of each four channels. With the channels
        # in this order instead, by their pixel, it moves whole runs of them.
        order = torch.arange(self.projection.in_channels, device=x.device).view(-1, 4).T.flatten()
        normalised = _normalised(x)
        (to_content, spatial, *temporal), (to_gate, *gating) = self.content, self.gate
        content, gate = (
            each.convolve(normalised, each.weight[order])
            for each in (cast(Conv, to_content), cast(Conv, to_gate))
        )
        content = _to_cells(spatial(_to_pixels(content)))
        for convolution in temporal:
            content = convolution(content)
        # A dilation of 2 after the shuffle meets one of a cell's four pixels only, so the gate is
        # a plain convolution without the shuffle, its kernel shared by four channels.
        for convolution in gating:
            gate = convolution(gate)
        gated = content * functional.mish(gate)
        return x + self.projection.convolve(gated, self.projection.weight[:, order])


def _to_pixels(cells: Tensor) -> Tensor:
    """(N, 2 × 2 × C, T, H, W) to (N, C, T, 2 H, 2 W)."""
    count, _, steps, height, width = cells.shape
    rows = cells.movedim(1, -1).unflatten(-1, (2, -1)).transpose(3, 4)
    return rows.reshape(count, steps, 2 * height, 2 * width, -1).movedim(-1, 1)


def _to_cells(pixels: Tensor) -> Tensor:
    count, channels, steps, height, width = pixels.shape
    rows = pixels.movedim(1, -1).reshape(count, steps, height // 2, 2, width // 2, 2 * channels)
    return rows.transpose(3, 4).flatten(4).movedim(-1, 1)
