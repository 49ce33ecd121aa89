"""The register of encoders. To add one, write its file and list its class here."""

from pkgutil import resolve_name

from actionmill.errors import InputError, suggest
from actionmill.inputs.features import FeaturesInput
from actionmill.models.encoders.base import Encoder
from actionmill.models.encoders.weights import resolve_revision

# Planning imports these modules, so they import torch and the video libraries inside methods.
ENCODERS = {
    "flow": "flow_statistics:FlowStatisticsEncoder",
    "huggingface": "huggingface:HuggingFaceEncoder",
    "timm": "timm_image:TimmEncoder",
    "vjepa2": "vjepa2:VJepa2Encoder",
    "vjepa2-quick": "vjepa2:QuickVJepa2Encoder",
    "xclip": "xclip:XClipEncoder",
    "xclip-still": "xclip:StillXClipEncoder",
}


def encoder_class(settings: FeaturesInput) -> type[Encoder]:
    if settings.encoder not in ENCODERS:
        nearest = suggest(settings.encoder, ENCODERS)
        raise InputError(f"params.yaml: there is no encoder '{settings.encoder}'. {nearest}")
    return resolve_name(f"{__package__}.{ENCODERS[settings.encoder]}")


def pin(settings: FeaturesInput) -> FeaturesInput:
    """The settings with the weights and their exact revision filled in."""
    weights, revision = encoder_class(settings).choose_weights(settings)
    revision = weights and resolve_revision(weights, revision)
    return settings.model_copy(update={"weights": weights, "revision": revision})


def create_encoder(settings: FeaturesInput, device: str = "cpu") -> Encoder:
    """An encoder with its weights loaded. They are downloaded if they are not cached."""
    return encoder_class(settings)(pin(settings), device)
