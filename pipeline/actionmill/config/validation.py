"""Reads YAML into typed settings, and names the key and the remedy when it cannot."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from actionmill.config.settings import Settings
from actionmill.errors import InputError, suggest

S = TypeVar("S", bound=Settings)


def read_yaml(path: Path) -> Any:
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


def validate(kind: type[S], tree: object, where: tuple[str, ...]) -> S:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        # A mistyped key is also a missing one; the unknown spelling is the better clue.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_explain(kind, first, where)) from None


def _explain(kind: type[Settings], problem: ErrorDetails, where: tuple[str, ...]) -> str:
    location = [
        str(part) for part in problem["loc"] if not re.search(r"\[|^constrained-", str(part))
    ]
    heading = f"params.yaml: {'.'.join([*where, *location]) or 'the top level'}"
    if problem["type"] == "extra_forbidden":
        holder: Any = kind
        for parent in location[:-1]:
            is_mapping = get_origin(holder) is dict
            inner = get_args(holder)[1] if is_mapping else holder.model_fields[parent].annotation
            holder = inner if get_origin(inner) is dict else (get_args(inner) or [inner])[0]
        keys = [*holder.model_fields, *holder.other_keys]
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


def dotted_keys(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting of a tree with its whole name, such as `train.lr`."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
