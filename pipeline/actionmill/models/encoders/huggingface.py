"""Any video model of `transformers`: VideoMAE, TimeSformer, ViViT, X-CLIP and the like."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actionmill.errors import InputError
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders.network import NetworkEncoder
from actionmill.models.encoders.weights import fetch_preprocessing

if TYPE_CHECKING:
    from torch import Tensor, nn


class HuggingFaceEncoder(NetworkEncoder):
    """Sees as many frames as the model was trained on, squeezed to its size.

    Its poolings are the `mean` and the `std` of the last layer's tokens.
    """

    core_seconds = 2

    @classmethod
    def fetch(cls, settings: FeaturesInput) -> Path:
        folder = super().fetch(settings)
        fetch_preprocessing(str(settings.weights), settings.revision)
        return folder

    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        return self._size

    def read_network(self, folder: Path) -> nn.Module:
        from transformers import AutoModel

        model: Any = AutoModel.from_pretrained(folder, dtype=self.dtype)
        network = getattr(model, "vision_model", model)  # of video and text, the video half
        config = network.config
        self.frames = getattr(config, "num_frames", 0) or getattr(config, "frames_per_clip", 0)
        if not self.frames:
            raise InputError(
                f"{self.settings.weights} is not a video model: its configuration gives no number "
                "of frames. For an image model, use the encoder timm."
            )
        size = getattr(config, "crop_size", None) or config.image_size
        self._size: tuple[int, int] = (size, size) if isinstance(size, int) else tuple(size)
        # The processor itself is not used, since it would crop away the sides of the frame.
        file = fetch_preprocessing(str(self.settings.weights), self.settings.revision)
        preprocessing = json.loads(file.read_text())
        self.mean = preprocessing.get("image_mean", self.mean)
        self.std = preprocessing.get("image_std", self.std)
        return network

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        kind = self.network.config.model_type
        options = {"skip_predictor": True} if kind == "vjepa2" else {}
        batch = pixels if kind == "xclip_vision_model" else pixels[None]
        tokens = self.network(batch, **options).last_hidden_state.flatten(0, -2).float()
        return {"mean": tokens.mean(0), "std": tokens.std(0)}
