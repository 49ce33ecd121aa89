"""Typed settings. docs/reference/settings.md describes each one for users."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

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
    other_keys: ClassVar[tuple[str, ...]] = ()  # valid in params.yaml, and resolved beforehand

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


class LabelColumns(Settings):
    """The headings that a label file uses, where they are not recognised."""

    video: str | None = None
    label: str | None = None  # also a tier of ELAN, or an attribute of CVAT or VIA
    split: str | None = None
    group: str | None = None
    start: str | None = None
    end: str | None = None


class LabelSettings(Settings):
    """How one of the user's datasets is read."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    classes: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # new name: old names
    leave_out: tuple[str, ...] = ()
    pattern: str | None = None  # of file names that hold the labels
    fps: float | None = Field(default=None, gt=0, le=100_000)  # of frame folders and frame numbers
    columns: LabelColumns = LabelColumns()
    ignore: tuple[str, ...] = ()  # files, columns and tiers that hold no labels

    @field_validator("leave_out", "ignore", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    @field_validator("classes", mode="before")
    @classmethod
    def _one_old_name_is_a_list(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {new: old if isinstance(old, list | tuple) else [old] for new, old in value.items()}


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
    tracking: Literal["mlflow", "wandb"] | None = None  # beside TensorBoard


FlowMethod = Literal["tvl1", "farneback"]
Protocol = Literal["official", "by-source", "group-kfold", "random", "kfold"]
Fusion = Literal[
    "average", "cross-validated", "fitted", "weighted", "max", "concat", "svm", "conv3d", "bilinear"
]


class FlowCache(NamedTuple):
    """The settings that decide what a flow shard holds."""

    method: FlowMethod
    side: int
    square: bool  # the frame is squeezed to side × side; else `side` caps its short side
    fields: int
    step: float | None
    max_fields: int

    def __str__(self) -> str:
        size = f"{self.side}x{self.side}" if self.square else f"{self.side}px"
        dense = f"-{self.step}s-{self.max_fields}" if self.step else ""
        return f"{self.method}-{size}-{self.fields}{dense}"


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


Scalar = bool | int | float | str | None
Column = Literal[
    "top1", "top5", "mean_class_accuracy", "precision", "recall", "f1", "parameters", "gmacs"
]
_MOST_SWEPT = 1000


class Study(Settings):
    """Experiments for one table: those listed, and each of `models` on each of `datasets`."""

    about: str = ""
    experiments: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    seeds: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1)
    compare: Literal["each", "first"] = "each"
    sweep: dict[str, Annotated[tuple[Scalar, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    choose_best: bool = True  # of a sweep's values, on validation clips that are held out for it
    columns: tuple[Column, ...] = Field(default=("top1",), min_length=1)  # of the LaTeX table

    @property
    def rows(self) -> list[str]:
        """Before they are crossed with the sweep."""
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
        if math.prod(map(len, self.sweep.values())) > _MOST_SWEPT:
            raise ValueError(f"the sweep has over {_MOST_SWEPT} combinations; give fewer values")
        return self
