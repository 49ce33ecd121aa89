"""V-JEPA 2 ViT-L with the pooler that was trained on Something-Something v2: motion."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from actionmill.models.encoders.base import Frames, fit_grid
from actionmill.models.encoders.network import NetworkEncoder
from actionmill.models.encoders.weights import CONFIG, TENSORS
from actionmill.storage.shards.features import Features

if TYPE_CHECKING:
    from torch import Tensor, nn

_PATCH = 16


class VJepa2Encoder(NetworkEncoder):
    """Sees 16 frames in their own aspect ratio, as about 560 tokens.

    `pooler` is the trained pooler's output. `mean` and `moving` average the tokens of layer 20 of
    24, which carry over to new tasks better than the last; `moving` weighs them by their motion.
    """

    weights = "facebook/vjepa2-vitl-fpc16-256-ssv2"
    revision = "4aa02df83918538fc21cfaf576382fa20e489a80"
    core_seconds = 0.9
    frames = 16
    patches_per_frame = 70

    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = fit_grid(height, width, self.patches_per_frame)
        return rows * _PATCH, columns * _PATCH

    def read_network(self, folder: Path) -> nn.Module:
        from safetensors import safe_open

        from actionmill.models.encoders.vjepa2_network import Checkpoint, VJepa2Network

        def read_tensor(name: str) -> Tensor:
            # A file that stayed open would keep all its 1.3 GB mapped into memory.
            with safe_open(folder / TENSORS, "pt") as file:
                return file.get_tensor(name).clone()

        with safe_open(folder / TENSORS, "pt") as file:
            has_pooler = "pooler.query_tokens" in set(file.keys())
        config = json.loads((folder / CONFIG).read_text())
        checkpoint = Checkpoint(config, read_tensor, self.dtype, self.uses_int8)
        return VJepa2Network(checkpoint, has_pooler=has_pooler)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        middle, last = self._tokens(pixels)
        pooled = {
            "mean": middle.mean((0, 1)),
            "moving": (middle * _motion_weights(pixels, middle.shape[0])[..., None]).sum((0, 1)),
        }
        return pooled | ({"pooler": self.network.pooler(last)} if self.network.pooler else {})

    def localise(self, frames: Frames) -> Features:
        """Each pooling is a weighted sum of tokens, so one pass gives its terms."""

        def terms(pixels: Tensor) -> dict[str, Tensor]:
            middle, last = self._tokens(pixels)
            middle = middle - middle.mean((0, 1))
            parts = {
                "mean": middle / middle[..., 0].numel(),
                "moving": middle * _motion_weights(pixels, len(middle))[..., None],
            }
            parts |= {"pooler": self.network.pooler.terms(last)} if self.network.pooler else {}
            grid = len(middle), pixels.shape[2] // _PATCH, pixels.shape[3] // _PATCH
            return {name: each.reshape(*grid, -1) for name, each in parts.items()}

        return self._apply(terms, frames)

    def _tokens(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised: the middle layer's (steps, patches, D), and the last one's (N, D)."""
        from torch.nn.functional import layer_norm

        states = list(self.network.hidden_states(pixels))
        middle = states[5 * len(states) // 6 - 1].float()
        last = self.network.norm(states[-1].float()).flatten(0, 1).to(pixels.dtype)
        return layer_norm(middle, middle.shape[-1:]), last


class QuickVJepa2Encoder(VJepa2Encoder):
    """Sees 8 frames as about 140 tokens, for the many windows of a long recording."""

    core_seconds = 0.25
    frames = 8
    patches_per_frame = 36


def _motion_weights(pixels: Tensor, steps: int) -> Tensor:
    """(steps, patches), summing to 1: how far each token's pixels are from the background."""
    from torch.nn.functional import avg_pool2d

    grey = pixels.float().mean(1, keepdim=True)
    background = grey.sort(0).values[(grey.shape[0] - 1) // 2]  # ONNX has no median
    change = avg_pool2d((grey - background).abs(), _PATCH).flatten(1)
    weights = change.unflatten(0, (steps, -1)).mean(1) + 1e-3
    return weights / weights.sum()
