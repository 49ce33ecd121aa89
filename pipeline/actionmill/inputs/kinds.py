"""The register of the kinds of input."""

from typing import Self, get_args

from pydantic import model_validator

from actionmill.config.settings import Settings
from actionmill.inputs.base import Input
from actionmill.inputs.clip import ClipInput
from actionmill.inputs.flow import FlowInput
from actionmill.inputs.stills import StillsInput
from actionmill.inputs.super_image import SuperImageInput


class Inputs(Settings):
    """What a model reads. The plan, the loader and the scorer all follow this declaration."""

    super_image: SuperImageInput | None = None
    clip: ClipInput | None = None
    stills: StillsInput | None = None
    flow: FlowInput | None = None

    def declared(self) -> dict[str, Input]:
        return {name: settings for name, settings in self if settings is not None}

    @classmethod
    def kinds(cls) -> list[type[Input]]:
        return [get_args(field.annotation)[0] for field in cls.model_fields.values()]

    @model_validator(mode="after")
    def _needs_one(self) -> Self:
        if not self.declared():
            raise ValueError(f"give at least one of {', '.join(type(self).model_fields)}")
        return self
