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
