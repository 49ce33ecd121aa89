"""X-CLIP's frame encoder (Ni et al. 2022).

It is CLIP's ViT-B/32, tuned on Kinetics-400, in which a clip's frames exchange messages in every
layer. The modules bear the names that they have in Microsoft's checkpoint.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH, _HEADS, _LAYERS, _PATCH = 768, 12, 12, 32


class QuickGELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(_WIDTH, _WIDTH) for _ in range(4)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            project(tokens).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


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

    def forward(self, tokens: Tensor) -> Tensor:
        messages = self.message_fc(tokens[:, 0]).reshape(-1, self.frames, _WIDTH)
        messages = messages + self.message_attn(self.message_ln(messages))
        joined = torch.cat([tokens, messages.reshape(-1, 1, _WIDTH)], dim=1)
        tokens = tokens + self.self_attn(self.layer_norm1(joined))[:, :-1]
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
