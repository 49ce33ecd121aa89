"""The top level of params.yaml."""

from pathlib import Path
from typing import Any

from pydantic import Field

from actionmill.config.settings import (
    Downloads,
    FrameSettings,
    IndexSettings,
    LabelSettings,
    Runtime,
    Settings,
)
from actionmill.config.validation import read_yaml, validate


class Experiments(Settings):
    demo: tuple[str, ...] = ()
    main: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()  # those of the studies, which need no page of their own
    studies: tuple[str, ...] = ()


class Params(Settings):
    experiments: Experiments = Experiments()
    datasets: tuple[str, ...] = ()
    labels: dict[str, LabelSettings] = Field(default_factory=dict)  # by dataset
    downloads: Downloads = Downloads()
    frames: FrameSettings = FrameSettings()
    index: IndexSettings = IndexSettings()
    runtime: Runtime = Runtime()
    models: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    studies: dict[str, Any] = Field(default_factory=dict)

    @property
    def listed(self) -> tuple[str, ...]:
        return self.experiments.demo + self.experiments.main + self.experiments.compared

    def labels_of(self, dataset: str) -> LabelSettings:
        return self.labels.get(dataset, LabelSettings())


def read_params(path: Path = Path("params.yaml")) -> Params:
    return validate(Params, read_yaml(path), ())
