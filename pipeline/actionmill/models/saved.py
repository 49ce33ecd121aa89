"""Builds networks from their files, and stores trained ones as safetensors and JSON."""

import importlib.util
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actionmill.datasets.clips import Seen, seen_in
from actionmill.errors import InputError
from actionmill.files import replacing, stored_json, write_json
from actionmill.models.network import Network
from actionmill.network_files import find_network, source_key
from actionmill.runs import RunFolder
from actionmill.settings import Model, NetworkOptions

FORMAT = 2
_REMEDY = "Run `dvc checkout`, or snakemake to train it again."


def build_network(model: Model, classes: int) -> Network:
    if model.network.endswith(".py"):
        path = find_network(model.network).resolve()
        sys.path.insert(0, str(path.parent))  # as for a script, so that it finds its neighbours
        # Under a name of its own: two projects may each have a net.py.
        spec = importlib.util.spec_from_file_location(f"{path.stem}_{source_key(path)[:8]}", path)
        assert spec
        assert spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(f"actionmill.models.{model.network}")
    options = getattr(module, "Options", NetworkOptions).model_validate(model.options)
    network: Network = module.build(options, model.inputs, classes)
    read = {name for pathway in network.pathways.values() for name in pathway.reads}
    if read != set(model.inputs.declared()):
        raise InputError(
            f"params.yaml: network '{model.network}' reads {' and '.join(sorted(read)) or 'none'} "
            "of the inputs. Declare exactly these under the model's `inputs`."
        )
    return network


@dataclass(frozen=True)
class ModelCard:
    """Everything about a trained model but its weights."""

    settings: dict[str, Any]  # network, options, inputs and train
    frames: dict[str, Any]  # the caps of the cache that it was trained from
    classes: list[str]
    dataset: str
    protocol: str
    split: int
    training: dict[str, Any]  # how the run went
    stream_weights: dict[str, float]
    trained_on: dict[str, str]  # each clip's name and its video's SHA-256
    validated_on: dict[str, str]
    inherited: list[Seen] = field(default_factory=list)  # by the models that it was tuned from
    own_code: str | None = None  # the key of a network file of the user's
    clip_seconds: float = 4  # the median length of its training clips

    @property
    def seen(self) -> list[Seen]:
        own = (self.trained_on | self.validated_on).items()
        return [*self.inherited, *(seen_in(name, sha256) for name, sha256 in own)]

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        with stored_json(run.card, FORMAT, _REMEDY) as stored:
            return cls(**stored)


def save_model(run: RunFolder, network: Network, card: ModelCard) -> None:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(run.weights) as partial:
        partial.write_bytes(save(weights))
    write_json(run.card, {"format": FORMAT, **asdict(card)})


def load_weights(run: RunFolder) -> dict[str, Tensor]:
    try:
        return load_file(run.weights)
    except SafetensorError:
        raise InputError(f"{run.weights} is damaged. {_REMEDY}") from None


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes a second for a large network."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return kwargs["tensor"] if func is nn.init.kaiming_uniform_ else func(*args, **kwargs or {})


def _own_network_file(run: RunFolder, card: ModelCard) -> Path:
    """It is named from the project's folder, which is above the model or is the current one."""
    name = card.settings["network"]
    places = [folder / name for folder in [*run.path.absolute().parents[2:3], Path()]]
    file = next(filter(Path.is_file, places), None)
    if file is None or card.own_code not in (None, source_key(file, own_only=True)):
        raise InputError(
            f"{run.path} needs {name} as it was in training, in the project's folder. Bring that "
            "version back, or train the model again."
        )
    return file


def load_model(run: RunFolder) -> tuple[Network, ModelCard]:
    card = ModelCard.read(run)
    settings = card.settings
    if settings["network"].endswith(".py"):
        settings = settings | {"network": str(_own_network_file(run, card))}
    with _WithoutRandomWeights():
        network = build_network(Model.model_validate(settings), len(card.classes))
    network.load_state_dict(load_weights(run))
    return network.eval(), card
