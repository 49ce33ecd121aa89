"""What may follow a model's name: `+seed2`, a protocol, or one setting, as in `+train.lr=0.1`."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple, get_args
from urllib.parse import quote, unquote

from actionmill.config.settings import Protocol, Scalar
from actionmill.errors import InputError, suggest


class Variant(NamedTuple):
    model: str  # as the study names it
    swept: dict[str, Scalar]


def suffix_for(key: str, value: Scalar) -> str:
    """An underscore would end the dataset's name, so keys have hyphens and values are escaped."""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"+{key.replace('_', '-')}={quote(text, safe='').replace('_', '%5F')}"


def changes_by(suffix: str, name: str) -> dict[str, Any]:
    """The settings that one suffix of `name` changes, as a tree."""
    if seed := re.fullmatch(r"seed(\d+)", suffix):
        return {"train": {"seed": int(seed[1])}}
    if suffix in get_args(Protocol):
        return {"protocol": suffix}
    key, equals, text = suffix.partition("=")
    if not equals:
        nearest = suggest(suffix, [*get_args(Protocol), "seed1"])
        raise InputError(f"'{name}': '{suffix}' is no protocol and no seed. {nearest}")
    tree: Any = unquote(text)
    with suppress(ValueError):
        tree = json.loads(tree)
    for part in reversed(key.split(".")):
        tree = {part.replace("-", "_"): tree}
    return tree
