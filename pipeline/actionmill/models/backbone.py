"""Any timm image model as the encoder of a stream."""

from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from actionmill.errors import InputError, first_line, suggest
from actionmill.inputs.base import Input
from actionmill.inputs.kinds import Inputs
from actionmill.models.encoders.weights import limit_hub_timeout
from actionmill.models.encoders.xclip import XClipEncoder
from actionmill.models.network import Pathway, Pretrained
from actionmill.models.options import BackboneOptions
from actionmill.models.xclip import xclip_base_patch32

# The commits of the weights that the built-in recipes use, so that a later upload changes nothing.
_REVISIONS = {
    "timm/mobilenetv2_100.ra_in1k": "5afa12513b048c79b9147a5d210e9bdc50035481",
    "timm/resnest14d.gluon_in1k": "b4997ec7e30ee4b3ecfb21d2282ef477d73fc19c",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k": "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106",
    XClipEncoder.weights: XClipEncoder.revision,
}


class Backbone(Pretrained):
    """Encodes each of S frames: (N, channels, S, H, W) to (N, width, S).

    Unless `pooled`, the last axis holds the cells of each frame's final feature map.
    """

    def __init__(self, options: BackboneOptions, reads: Input, *, pooled: bool = True) -> None:
        super().__init__()
        channels = reads.channels
        self._options, self._pooled = options, pooled
        config = _config_of(options.name)
        self._arguments: dict[str, Any] = {"in_chans": channels, "num_classes": 0}
        if config.fixed_input_size:
            self._arguments["img_size"] = reads.size
        if options.name.startswith(xclip_base_patch32.__name__):
            self._arguments["frames"] = reads.images
        self.model = timm.create_model(options.name, **self._arguments)
        self.width = int(getattr(self.model, "head_hidden_size" if pooled else "num_features"))
        # Colour arrives normalised for ImageNet, and some weights expect other figures.
        statistics = [IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, config.mean, config.std]
        self._rescales = channels == 3 and statistics[:2] != statistics[2:]
        mean, std, own_mean, own_std = torch.tensor(statistics)[..., None, None]
        self.gain = nn.Buffer(std / own_std, persistent=False)
        self.shift = nn.Buffer((mean - own_mean) / own_std, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        images = x.transpose(1, 2).flatten(0, 1)
        if self._rescales:
            images = images * self.gain + self.shift
        encoded = self.model(images) if self._pooled else self.model.forward_features(images)  # type: ignore[operator]
        return encoded.movedim(1, -1).reshape(x.shape[0], -1, self.width).transpose(1, 2)

    def load_pretrained(self) -> None:
        if self._options.pretrained:
            trained = pretrained_model(self._options, **self._arguments)
            self.model.load_state_dict(trained.state_dict())


def untrained_model(options: BackboneOptions) -> Any:
    """The timm model with random weights and no classifier."""
    _config_of(options.name)  # which checks the name
    return timm.create_model(options.name, num_classes=0)


def pretrained_model(options: BackboneOptions, **arguments: Any) -> Any:
    """The timm model with its weights, which timm fits to the channels and size in `arguments`."""
    name, file = options.name, options.weights
    overlay, repository = {"file": file} if file else {}, _config_of(name).hf_hub_id
    if not file and repository in _REVISIONS:
        overlay = {"hf_hub_id": f"{repository}@{_REVISIONS[repository]}"}
    limit_hub_timeout()
    try:
        return timm.create_model(
            name, True, pretrained_cfg_overlay=overlay, **{"num_classes": 0, **arguments}
        )
    except Exception as error:  # the hub's client, and each reader of weights, has its own
        cause = first_line(error)
        failure = f"{file} does not hold them" if file else "they could not be downloaded"
        raise InputError(
            f"The model needs the pretrained weights of {name}, and {failure} ({cause}). "
            f"Get model.safetensors from https://huggingface.co/{repository} "
            "and give its path in params.yaml, as `weights` of that stream in the model's "
            "options."
        ) from None


def _config_of(name: str) -> Any:
    try:
        if timm.is_model(name):
            return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:  # an architecture that exists, with a tag that does not
        pass
    names = [*timm.list_models(), *timm.list_pretrained()]
    raise InputError(f"params.yaml: timm has no model '{name}'. {suggest(name, names)}")


def stream(options: BackboneOptions, inputs: Inputs, reads: str, **head: Any) -> Pathway:
    """A linear classifier on one input's encoded frames, averaged over its segments."""
    backbone = Backbone(options, inputs.declared()[reads])
    return Pathway(reads=reads, body=nn.Sequential(backbone), width=backbone.width, **head)
