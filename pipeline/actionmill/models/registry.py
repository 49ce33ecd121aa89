"""Reads a network's file without importing it, since planning must not wait for torch."""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from actionmill.config.settings import Model, NetworkOptions
from actionmill.errors import InputError, suggest
from actionmill.models.source_code import parse

_BUILT_IN = Path(__file__).with_name("models")
_LIGHT_MODULES = {"typing", "math", "pydantic", "actionmill.config.settings"}


def find_network(network: str) -> Path:
    """The file of a built-in network's name, or of a path that ends in .py."""
    path = Path(network) if network.endswith(".py") else _BUILT_IN / f"{network}.py"
    if path.is_file() and _defines_build(path):
        return path
    built_in = [file.stem for file in _BUILT_IN.glob("*.py") if _defines_build(file)]
    raise InputError(
        f"params.yaml: network '{network}' is neither built in nor a .py file that defines "
        f"`build`. {suggest(network, built_in)}"
    )


def options_of(model: Model) -> NetworkOptions:
    return options_class(find_network(model.network)).model_validate(model.options)


@cache
def options_class(path: Path) -> type[NetworkOptions]:
    """The file's `Options` class, run with only the imports that need no torch."""
    wanted: list[ast.stmt] = [
        node
        for node in parse(path).body
        if (isinstance(node, ast.ClassDef) and node.name == "Options")
        or (isinstance(node, ast.ImportFrom) and node.module in _LIGHT_MODULES)
        or (isinstance(node, ast.Import) and node.names[0].name in _LIGHT_MODULES)
    ]
    namespace: dict[str, Any] = {"__name__": path.stem, "Options": NetworkOptions}
    try:
        exec(compile(ast.Module(wanted, []), path, "exec"), namespace)
    except NameError as error:
        raise InputError(
            f"{path}: {error}. `Options` may use only {', '.join(sorted(_LIGHT_MODULES))}."
        ) from None
    return namespace["Options"]


def _defines_build(path: Path) -> bool:
    return any(
        isinstance(node, ast.FunctionDef) and node.name == "build" for node in parse(path).body
    )
