"""All the settings of one model, as an entry under `models` in params.yaml gives them."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from actionmill.config.settings import Fusion, Protocol, Settings, Testing, Training
from actionmill.inputs.kinds import Inputs

AUTO, AUTO_EVENTS = "auto", "auto_events"
_AUTO_KEYS = {"network", "options", "inputs", "train", "protocol", "splits"}
_AUTO_TRAINING_KEYS = {"balance", "seed"}


class Model(Settings):
    other_keys = ("base", "per_dataset")

    network: str
    options: dict[str, Any] = Field(default_factory=dict)
    inputs: Inputs
    train: Training
    init_from: str | None = None  # a trained model's folder, to fine-tune
    test: Testing = Testing()
    fusion: Fusion = "average"
    hold_out: bool = False
    protocol: Protocol | None = None  # None for the dataset's own
    splits: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)

    @property
    def is_auto(self) -> bool:
        """Whether it is fitted on frozen encoders' features, without the training loop."""
        return self.network in (AUTO, AUTO_EVENTS)

    @property
    def finds_events(self) -> bool:
        return self.network == AUTO_EVENTS

    @property
    def holds_out(self) -> bool:
        """Whether validation clips choose something, and so are not trained on."""
        fits_on_validation = self.fusion not in ("average", "max", "cross-validated")
        return self.hold_out or self.train.keep == "best" or fits_on_validation

    def for_training(self) -> dict[str, Any]:
        """The settings that decide the weights."""
        keys = {"network", "options", "inputs", "train", "init_from"}
        settings = self.model_dump(mode="json", include=keys)
        # Or a new kind of input, being unused here, would make every model stale.
        inputs = {name: each for name, each in settings["inputs"].items() if each is not None}
        return self._applicable(settings | {"inputs": inputs})

    def for_report(self) -> dict[str, Any]:
        return self._applicable(self.model_dump(mode="json"))

    def _applicable(self, settings: dict[str, Any]) -> dict[str, Any]:
        if not self.is_auto:
            return settings
        training = self.train.model_dump(include=_AUTO_TRAINING_KEYS)
        return {key: settings[key] for key in settings if key in _AUTO_KEYS} | {"train": training}

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_auto_would_ignore(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("network") not in (AUTO, AUTO_EVENTS):
            return given
        training = given.get("train") or {}
        if not isinstance(training, dict):
            return given
        unused = [key for key in given if key in cls.model_fields.keys() - _AUTO_KEYS]
        unused += [f"train.{key}" for key in training if key not in _AUTO_TRAINING_KEYS]
        if unused:
            raise ValueError(f"auto trains no network, so it has no {unused[0]}; remove it")
        return given | {"train": {"epochs": 1, "lr": 1, **training}}

    @model_validator(mode="after")
    def _inputs_fit_the_network(self) -> Self:
        if self.inputs.declared() if self.is_auto else self.inputs.encoders():
            raise ValueError("auto reads only inputs.features, and no other network reads them")
        return self
