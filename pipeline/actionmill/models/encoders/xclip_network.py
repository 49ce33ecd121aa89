"""X-CLIP's frame encoder (Ni et al. 2022).

It is CLIP's ViT-B/32, tuned on Kinetics-400, in which a clip's frames exchange messages in every
layer. The modules bear the names that they have in Microsoft's checkpoint.
"""

from collections import OrderedDict
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models.encoders.layers import QuickGELU

_WIDTH, _HEADS, _LAYERS, _PATCH = 768, 12, 12, 32


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(_WIDTH, _WIDTH) for _ in range(4)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return self.out_proj(_attend(self.q_proj(tokens), self.k_proj(tokens), self.v_proj(tokens)))


def _attend(*projected: Tensor) -> Tensor:
    """From queries, keys and values, each (sequences, tokens, width)."""
    query, key, value = (each.unflatten(2, (_HEADS, -1)).transpose(1, 2) for each in projected)
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class Int8Attention(nn.Module):
    """With the layer norm before it, and one product for queries, keys and values."""

    def __init__(self, plain: Attention, norm: nn.LayerNorm) -> None:
        from actionmill.models.encoders.int8 import Int8Projection  # numba is slow to import

        super().__init__()
        parts = plain.q_proj, plain.k_proj, plain.v_proj
        weight, bias = torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts])
        self.qkv = Int8Projection(weight, bias, norm)
        self.out_proj = Int8Projection(plain.out_proj.weight, plain.out_proj.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.out_proj(_attend(*self.qkv(tokens).chunk(3, -1)))


class CrossFrameLayer(nn.Module):
    """A transformer layer on each frame, with one more token: what the other frames show."""

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames
        self.message_fc = nn.Linear(_WIDTH, _WIDTH)
        self.message_attn, self.self_attn = Attention(), Attention()
        self.message_ln, self.layer_norm1, self.layer_norm2 = (
            nn.LayerNorm(_WIDTH) for _ in range(3)
        )
        self.mlp = nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(_WIDTH, 4 * _WIDTH),
                activation=QuickGELU(),
                fc2=nn.Linear(4 * _WIDTH, _WIDTH),
            )
        )

    def use_int8(self) -> None:
        """For inference on the CPU. Each layer norm joins the product that follows it."""
        from actionmill.models.encoders.int8 import Int8Projection

        first, activation, second = cast(tuple[nn.Linear, nn.Module, nn.Linear], self.mlp)
        fused = {
            "message_fc": Int8Projection(self.message_fc.weight, self.message_fc.bias),
            "message_attn": Int8Attention(self.message_attn, self.message_ln),
            "self_attn": Int8Attention(self.self_attn, self.layer_norm1),
            "mlp": nn.Sequential(
                Int8Projection(first.weight, first.bias, self.layer_norm2, activation),
                Int8Projection(second.weight, second.bias),
            ),
        }
        for name, _ in list(self.named_children()):
            self.register_module(name, fused.get(name, nn.Identity()))

    def forward(self, tokens: Tensor, *, class_token_only: bool = False) -> Tensor:
        messages = self.message_fc(tokens[:, 0]).reshape(-1, self.frames, _WIDTH)
        messages = messages + self.message_attn(self.message_ln(messages))
        joined = torch.cat([tokens, messages.reshape(-1, 1, _WIDTH)], dim=1)
        tokens = tokens + self.self_attn(self.layer_norm1(joined))[:, :-1]
        tokens = tokens[:, :1] if class_token_only else tokens
        return tokens + self.mlp(self.layer_norm2(tokens))


class Embeddings(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.grid = [size // _PATCH] * 2
        self.class_embedding = nn.Parameter(torch.zeros(_WIDTH))
        self.patch_embedding = nn.Conv2d(channels, _WIDTH, _PATCH, _PATCH, bias=False)
        # From zeros: on the meta device, drawing random numbers imports for two seconds.
        positions = torch.zeros(1 + (size // _PATCH) ** 2, _WIDTH)
        self.position_embedding = nn.Embedding.from_pretrained(positions, freeze=False)

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embedding(images).flatten(2).transpose(1, 2)
        summary = self.class_embedding.expand(patches.shape[0], 1, -1)
        return torch.cat([summary, patches], dim=1) + self.position_embedding.weight


class XClip(nn.Module):
    """(clips × frames, channels, H, W), clip after clip, to (clips × frames, width)."""

    num_features = head_hidden_size = _WIDTH
    num_prefix_tokens = 1  # the class token; Grad-CAM lays the others out as a grid

    def __init__(self, *, in_chans: int, img_size: int, num_classes: int, frames: int) -> None:
        super().__init__()
        self.num_classes = num_classes  # timm asks for it; there is no classifier
        self.embeddings = Embeddings(in_chans, img_size)
        self.pre_layernorm, self.post_layernorm = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.layers = nn.Sequential(*(CrossFrameLayer(frames) for _ in range(_LAYERS)))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.layers(self.pre_layernorm(self.embeddings(images)))
        return self.post_layernorm(tokens[:, 0])
