"""The input `features`: what a frozen encoder makes of a clip."""

from typing import ClassVar, Literal

from actionmill.config.settings import Settings


class FeaturesInput(Settings):
    """One encoder and what it is shown. `models/encoders/` computes the features."""

    encoder: str
    weights: str | None = None  # a Hugging Face repository, a timm model's name or a local folder
    revision: str | None = None  # the repository's commit; for a folder, the digest of its files
    view: Literal["whole", "motion"] = "whole"  # the whole frame, or the part of it that moves
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # auto is the fastest, which may be int8

    stage: ClassVar[str] = "features"
    stage_version: ClassVar[int] = 1
