"""Typed settings. docs/settings.md describes each one for users."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_a_number(cls, value: object, info: ValidationInfo) -> object:
        expected = str(cls.model_fields[str(info.field_name)].annotation)
        if isinstance(value, bool) and "bool" not in expected:
            raise ValueError("true and false are not valid here")
        return value


class FrameSettings(Settings):
    """Caps on cached frames. Smaller and slower videos are stored as they are."""

    short_side: int = Field(default=256, ge=16, le=1000, multiple_of=2)
    max_fps: int = Field(default=30, ge=1, le=240)


class IndexSettings(Settings):
    test_fraction: float = Field(default=0.2, gt=0, lt=1)
    val_fraction: Share = 0.125
    max_unreadable: float = Field(default=0.05, ge=0, le=1)


class Runtime(Settings):
    """How to use the machine. Changing these rebuilds nothing."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    compile: Literal["auto"] | bool = "auto"
    recompute: Literal["auto"] | bool = "auto"
    workers: Literal["auto"] | NonNegativeInt = "auto"


class Input(Settings):
    frames: int = Field(ge=1, le=512)
    size: int = Field(default=224, ge=16, le=1024, multiple_of=2)


class SuperImageInput(Input):
    """Frames spread over the whole video, laid out as a square grid."""


class ClipInput(Input):
    """Frames spread over a fixed span of real time."""

    seconds: PositiveFloat
    zoom: tuple[Annotated[float, Field(ge=1)], Annotated[float, Field(ge=1)]] = (1.143, 1.429)
    crop: Literal["center", "random"] = "center"


class Inputs(Settings):
    """What a model reads. The plan, the loader and the scorer all follow this declaration."""

    super_image: SuperImageInput | None = None
    clip: ClipInput | None = None

    def declared(self) -> dict[str, Input]:
        return {name: settings for name, settings in self if settings is not None}

    @model_validator(mode="after")
    def _needs_one(self) -> Self:
        if not self.declared():
            raise ValueError(f"give at least one of {', '.join(type(self).model_fields)}")
        return self


class Training(Settings):
    epochs: PositiveInt
    lr: PositiveFloat
    batch_size: int = Field(default=32, ge=2)  # batch norm and the contrastive losses need two
    clips_per_class: PositiveInt | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: Share = 0.0
    flip: bool = True
    keep: Literal["last", "best"] = "last"
    patience: PositiveInt | None = None
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.patience and self.keep != "best":
            raise ValueError("patience needs validation clips: set keep to best")
        if self.clips_per_class and self.batch_size % self.clips_per_class:
            raise ValueError("batch_size must be a multiple of clips_per_class")
        return self


class Testing(Settings):
    clips: int = Field(default=10, ge=1, le=100)
    crops: int = Field(default=3, ge=1, le=10)
    enlarge: float = Field(default=1.143, ge=0.5, le=4)


class NetworkOptions(Settings):
    """The base of each network file's `Options`."""

    def gmacs(self, inputs: Inputs) -> float | None:
        """Roughly the billions of multiply-adds in one sample, for the estimate of a run's cost."""
        return None


class Model(Settings):
    network: str
    options: dict[str, Any] = {}
    inputs: Inputs
    train: Training
    test: Testing = Testing()
    splits: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)
