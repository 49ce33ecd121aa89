"""Registers X-CLIP with timm, which then loads its weights for `twostream`."""

from typing import Any

from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor

from actionmill.models.encoders.xclip import XClipEncoder
from actionmill.models.encoders.xclip_network import XClip

_POSITIONS = "embeddings.position_embedding.weight"


def _own_weights(checkpoint: dict[str, Tensor], model: XClip) -> dict[str, Tensor]:
    """Leaves out the text encoder and the heads, and fits the positions to the size."""
    found = {
        name.removeprefix("vision_model.").removeprefix("encoder."): weights
        for name, weights in checkpoint.items()
    }
    found[_POSITIONS] = resample_abs_pos_embed(found[_POSITIONS][None], model.embeddings.grid)[0]
    return {name: found[name] for name in model.state_dict()}


# timm looks this name up in the module of a model that it registers.
default_cfgs = generate_default_cfgs(
    {
        "xclip_base_patch32.kinetics400": {
            "hf_hub_id": XClipEncoder.weights,
            "fixed_input_size": True,
            "first_conv": "embeddings.patch_embedding",
            "license": "mit",
        }
    }
)


@register_model
def xclip_base_patch32(pretrained: bool = False, **arguments: Any) -> XClip:
    name = xclip_base_patch32.__name__
    return build_model_with_cfg(
        XClip, name, pretrained, pretrained_filter_fn=_own_weights, **arguments
    )
