"""Any timm image model, on each frame."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from actionmill.errors import InputError
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders.network import NetworkEncoder
from actionmill.models.encoders.weights import is_folder

if TYPE_CHECKING:
    from torch import Tensor, nn


class TimmEncoder(NetworkEncoder):
    """Takes a name such as `resnet18.a1_in1k`, a hub repository, or a folder that timm saved.

    Its poolings are the `mean` and the `std` of the frames' features.
    """

    core_seconds = 0.5

    @classmethod
    def choose_weights(cls, settings: FeaturesInput) -> tuple[str | None, str | None]:
        weights, revision = super().choose_weights(settings)
        if weights is None or "/" in weights or is_folder(weights):
            return weights, revision
        if "." not in weights:
            raise InputError(
                f"params.yaml: '{weights}' is neither a folder nor a timm model's name with its "
                "tag, such as resnet18.a1_in1k. timm.list_pretrained() gives those names."
            )
        return f"timm/{weights}", revision

    def frame_size(self, height: int, width: int) -> tuple[int, int]:
        return self._size

    def read_network(self, folder: Path) -> nn.Module:
        import timm

        network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        config = vars(network)["pretrained_cfg"]
        self.mean, self.std = config["mean"], config["std"]
        self._size: tuple[int, int] = config["input_size"][1], config["input_size"][2]
        return network.to(self.dtype)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        frames = self.network(pixels).float()
        return {"mean": frames.mean(0), "std": frames.std(0)}
