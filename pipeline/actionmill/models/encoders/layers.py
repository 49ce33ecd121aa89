"""Inference-only transformer parts, written for speed on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SCORES_IN_CACHE = 400_000  # attention scores that stay in a core's 1 MB L2 cache


class FrozenLinear(nn.Module):
    """A linear layer with given weights (out, in) and bias (out,): (N, in) to (N, out)."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = nn.Buffer(weight.to(dtype)), nn.Buffer(bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class QuickGELU(nn.Module):
    SLOPE = 1.702

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.SLOPE * x)


class Projection(nn.Module):
    """A linear layer with the steps around it, all of which `Int8Projection` fuses."""

    def __init__(
        self, linear: nn.Module, norm: nn.Module | None = None, activation: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.steps = nn.Sequential(*filter(None, (norm, linear, activation)))

    def forward(
        self, tokens: Tensor, *, shortcut: Tensor | None = None, rotation: Tensor | None = None
    ) -> Tensor:
        """`shortcut` is added to the result.

        `rotation` (2, N, head width) holds cosines and signed sines. They turn the halves of each
        head in the result's first two thirds, which are queries and keys.
        """
        result = self.steps(tokens)
        if rotation is not None:
            cos, sin = rotation.to(result)[:, :, None]
            heads = result.unflatten(1, (-1, cos.shape[-1]))
            turning, values = heads.split(2 * heads.shape[1] // 3, 1)
            turned = (turning * cos).addcmul_(turning.roll(cos.shape[-1] // 2, -1), sin)
            result = torch.cat([turned, values], 1).flatten(1)
        return result if shortcut is None else shortcut + result


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attention on (heads, N, D) whose queries are already scaled. Returns (N, heads × D)."""
    if query.is_cpu and query.dtype == torch.bfloat16 and not torch.cpu._is_amx_tile_supported():
        # For a few hundred tokens, torch's fused bf16 kernel is the faster one only with AMX.
        heads = max(1, _SCORES_IN_CACHE // (query.shape[1] * key.shape[1]))
        parts = zip(*(each.contiguous().split(heads) for each in (query, key, value)), strict=True)
        attended = torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in parts])
    else:
        query, key, value = query[None], key[None], value[None]
        attended = functional.scaled_dot_product_attention(query, key, value, scale=1.0)[0]
    return attended.transpose(0, 1).flatten(1)
