"""Reads params.yaml, lays it over the built-in recipes, and checks it before any job starts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from actionmill.errors import InputError, suggest
from actionmill.network_files import find_network, options_class
from actionmill.settings import FrameSettings, IndexSettings, Model, Runtime, Settings

S = TypeVar("S", bound=Settings)
Tree = dict[str, Any]

MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*")


class Experiments(Settings):
    demo: tuple[str, ...] = ()
    main: tuple[str, ...] = ()


class Params(Settings):
    experiments: Experiments = Experiments()
    datasets: tuple[str, ...] = ()
    frames: FrameSettings = FrameSettings()
    index: IndexSettings = IndexSettings()
    runtime: Runtime = Runtime()
    models: dict[str, Tree | None] = Field(default_factory=dict)

    @property
    def listed(self) -> tuple[str, ...]:
        return self.experiments.demo + self.experiments.main


@dataclass(frozen=True)
class Paper:
    """The published recipe that a model descends from."""

    claims: Mapping[str, float]  # top-1 by dataset
    departures: tuple[str, ...]  # settings that differ from the paper's


class Catalog:
    """The project's settings, with every model resolved and checked."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self.params = _validate(Params, _read_yaml(path), ())
        self._entries = {name: entry or {} for name, entry in self.params.models.items()}
        for name in self._entries:
            if not MODEL_NAME.fullmatch(name):
                raise InputError(
                    f"params.yaml: models.{name}: a model's name holds only letters, digits, "
                    "dots and hyphens. Rename it."
                )
            self.model(name)

    @property
    def model_names(self) -> set[str]:
        return {*_recipes()["models"], *self._entries}

    def model(self, name: str) -> Model:
        return self._resolve(name, self._entries)

    def paper(self, name: str) -> Paper | None:
        claims = _recipes()["published"]
        origin = next((n for n in self._lineage(name, self._entries) if n in claims), None)
        if origin is None:
            return None
        ours, theirs = (
            dict(_leaves({"frames": frames.model_dump(), **model.model_dump(exclude=_FREE)}))
            for frames, model in [
                (self.params.frames, self.model(name)),
                (FrameSettings(), self._resolve(origin, {})),
            ]
        )
        departures = tuple(
            f"{key} is {value}, not {theirs.get(key)}"
            for key, value in ours.items()
            if value != theirs.get(key)
        )
        return Paper(claims[origin], departures)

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

    def _resolve(self, name: str, entries: Mapping[str, Tree]) -> Model:
        tree: Tree = {}
        for ancestor in reversed(self._lineage(name, entries)):
            tree = _overlay(tree, _recipes()["models"].get(ancestor, {}))
            tree = _overlay(tree, entries.get(ancestor, {}))
        tree.pop("base", None)
        if "network" not in tree:
            raise InputError(
                f"params.yaml: models.{name} is not built in, so it needs a `base` or a `network`. "
                + suggest(name, self.model_names - {name})
            )
        model = _validate(Model, tree, ("models", name))
        options = options_class(find_network(model.network))
        checked = _validate(options, model.options, ("models", name, "options"))
        return model.model_copy(update={"options": checked.model_dump(mode="json")})


# A run that differs only in these still follows the paper; its splits are judged apart.
_FREE: Any = {"splits": True, "train": {"seed", "precision"}}


@cache
def _recipes() -> Tree:
    return _read_yaml(Path(__file__).with_name("recipes.yaml"))


def _entry(name: str, entries: Mapping[str, Tree]) -> Tree:
    return _overlay(_recipes()["models"].get(name, {}), entries.get(name, {}))


def _read_yaml(path: Path) -> Any:
    try:
        # DVC's parser: to PyYAML, which Snakemake uses, 1e-4 is a string.
        return YAML(typ="safe").load(path.read_bytes()) or {}
    except FileNotFoundError:
        raise InputError(
            f"There is no {path} here. Go to a project, or make one with `actionmill init DIR`."
        ) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(
            f"{path}{line}: {problem}. Save it as YAML in UTF-8, indented with spaces."
        ) from None


def _overlay(base: Tree, changes: Tree) -> Tree:
    merged = dict(base)
    for key, value in changes.items():
        both_trees = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _overlay(base[key], value) if both_trees else value
    return merged


def _leaves(tree: Tree, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _validate(kind: type[S], tree: object, where: tuple[str, ...]) -> S:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        # A mistyped key is also a missing one; the unknown spelling is the better clue.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_explain(kind, first, where)) from None


def _explain(kind: type[Settings], problem: ErrorDetails, where: tuple[str, ...]) -> str:
    location = [str(part) for part in problem["loc"] if "[" not in str(part)]
    heading = f"params.yaml: {'.'.join([*where, *location]) or 'the top level'}"
    if problem["type"] == "extra_forbidden":
        for parent in location[:-1]:
            annotation: Any = kind.model_fields[parent].annotation
            kind = (get_args(annotation) or [annotation])[0]
        keys = [*kind.model_fields, *["base"] * (kind is Model)]
        return f"{heading} is not a setting. {suggest(location[-1], keys)}"
    if problem["type"] == "missing":
        return f"{heading} is missing. Add it."
    message = {
        "model_type": "Input should be settings, written as `key: value`",
        "dict_type": "Input should be settings, written as `key: value`",
        "tuple_type": "Input should be a list, written as [a, b] or []",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    if isinstance(problem["input"], dict):
        return f"{heading}: {message}."
    return f"{heading} is {problem['input']!r}. {message}."
