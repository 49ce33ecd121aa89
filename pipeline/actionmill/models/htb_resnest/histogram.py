"""The histogram transformer block in 3D: attention among bins of sorted values, then a gate."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models.htb_resnest.factorised import Kernels, as_clips, as_frames, pointwise
from actionmill.models.htb_resnest.sorting import arrange, ascending_order, frame_order, restore

_EXPANSION = 2.667


def _normalised(x: Tensor) -> Tensor:
    """Layer norm over the channels, without scale or shift."""
    return functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)


def _channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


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
            first = first.contiguous()
            in_frame = frame_order(first)
            first = arrange(first.flatten(3), in_frame).view_as(first)
            mixed = torch.cat([_channels_last(first), second], 1)
            values = to_values(mixed).flatten(2).contiguous()
            ranks = ascending_order(values)

        def ranked(tensor: Tensor) -> Tensor:
            ordered = arrange(tensor.flatten(2).contiguous(), ranks)
            padding = -ordered.shape[2] % len(self.scale)
            return functional.pad(ordered, (0, padding)) if padding else ordered

        mixed = mixed.to(x.dtype)
        q1, k1, q2, k2 = (ranked(branch(mixed)) for branch in to_queries_and_keys)
        values = ranked(values.to(q1.dtype))
        by_range = attend(q1, k1, values, self.scale, strided=False)
        by_frequency = attend(q2, k2, values, self.scale, strided=True)
        product = restore((by_range * by_frequency)[..., : ranks.shape[2]], ranks)
        first, second = self.projection(_channels_last(product.view(x.shape))).chunk(2, 1)
        first = restore(first.contiguous().flatten(3), in_frame).view(first.shape)
        return x + torch.cat([_channels_last(first), second], 1)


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
        normalised, count = _normalised(x), x.shape[0]
        expand, spatial, *temporal = self.content
        enlarged = as_clips(functional.pixel_shuffle(as_frames(expand(normalised)), 2), count)
        content = as_clips(functional.pixel_unshuffle(as_frames(spatial(enlarged)), 2), count)
        for convolution in temporal:
            content = convolution(content)
        # A dilation of 2 after the shuffle meets one of a cell's four pixels only, so the gate is
        # a plain convolution without the shuffle, its kernel shared by four channels.
        return x + self.projection(content * functional.mish(self.gate(normalised)))
