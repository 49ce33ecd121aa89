"""All the settings of one model, as an entry under `models` in params.yaml gives them."""

from typing import Any

from pydantic import Field, PositiveInt

from actionmill.config.settings import Fusion, Protocol, Settings, Testing, Training
from actionmill.inputs.kinds import Inputs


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
    def holds_out(self) -> bool:
        """Whether validation clips choose something, and so are not trained on."""
        fits_on_validation = self.fusion not in ("average", "max", "cross-validated")
        return self.hold_out or self.train.keep == "best" or fits_on_validation

    def for_training(self) -> dict[str, Any]:
        """The settings that decide the weights."""
        keys = {"network", "options", "inputs", "train", "init_from"}
        settings = self.model_dump(mode="json", include=keys)
        # Or a new kind of input, being unused here, would make every model stale.
        return settings | {"inputs": {n: settings["inputs"][n] for n in self.inputs.declared()}}
