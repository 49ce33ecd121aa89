"""Lays params.yaml over the built-in recipes, and checks every model before any job starts."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field

from actionmill.config.params import read_params
from actionmill.config.settings import (
    FrameSettings,
    Settings,
    Study,
)
from actionmill.config.validation import S, dotted_keys, read_yaml, validate
from actionmill.errors import InputError, suggest
from actionmill.models.encoders.registry import encoder_class
from actionmill.models.model_settings import Model
from actionmill.models.registry import check_options
from actionmill.models.suffixes import changes_by

Tree = dict[str, Any]

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")


@dataclass(frozen=True)
class Paper:
    """The published recipe that a model descends from."""

    claims: Mapping[str, float]  # top-1 by dataset
    departures: tuple[str, ...]  # settings that differ from the paper's
    protocol: str = "official"  # that of the claims


class Catalog:
    """The project's settings, with every model and study resolved and checked."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self.params = read_params(path)
        self._entries = {name: entry or {} for name, entry in self.params.models.items()}
        self.model = cache(self._model)
        for section, names in {"models": self._entries, "studies": self.params.studies}.items():
            if bad := [name for name in names if not _NAME.fullmatch(name)]:
                raise InputError(
                    f"params.yaml: {section}.{bad[0]}: a name holds only letters, digits, dots "
                    "and hyphens. Rename it."
                )
        for name in self._entries:
            self.model(name)
        self.studies = {
            name: validate(Study, study, ("studies", name))
            for name, study in (_recipes()["studies"] | self.params.studies).items()
        }

    @property
    def model_names(self) -> set[str]:
        return {*_recipes()["models"], *self._entries}

    def study(self, name: str) -> Study:
        if name not in self.studies:
            raise InputError(f"params.yaml has no study '{name}'. {suggest(name, self.studies)}")
        return self.studies[name]

    def paper(self, name: str, dataset: str = "") -> Paper | None:
        lineage = self._lineage(name.partition("+")[0], self._entries)
        published = [n for n in lineage if n in _recipes()["published"]]
        if not published:
            return None
        names, protocol = published[:1], _recipes()["protocols"][published[-1]]
        if "=" in name:  # a swept value may be one that the paper tried
            names += [n for n in _recipes()["published"] if published[-1] in self._lineage(n, {})]
        ours = _settings_of(self.params.frames, self.model(name, dataset))
        papers = []
        for each in names:
            theirs = _settings_of(FrameSettings(), self._resolve(each, dataset, {}, {}))
            departures = tuple(
                f"{key} is {value}, not {theirs.get(key)}"
                for key, value in ours.items()
                if value != theirs.get(key)
            )
            papers.append(Paper(_recipes()["published"][each], departures, protocol))
        return min(papers, key=lambda paper: len(paper.departures))

    def _model(self, name: str, dataset: str = "") -> Model:
        """A model's settings on a dataset. Its name may go on with suffixes."""
        plain, *suffixes = name.split("+")
        changes: Tree = {}
        for suffix in suffixes:
            changes = _overlay(changes, changes_by(suffix, name))
        return self._resolve(plain, dataset, self._entries, changes)

    def _lineage(self, name: str, entries: Mapping[str, Tree]) -> list[str]:
        """The model, its base, that one's base, and so on."""
        lineage: list[str] = []
        current: object = name
        while current is not None:
            where = f"params.yaml: models.{lineage[-1]}.base: " if lineage else ""
            if not isinstance(current, str) or current not in self.model_names:
                nearest = suggest(str(current), self.model_names - set(lineage))
                raise InputError(f"{where}There is no model '{current}'. {nearest}")
            if current in lineage:
                raise InputError(f"{where}'{current}' would be its own base. Name another.")
            lineage.append(current)
            current = _entry(current, entries).get("base")
        return lineage

    def _resolve(self, name: str, dataset: str, entries: Mapping[str, Tree], last: Tree) -> Model:
        tree: Tree = {}
        chosen: Tree = {}  # what params.yaml says, without the recipes
        for ancestor in reversed(self._lineage(name, entries)):
            recipe, own = (
                _on_dataset(each.get(ancestor, {}), ancestor, dataset)
                for each in (_recipes()["models"], entries)
            )
            tree, chosen = _overlay(_overlay(tree, recipe), own), _overlay(chosen, own)
        if "network" not in tree:
            raise InputError(
                f"params.yaml: models.{name} is not built in, so it needs a `base` or a `network`. "
                + suggest(name, self.model_names - {name})
            )
        model = validate(Model, _overlay(tree, last), ("models", name))
        for settings in model.inputs.encoders().values():
            encoder_class(settings).choose_weights(settings)  # which checks them
        if dataset and dataset not in _recipes()["built_in_datasets"]:
            model = _for_own_videos(model, {key for key, _ in dotted_keys(_overlay(chosen, last))})
        return model.model_copy(update={"options": check_options(model, name).values})


class _PerDataset(Settings, extra="ignore"):
    per_dataset: dict[str, Tree] = Field(default_factory=dict)


def _on_dataset(entry: Tree, name: str, dataset: str) -> Tree:
    special = validate(_PerDataset, entry, ("models", name)).per_dataset
    merged = _overlay(entry, special.get(dataset, {}))
    return {key: value for key, value in merged.items() if key not in ("base", "per_dataset")}


def _for_own_videos(model: Model, chosen: Collection[str]) -> Model:
    """Drops what the recipes assume about a public dataset, except the `chosen` dotted keys.

    In a user's videos, left and right may be classes, the action may be at the frame's edge, and
    a class may be rare.
    """

    def with_defaults(settings: S, prefix: str, **defaults: object) -> S:
        unset = {key: value for key, value in defaults.items() if f"{prefix}.{key}" not in chosen}
        return settings.model_copy(update=unset)

    inputs = {
        name: each
        if each.sees_whole_frame or f"inputs.{name}.zoom" in chosen
        else with_defaults(each, f"inputs.{name}", crop="padded")
        for name, each in model.inputs.declared().items()
    }
    changes: Tree = {
        "inputs": model.inputs.model_copy(update=inputs),
        "train": with_defaults(model.train, "train", flip=False, balance=True),
    }
    if all(each.sees_whole_frame for each in inputs.values()):
        one_crop = model.test.model_copy(update={"crops": 1})  # more would all be the same
        changes["test"] = with_defaults(one_crop, "test", enlarge=1.0)
    return model.model_copy(update=changes)


# A run that differs only in these still follows the paper; its splits are judged apart.
_FREE: Any = {"splits": True, "protocol": True, "train": {"seed", "precision", "micro_batch"}}


def _settings_of(frames: FrameSettings, model: Model) -> Tree:
    return dict(dotted_keys({"frames": frames.model_dump(), **model.model_dump(exclude=_FREE)}))


@cache
def _recipes() -> Tree:
    return read_yaml(Path(__file__).with_name("recipes.yaml"))


def _entry(name: str, entries: Mapping[str, Tree]) -> Tree:
    return _overlay(_recipes()["models"].get(name, {}), entries.get(name, {}))


def _overlay(base: Tree, changes: Tree) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        both_trees = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_trees else value
    return merged
