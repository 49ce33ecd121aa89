"""Builds networks from their files, and stores trained ones as safetensors and JSON."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actionmill.errors import InputError
from actionmill.models.card import REMEDY, ModelCard
from actionmill.models.model_settings import Model
from actionmill.models.network import Network
from actionmill.models.options import NetworkOptions
from actionmill.models.registry import network_module
from actionmill.storage import migration
from actionmill.storage.files import replacing
from actionmill.storage.paths import RunFolder
from actionmill.storage.source_code import own_code


def build_network(model: Model, classes: int, project: Path = Path()) -> Network:
    with network_module(model.network, project) as module:
        options = getattr(module, "Options", NetworkOptions).model_validate(model.options)
        network: Network = module.build(options, model.inputs, classes)
    read = {name for pathway in network.pathways.values() for name in pathway.reads}
    if read != set(model.inputs.declared()):
        raise InputError(
            f"params.yaml: network '{model.network}' reads {' and '.join(sorted(read)) or 'none'} "
            "of the inputs. Declare exactly these under the model's `inputs`."
        )
    return network


def save_model(run: RunFolder, network: Network, card: ModelCard) -> None:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(run.weights) as partial:
        partial.write_bytes(save(weights))
    card.write(run)


def load_weights(run: RunFolder) -> dict[str, Tensor]:
    try:
        return load_file(run.weights)
    except SafetensorError:
        raise InputError(f"{run.weights} is damaged. {REMEDY}") from None


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes a second for a large network."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return kwargs["tensor"] if func is nn.init.kaiming_uniform_ else func(*args, **kwargs or {})


def _project_with_its_code(run: RunFolder, card: ModelCard) -> Path:
    """The folder with a user's network: the project above the model, or the current one."""
    name = card.settings["network"]
    folders = [*run.enclosing_projects, Path()]
    project = next((folder for folder in folders if (folder / name).is_file()), None)
    if changed := _changed_file(name, project, card.own_code) if project else name:
        raise InputError(
            f"{run.path} needs {changed} as it was in training, in the project's folder. Bring "
            "that version back, or train the model again."
        )
    assert project
    return project


def _changed_file(network: str, project: Path, stored: dict[str, str] | str | None) -> str | None:
    if not isinstance(stored, dict):
        return migration.changed_code(network, project, stored)
    now = own_code(project / network, project)
    return next((file for file in {**stored, **now} if stored.get(file) != now.get(file)), None)


def load_model(run: RunFolder) -> tuple[Network, ModelCard]:
    card = ModelCard.read(run)
    is_own = card.settings["network"].endswith(".py")
    project = _project_with_its_code(run, card) if is_own else Path()
    with _WithoutRandomWeights():
        network = build_network(Model.model_validate(card.settings), len(card.classes), project)
    network.load_state_dict(load_weights(run))
    return network.eval(), card
