"""X-CLIP B/32, which is CLIP tuned on Kinetics-400: appearance."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from actionmill.models.encoders.network import NetworkEncoder
from actionmill.models.encoders.weights import CONFIG, TENSORS

if TYPE_CHECKING:
    from torch import Tensor, nn

_SIZE = 224
_MIDDLE_LAYERS = (8, 10)  # of 12


class XClipEncoder(NetworkEncoder):
    """Sees 8 frames, squeezed into squares.

    Its poolings are the frames' mean class token after the `last` layer, and after two earlier
    ones, where it is less tied to the classes of Kinetics.
    """

    weights = "microsoft/xclip-base-patch32"
    revision = "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"
    version = 2
    core_seconds = 0.2

    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        return _SIZE, _SIZE

    def read_network(self, folder: Path) -> nn.Module:
        import torch
        from safetensors import safe_open

        from actionmill.models.encoders.xclip_network import CrossFrameLayer, XClip

        depth = json.loads((folder / CONFIG).read_text())["vision_config"]["num_hidden_layers"]
        with torch.device("meta"):  # skips the random initialisation
            network = XClip(in_chans=3, img_size=_SIZE, num_classes=0, frames=self.frames)
        del network.layers[depth:]
        # Children come before their parent, so that one layer at a time is held in fp32.
        unread = list(network.named_modules())
        while unread:
            name, layer = unread.pop()
            # A file that stayed open would keep all that was read in memory.
            with safe_open(folder / TENSORS, "pt") as file:
                stored = "vision_model." + name.replace("layers.", "encoder.layers.")
                for key, _ in list(layer.named_parameters(recurse=False)):
                    tensor = file.get_tensor(f"{stored}.{key}").clone()
                    layer.register_parameter(key, torch.nn.Parameter(tensor))
            if self.uses_int8 and isinstance(layer, CrossFrameLayer):
                layer.use_int8()
        return network.to(self.dtype)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        from torch.nn.functional import layer_norm

        network, pooled = self.network, {}
        tokens = network.pre_layernorm(network.embeddings(pixels))
        for number, layer in enumerate(network.layers, 1):
            tokens = layer(tokens, class_token_only=number == len(network.layers))
            if number in _MIDDLE_LAYERS:
                pooled[f"layer{number}"] = layer_norm(tokens[:, 0].float(), tokens.shape[-1:])
        pooled["last"] = network.post_layernorm(tokens[:, 0]).float()
        return {name: frames.mean(0) for name, frames in pooled.items()}


class StillXClipEncoder(XClipEncoder):
    """Sees only the middle frame. A page uses it to show what a clip gives away without motion."""

    core_seconds = 0.03
    frames = 1
