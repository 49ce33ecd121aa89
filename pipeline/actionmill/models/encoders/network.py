"""The base of the encoders that are PyTorch networks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from actionmill.errors import InputError, first_line
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders.base import Encoder, Frames
from actionmill.models.encoders.weights import fetch_weights
from actionmill.storage.shards.features import EncoderSize, Features

if TYPE_CHECKING:
    from torch import Tensor


class NetworkEncoder(Encoder):
    """Fetches the weights, chooses the precision and normalises the pixels."""

    mean: Sequence[float] = (0.485, 0.456, 0.406)  # ImageNet's
    std: Sequence[float] = (0.229, 0.224, 0.225)

    def __init__(self, settings: FeaturesInput, device: str) -> None:
        import torch
        from safetensors import SafetensorError

        from actionmill.runtime.devices import has_fast_bf16, has_fast_int8

        super().__init__(settings, device)
        is_auto = settings.precision == "auto"
        bf16 = has_fast_bf16(device) if is_auto else settings.precision == "bf16"
        self.dtype = torch.bfloat16 if bf16 else torch.float32  # of the activations
        self.uses_int8 = is_auto and has_fast_int8(device)  # if it has such layers
        folder = self.fetch(settings)
        try:
            with torch.no_grad():
                self.network: Any = self.read_network(folder).eval().to(device)
        except (KeyError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{settings.weights} does not hold a model that the encoder {settings.encoder} can "
                f"read ({first_line(error)}). Check the name, or download the files again."
            ) from None

    @classmethod
    def choose_weights(cls, settings: FeaturesInput) -> tuple[str | None, str | None]:
        if not (settings.weights or cls.weights):
            raise InputError(
                f"params.yaml: the encoder {settings.encoder} needs `weights`: a model's name or "
                "a folder."
            )
        if settings.weights in (None, cls.weights):
            return cls.weights, settings.revision or cls.revision
        return settings.weights, settings.revision

    @classmethod
    def fetch(cls, settings: FeaturesInput) -> Path:
        assert settings.weights
        return fetch_weights(settings.weights, settings.revision)

    def encode_frames(self, frames: Frames) -> Features:
        return self._apply(self.forward, frames)

    def _apply(self, forward: Callable[[Tensor], dict[str, Tensor]], frames: Frames) -> Features:
        import torch

        with torch.inference_mode():
            mean, std = torch.tensor([self.mean, self.std], device=self.device) * 255
            pixels = (torch.from_numpy(frames).to(self.device) - mean) / std
            pooled = forward(pixels.permute(0, 3, 1, 2).to(self.dtype))
        return {name: vector.float().cpu().numpy() for name, vector in pooled.items()}

    def measure(self) -> EncoderSize:
        """The network's size, and its work on one segment of 4:3 frames."""
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        def int8_flops(rows: torch.Size, *_: object, out_shape: torch.Size) -> int:
            return 2 * rows.numel() * out_shape[-1]

        blank = np.zeros((self.frames, *self.frame_size(240, 320), 3), np.uint8)
        products = (
            [torch.ops.onednn.qlinear_pointwise, torch.ops.aten._int_mm] if self.uses_int8 else []
        )
        uncounted = dict.fromkeys(products, int8_flops)
        with FlopCounterMode(display=False, custom_mapping=uncounted) as flops:
            self.encode_frames(blank)
        parameters = sum(each.numel() for each in self.network.state_dict().values())
        parameters += sum(getattr(each, "int8_weights", 0) for each in self.network.modules())
        return EncoderSize(parameters, round(flops.get_total_flops() / 2e9, 3))

    @abstractmethod
    def read_network(self, folder: Path) -> Any:
        """Makes the torch module, in `dtype`, from the files in `folder`."""

    @abstractmethod
    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """One segment's normalised frames (T, 3, H, W) to a vector (D,) for each pooling."""
