"""A trained model's model.json. Reading it needs no torch."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from actionmill.datasets.clips import Span, parse_span
from actionmill.storage.files import stored_json, write_json
from actionmill.storage.paths import RunFolder

FORMAT = 3
REMEDY = "Run `dvc checkout`, or snakemake to train it again."
ALL_CLIPS = 0  # the `split` of a model that is trained on every clip, after a cross-validation


@dataclass(frozen=True)
class ModelCard:
    """Everything about a trained model but its weights."""

    settings: dict[str, Any]  # network, options, inputs and train
    frames: dict[str, Any]  # the caps of the cache that it was trained from
    classes: list[str]
    dataset: str
    protocol: str
    split: int
    training: dict[str, Any]  # how the run went
    stream_weights: dict[str, float]
    trained_on: dict[str, str]  # each clip's name and its video's SHA-256
    validated_on: dict[str, str]
    inherited: list[Span] = field(default_factory=list)  # by the models that it was tuned from
    own_code: dict[str, str] | str | None = None  # the digests of a user's network's files
    clip_seconds: float = 4  # the median length of its training clips
    # The pathways' powers in their product, as fitted on out-of-sample predictions.
    stream_powers: dict[str, float] = field(default_factory=dict)
    # Of `auto`: each training clip's video, label and suggested label, the most suspect first.
    suspect_labels: list[dict[str, Any]] = field(default_factory=list)

    @property
    def seen(self) -> list[Span]:
        own = (self.trained_on | self.validated_on).items()
        return [*self.inherited, *(parse_span(name, sha256) for name, sha256 in own)]

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        with stored_json(run.card, FORMAT, REMEDY) as stored:
            return cls(**stored)

    def write(self, run: RunFolder) -> None:
        write_json(run.card, {"format": FORMAT, **asdict(self)})
