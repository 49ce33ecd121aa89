"""Typed settings. docs/settings.md describes each one for users."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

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
    folds: int = Field(default=5, ge=2, le=50)
    max_unreadable: float = Field(default=0.05, ge=0, le=1)


class Downloads(Settings):
    kinetics400: bool = False  # hundreds of gigabytes, so only on request
    mirror: str | None = Field(default=None, pattern="^https?://")


class Runtime(Settings):
    """How to use the machine. Changing these rebuilds nothing."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    # GPUs, or CPU processes, for each training job: a number, or nodes x the number on each.
    devices: PositiveInt | Annotated[str, Field(pattern=r"^[1-9]\d*x[1-9]\d*$")] = 1
    profile: str = "profiles/default"  # the Snakemake profile that dvc.yaml passes on
    compile: Literal["auto"] | bool = "auto"
    recompute: Literal["auto"] | bool = "auto"
    workers: Literal["auto"] | NonNegativeInt = "auto"


FlowMethod = Literal["tvl1", "farneback"]
Protocol = Literal["official", "by-source", "group-kfold", "random", "kfold"]
Fusion = Literal[
    "average", "cross-validated", "fitted", "weighted", "max", "concat", "svm", "conv3d", "bilinear"
]
Zoom = Annotated[float, Field(ge=1)]


class Input(Settings):
    frames: int = Field(ge=1, le=512)
    size: int = Field(default=224, ge=16, le=1024, multiple_of=2)
    crop: Literal["multi-scale", "center", "random", "whole", "padded"] = "multi-scale"
    zoom: tuple[Zoom, Zoom] = (1.143, 1.429)  # for the crops `center` and `random`

    stage: ClassVar[str] = "frames"  # the one whose shards it is read from

    @property
    def sees_whole_frame(self) -> bool:
        return self.crop in ("whole", "padded")

    @property
    def cache(self) -> "int | FlowCache | None":
        """What decides those shards' content, beyond the frames."""
        return None


class Augmentation(Settings):
    """HTB-ResNeSt's. Shifts are shares of the crop's side, and angles are degrees."""

    scale: Share = 0.2
    shift: Share = 16 / 224
    rotation: float = Field(default=10, ge=0, le=180)
    joint_chance: float = Field(default=0.5, ge=0, le=1)
    joint_shift: Share = 0.1
    joint_rotation: float = Field(default=15, ge=0, le=180)
    lightness: NonNegativeFloat = 10
    chroma: NonNegativeFloat = 5
    speed: Share = 0.2
    skips: float = Field(default=0.5, ge=0, le=10)
    drop_chance: float = Field(default=0.2, ge=0, le=1)
    drop_share: Share = 0.25


class ClipInput(Input):
    """Frames spread over a fixed span of real time."""

    seconds: PositiveFloat
    differences: bool = False  # each frame's change to the next, in place of its colours
    augment: Augmentation | None = None


class StillsInput(Input):
    """Frames spread over the whole video."""

    stage = "tiles"

    @property
    def cache(self) -> int:
        return self.frames


class SuperImageInput(StillsInput):
    """Stills laid out as a square grid."""


class FlowCache(NamedTuple):
    """The settings that decide what a flow shard holds."""

    method: FlowMethod
    side: int
    square: bool  # the picture is squeezed to side × side; else `side` caps its short side
    fields: int
    step: float | None
    max_fields: int

    def __str__(self) -> str:
        size = f"{self.side}x{self.side}" if self.square else f"{self.side}px"
        dense = f"-{self.step}s-{self.max_fields}" if self.step else ""
        return f"{self.method}-{size}-{self.fields}{dense}"


class FlowInput(Input):
    """Stacks of `frames` flow fields: one stack across the video or, with `step`, dense ones."""

    method: FlowMethod = "tvl1"
    step: float | None = Field(default=None, ge=0.01)
    max_fields: int = Field(default=256, ge=1, le=100_000)
    short_side: int = Field(default=128, ge=16, le=1000, multiple_of=2)
    segments: int = Field(default=1, ge=1, le=64)
    remove_mean: bool = False

    stage = "flow"

    @property
    def cache(self) -> FlowCache:
        square = self.crop == "whole"
        side = self.size if square else self.short_side
        bound = max(self.max_fields, self.frames) if self.step else self.frames
        return FlowCache(self.method, side, square, self.frames, self.step, bound)


class Inputs(Settings):
    """What a model reads. The plan, the loader and the scorer all follow this declaration."""

    super_image: SuperImageInput | None = None
    clip: ClipInput | None = None
    stills: StillsInput | None = None
    flow: FlowInput | None = None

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
    micro_batch: int | None = Field(default=None, ge=2)  # the most that a device takes at once
    lr_batch: PositiveInt | None = None  # `lr` is for batches of this size, and scales with them
    clips_per_class: PositiveInt | None = None
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    decay_only_weights: bool = False
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: Share = 0.0
    warmup_rate: Share | None = None  # a constant share of the peak, in place of a ramp
    flip: bool = True
    balance: bool = False  # every class counts alike, however many clips it has
    keep: Literal["last", "best"] = "last"
    patience: PositiveInt | None = None
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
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


class BackboneOptions(Settings):
    name: str  # of a timm model
    pretrained: bool = True
    weights: str | None = None  # a local file in place of the download


class NetworkOptions(Settings):
    """The base of each network file's `Options`."""

    def pretrained_backbones(self) -> list[BackboneOptions]:
        return [
            value for _, value in self if isinstance(value, BackboneOptions) and value.pretrained
        ]

    def files(self) -> list[str]:
        """Local files whose content decides the result."""
        return [each.weights for each in self.pretrained_backbones() if each.weights]

    def gmacs(self, inputs: Inputs) -> float | None:
        """Roughly the billions of multiply-adds in one sample, for the estimate of a run's cost."""
        return None


class Model(Settings):
    network: str
    options: dict[str, Any] = {}
    inputs: Inputs
    train: Training
    init_from: str | None = None  # a trained model's folder, to fine-tune
    test: Testing = Testing()
    fusion: Fusion = "average"
    hold_out: bool = False
    protocol: Protocol | None = None  # None for the dataset's own
    splits: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)

    @property
    def holds_out(self) -> bool:
        """Whether validation clips choose something, and so are not trained on."""
        fits_on_validation = self.fusion not in ("average", "max", "cross-validated")
        return self.hold_out or self.train.keep == "best" or fits_on_validation

    def for_training(self) -> dict[str, Any]:
        return self.model_dump(
            mode="json", include={"network", "options", "inputs", "train", "init_from"}
        )


class Study(Settings):
    """Experiments for one table: those listed, and each of `models` on each of `datasets`."""

    about: str = ""
    experiments: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    seeds: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1)
    compare: Literal["each", "first"] = "each"

    @property
    def rows(self) -> list[str]:
        crossed = (f"{dataset}_{model}" for dataset in self.datasets for model in self.models)
        return list(dict.fromkeys([*self.experiments, *crossed]))

    @model_validator(mode="before")
    @classmethod
    def _from_a_plain_list(cls, value: object) -> object:
        return {"experiments": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _has_rows(self) -> Self:
        if bool(self.datasets) != bool(self.models) or not self.rows:
            raise ValueError("give `experiments`, or both `datasets` and `models`")
        return self
