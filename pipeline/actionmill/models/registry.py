"""Finds a model's network, built in or in a user's file, and checks its options."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from actionmill.config.validation import validate
from actionmill.errors import InputError, suggest
from actionmill.models import user_network
from actionmill.models.model_settings import AUTO, AUTO_EVENTS, Model
from actionmill.models.options import NetworkOptions
from actionmill.storage.files import digest, read_json, write_json
from actionmill.storage.source_code import source_key

# Modules of actionmill.models, each with `Options` and `build`. Planning imports them, so they
# import torch only inside `build`.
BUILT_IN = [
    "dualstream",
    "hdca",
    "htb_resnest",
    "twostream",
]


class CheckedOptions(NamedTuple):
    values: dict[str, Any]  # with the defaults filled in
    files: list[str]  # local files whose content decides the result
    has_backbone: bool


def find_network(network: str) -> Path:
    """The file of a built-in network's name, or of a path that ends in .py."""
    if network in (*BUILT_IN, AUTO, AUTO_EVENTS):
        return Path(str(import_module(f"actionmill.models.{network}").__file__))
    if network.endswith(".py") and Path(network).is_file():
        return Path(network)
    raise _unknown(network)


@contextmanager
def network_module(network: str, project: Path = Path()) -> Iterator[ModuleType]:
    if network in (*BUILT_IN, AUTO, AUTO_EVENTS):
        yield import_module(f"actionmill.models.{network}")
        return
    with user_network.imported(project / network, project) as module:
        if not hasattr(module, "build"):
            raise _unknown(network)
        yield module


def check_options(model: Model, name: str) -> CheckedOptions:
    """Validates the options of the model `name`.

    A user's file imports torch, which takes seconds. So its answer is kept until its code or the
    options change, and a plan with nothing to do stays quick.
    """
    path = find_network(model.network)
    if model.network in (*BUILT_IN, AUTO, AUTO_EVENTS):
        return _check_options(model, name)
    memo = Path(".work/options", f"{digest(source_key(path), repr(model.options))}.json")
    with suppress(OSError, TypeError, ValueError):
        return CheckedOptions(**read_json(memo))
    checked = _check_options(model, name)
    with suppress(OSError):  # a project that is only read goes on without it
        write_json(memo, checked._asdict())
    return checked


def _check_options(model: Model, name: str) -> CheckedOptions:
    with network_module(model.network) as module:
        kind = getattr(module, "Options", NetworkOptions)
        options = validate(kind, model.options, ("models", name, "options"))
    for key, backbone in options.backbones().items():
        if backbone.weights and not backbone.pretrained:
            raise InputError(
                f"params.yaml: models.{name}.options.{key} names `weights`, but `pretrained` "
                "is false. Set it to true, or remove the weights."
            )
    values = options.model_dump(mode="json")
    return CheckedOptions(values, options.files(), bool(options.backbones()))


def _unknown(network: str) -> InputError:
    return InputError(
        f"params.yaml: network '{network}' is neither built in nor a .py file that defines "
        f"`build`. {suggest(network, BUILT_IN)}"
    )
