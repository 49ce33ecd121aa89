"""The networks that the doctor tries, and random batches for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from actionmill.doctor.machine import project_catalog
from actionmill.errors import InputError

if TYPE_CHECKING:
    from actionmill.inputs.loading import Batch
    from actionmill.models.network import Network

CLASSES = 10
SMALL_SIDE = 64

_SGD = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 1e-4, "schedule": "cosine"}
# What the recipes resolve to, for a machine that cannot read settings. A test compares the two.
BARE_RECIPES: dict[str, dict[str, Any]] = {
    "hdca": {
        "network": "hdca",
        "shapes": {"super_image": (3, 672, 672), "clip": (3, 32, 224, 224)},
        "options": {
            **{"spatial_width": 64, "temporal_width": 16, "blocks": [3, 4, 6, 3], "dropout": 0.5},
            **{"alpha": 0.4, "beta": 0.6, "temperature": 0.5},
            **{"projection": None, "spatial": None, "temporal": None},
        },
        "train": {
            **{"lr": 0.01, "lr_batch": None, "batch_size": 32, "micro_batch": None, **_SGD},
            **{"warmup": 0.025, "warmup_rate": None, "decay_only_weights": False},
            **{"epochs": 200, "precision": "auto"},
        },
    },
    "htb-resnest": {
        "network": "htb_resnest",
        "shapes": {"clip": (3, 16, 224, 224)},
        "options": {
            **{"width": 64, "blocks": [3, 2], "hidden": 384, "dropout": 0.5, "channel_drop": 0.3},
            **{"temporal_kernel": 3, "spatial_kernel": 3, "factorised": True, "histogram": True},
            **{"split_attention": True, "freeze": "convolutions", "backbone": None},
        },
        "train": {
            **{"lr": 0.1, "lr_batch": 256, "batch_size": 16, "micro_batch": 4, **_SGD},
            **{"warmup": 0.05, "warmup_rate": 0.1, "decay_only_weights": True},
            **{"epochs": 100, "precision": "auto"},
        },
    },
}


def can_read_settings() -> bool:
    try:
        project_catalog()
    except ModuleNotFoundError:
        return False
    return True


def runtime_settings() -> dict[str, Any]:
    if can_read_settings():
        return project_catalog().params.runtime.model_dump()
    return {"device": "auto", "workers": "auto", "recompute": "auto"}


class Subject(NamedTuple):
    network: Network  # with random weights, so nothing is downloaded
    shapes: Mapping[str, tuple[int, ...]]  # of one sample, by input
    training: Mapping[str, Any]


def build_subject(name: str, *, small: bool = False) -> Subject:
    """A model's full network. If `small`, it reads images of `SMALL_SIDE` pixels."""
    torch.manual_seed(0)
    if name in BARE_RECIPES and not can_read_settings():
        recipe = BARE_RECIPES[name]
        build = import_module(f"actionmill.models.{recipe['network']}").build
        shapes = {
            key: (*shape[:-2], *(side * SMALL_SIDE // 224 for side in shape[-2:]))
            if small
            else shape
            for key, shape in recipe["shapes"].items()
        }
        network = build(SimpleNamespace(**recipe["options"]), None, CLASSES)
        return Subject(network, shapes, recipe["train"])
    from actionmill.models.saved import build_network

    model = project_catalog().model(name)
    if model.is_auto:
        raise InputError(f"{name} trains no network. Name a model such as hdca, or none.")
    inputs = model.inputs.declared()
    if small and not model.network.endswith(".py"):  # a user's network may need its own size
        inputs = {n: i.model_copy(update={"size": SMALL_SIDE}) for n, i in inputs.items()}
        model = model.model_copy(update={"inputs": model.inputs.model_copy(update=inputs)})
    network = build_network(model, CLASSES)
    read = {key for each in network.pathways_where(frozen=False).values() for key in each.reads}
    return Subject(network, {key: inputs[key].shape for key in sorted(read)}, dict(model.train))


@dataclass(frozen=True)
class RandomInput:
    """Stands in for an `Input`. Like frames, its samples travel as bytes."""

    shape: tuple[int, ...]

    def batch(self, parts: list[Tensor]) -> Tensor:
        return (parts[0].float() - 127.5) / 74


class RandomSamples:
    """Stands in for `TrainingSamples`."""

    def __init__(self, subject: Subject, batch_size: int, **changes: object) -> None:
        self.training = SimpleNamespace(**{**subject.training, **changes})
        self.reader = SimpleNamespace(inputs={n: RandomInput(s) for n, s in subject.shapes.items()})
        self.batch_size, self.clips = batch_size, range(batch_size)

    def draw(self, seed: int) -> Batch:
        generator, count = torch.Generator().manual_seed(seed), self.batch_size

        def images(shape: tuple[int, ...]) -> Tensor:
            # Clips differ in contrast, as real ones do. Batch norm would blow up rounding errors
            # among clips that are all alike.
            noise = torch.randint(256, (count, *shape), generator=generator, dtype=torch.uint8)
            return noise // (1 + torch.arange(count, dtype=torch.uint8) % 4).view(
                -1, *[1] * len(shape)
            )

        inputs = {name: [images(each.shape)] for name, each in self.reader.inputs.items()}
        return {**inputs}, torch.randint(3, (count,), generator=generator)
