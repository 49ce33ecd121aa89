"""V-JEPA 2's encoder and attention pooler (Assran et al. 2025), for inference.

It reads the checkpoints of `transformers`, whose own forward pass places tokens correctly only in
square frames of the configured size. Here a frame may have any number of rows and columns.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from actionmill.models.encoders.int8 import Int8Projection
from actionmill.models.encoders.layers import FrozenLinear, Projection, attend

Affine = tuple[Tensor, Tensor]  # a weight and its bias


@dataclass(frozen=True)
class Checkpoint:
    """Reads layers one at a time, so that the fp32 weights are never all in memory."""

    config: Mapping[str, Any]
    read_tensor: Callable[[str], Tensor]
    dtype: torch.dtype
    int8: bool

    def read(self, name: str) -> Affine:
        return self.read_tensor(f"{name}.weight").float(), self.read_tensor(f"{name}.bias").float()

    def projection(
        self, affine: Affine, norm: str | None = None, activation: nn.Module | None = None
    ) -> nn.Module:
        if self.int8:
            return Int8Projection(*affine, self.in_fp32().norm(norm) if norm else None, activation)
        linear = FrozenLinear(*affine, self.dtype)
        return Projection(linear, self.norm(norm) if norm else None, activation)

    def norm(self, name: str) -> nn.LayerNorm:
        gain, shift = self.read(name)
        norm = nn.LayerNorm(len(gain), self.config["layer_norm_eps"], dtype=self.dtype)
        norm.load_state_dict({"weight": gain, "bias": shift})
        return norm

    def in_fp32(self) -> "Checkpoint":
        return replace(self, dtype=torch.float32, int8=False)


class Mlp(nn.Module):
    """With its layer norm and shortcut."""

    def __init__(self, checkpoint: Checkpoint, layer: str, norm: str) -> None:
        super().__init__()
        first, second = (checkpoint.read(f"{layer}.mlp.{name}") for name in ("fc1", "fc2"))
        self.expand = checkpoint.projection(first, f"{layer}.{norm}", nn.GELU())
        # In the first layer a few hidden units dwarf the rest, and int8 would be 10% off.
        if layer.endswith(".layer.0"):
            checkpoint = replace(checkpoint, int8=False)
        self.reduce = checkpoint.projection(second)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.reduce(self.expand(tokens), shortcut=tokens)


class Block(nn.Module):
    """A transformer layer of the encoder, or of the pooler, on tokens (N, width)."""

    def __init__(self, checkpoint: Checkpoint, layer: str, *, in_pooler: bool = False) -> None:
        super().__init__()
        self.heads = checkpoint.config["num_attention_heads"]
        if in_pooler:
            names = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
        else:
            names = [f"attention.{part}" for part in ("query", "key", "value", "proj")]
        norm = "layer_norm" if in_pooler else "norm"
        query, key, value, output = (checkpoint.read(f"{layer}.{name}") for name in names)
        width = len(query[1])
        # Each head's even channels go first, so that rotating pairs means swapping two halves.
        order = torch.arange(width).view(self.heads, -1, 2).mT.flatten()
        weight, bias = (
            torch.cat([q[order] * (width / self.heads) ** -0.5, k[order], v])
            for q, k, v in zip(query, key, value, strict=True)
        )
        self.qkv = checkpoint.projection((weight, bias), f"{layer}.{norm}1")
        self.output = checkpoint.projection(output)
        self.mlp = Mlp(checkpoint, layer, f"{norm}2")

    def forward(self, tokens: Tensor, rotation: Tensor | None = None) -> Tensor:
        qkv = self.qkv(tokens, rotation=rotation).unflatten(1, (3, self.heads, -1))
        return self.mlp(self.output(attend(*qkv.permute(1, 2, 0, 3)), shortcut=tokens))


class Pooler(nn.Module):
    """The trained attention pooler: normalised tokens (N, width) to one vector (width,)."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.blocks = nn.Sequential()
        for index in range(checkpoint.config["num_pooler_layers"]):
            name = f"pooler.self_attention_layers.{index}"
            self.blocks.append(Block(checkpoint, name, in_pooler=True))
        layer = "pooler.cross_attention_layer"
        self.heads = checkpoint.config["num_attention_heads"]
        token = checkpoint.read_tensor("pooler.query_tokens").float().flatten()
        query = functional.linear(token, *checkpoint.read(f"{layer}.cross_attn.q_proj"))
        query = query.view(self.heads, -1, 1) * (len(token) / self.heads) ** -0.5
        # The query is a constant, so it joins the key projection: one score for each head.
        # The keys' bias adds the same to every score, which the softmax ignores.
        keys, _ = checkpoint.read(f"{layer}.cross_attn.k_proj")
        scorer = (keys.view(self.heads, -1, len(token)) * query).sum(1)
        self.norm = checkpoint.in_fp32().norm(f"{layer}.layer_norm1")
        self.token, self.scorer = nn.Buffer(token), nn.Buffer(scorer)
        self.value = FrozenLinear(*checkpoint.read(f"{layer}.cross_attn.v_proj"), torch.float32)
        self.mlp = Mlp(checkpoint.in_fp32(), layer, "layer_norm2")

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.norm(self.blocks(tokens).float())
        # Averaging before the value projection projects one token a head, not all of them.
        averages = (self.scorer @ tokens.T).softmax(1) @ tokens
        values = self.value(averages).view(self.heads, self.heads, -1).diagonal().T
        return self.mlp(self.token + values.flatten())

    def terms(self, tokens: Tensor) -> Tensor:
        """What each token adds before the MLP, beyond an average token: (N, width)."""
        tokens = self.norm(self.blocks(tokens).float())
        values = self.value(tokens).unflatten(1, (self.heads, -1))
        attention = (self.scorer @ tokens.T).softmax(1).T
        return (attention[..., None] * (values - values.mean(0))).flatten(1)


class VJepa2Network(nn.Module):
    def __init__(self, checkpoint: Checkpoint, *, has_pooler: bool) -> None:
        super().__init__()
        config = checkpoint.config
        root = "vjepa2.encoder" if has_pooler else "encoder"
        self.tubelet, self.patch = config["tubelet_size"], config["patch_size"]
        self.head_width = config["hidden_size"] // config["num_attention_heads"]
        weight, bias = checkpoint.read(f"{root}.embeddings.patch_embeddings.proj")
        self.embed = FrozenLinear(weight.flatten(1), bias, checkpoint.dtype)
        self.blocks = nn.ModuleList(
            Block(checkpoint, f"{root}.layer.{index}")
            for index in range(config["num_hidden_layers"])
        )
        self.norm = checkpoint.in_fp32().norm(f"{root}.layernorm")
        self.pooler = Pooler(checkpoint) if has_pooler else None

    def hidden_states(self, pixels: Tensor) -> Iterator[Tensor]:
        """Pixels (T, 3, H, W) to each layer's tokens: (T / tubelet, patches, width)."""
        frames, channels, height, width = pixels.shape
        steps, rows, columns = frames // self.tubelet, height // self.patch, width // self.patch
        cubes = pixels.reshape(steps, self.tubelet, channels, rows, self.patch, columns, self.patch)
        tokens = self.embed(cubes.permute(0, 3, 5, 2, 1, 4, 6).flatten(3).flatten(0, 2))
        rotation = _rotation((steps, rows, columns), self.head_width).to(tokens.device)
        for block in self.blocks:
            tokens = block(tokens, rotation)
            yield tokens.unflatten(0, (steps, -1))


def _rotation(grid: tuple[int, int, int], head_width: int) -> Tensor:
    """The rotary embedding of each token's time, row and column, in `Block`'s channel order."""
    pairs = head_width // 6
    # The weights were trained with the frequencies listed twice over, so that the two channels of
    # a pair turn by different angles. It is no true rotation, and must be kept.
    frequencies = (10_000.0 ** (-torch.arange(pairs) / pairs)).repeat(2)
    positions = torch.cartesian_prod(*(torch.arange(size) for size in grid))
    angles = (positions[:, :, None] * frequencies).flatten(1)
    angles = functional.pad(angles, (0, head_width - angles.shape[1]))
    even, odd = angles[:, 0::2], angles[:, 1::2]
    cos, sin = torch.cat([even.cos(), odd.cos()], -1), torch.cat([-even.sin(), odd.sin()], -1)
    return torch.stack([cos, sin])
