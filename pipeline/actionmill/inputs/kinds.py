"""The register of the kinds of input."""

from typing import Self, get_args

from pydantic import model_validator

from actionmill.config.settings import Settings
from actionmill.inputs.base import Input
from actionmill.inputs.clip import ClipInput
from actionmill.inputs.features import FeaturesInput
from actionmill.inputs.flow import FlowInput
from actionmill.inputs.stills import StillsInput
from actionmill.inputs.super_image import SuperImageInput


class Inputs(Settings):
    """What a model reads. The plan, the loader and the scorer all follow this declaration."""

    super_image: SuperImageInput | None = None
    clip: ClipInput | None = None
    stills: StillsInput | None = None
    flow: FlowInput | None = None
    features: dict[str, FeaturesInput | None] | None = None  # by a name of the user's choice

    def declared(self) -> dict[str, Input]:
        """The inputs of a network, which are made of frames."""
        return {name: settings for name, settings in self if isinstance(settings, Input)}

    def encoders(self) -> dict[str, FeaturesInput]:
        """The inputs of `auto`."""
        return {name: each for name, each in (self.features or {}).items() if each}

    @classmethod
    def kinds(cls) -> list[type[Input]]:
        fields = (field for name, field in cls.model_fields.items() if name != "features")
        return [get_args(field.annotation)[0] for field in fields]

    @model_validator(mode="after")
    def _needs_one(self) -> Self:
        if not (self.declared() or self.encoders()):
            raise ValueError(f"give at least one of {', '.join(type(self).model_fields)}")
        return self
