"""What one sample costs in a training pass, measured on the network itself."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.flop_counter import FlopCounterMode

from actionmill.models import tuning
from actionmill.models.network import Network
from actionmill.runtime.devices import Hardware

if TYPE_CHECKING:
    from actionmill.inputs.base import Input

# Peak memory over that of the activations held: gradients in flight, and fragmentation.
_PEAK_OVER_HELD = 1.6
_SAMPLES = 2  # the fewest that batch norm takes


class Footprint(NamedTuple):
    """Per sample. A GMAC is a billion multiply-adds."""

    gmacs: float  # of the forward pass through the pathways that train
    frozen_gmacs: float  # and through those that do not
    peak_bytes: float
    peak_bytes_recomputing: float


def measure(network: Network, kinds: Mapping[str, Input], hardware: Hardware) -> Footprint:
    """From a pass through a copy, which leaves the statistics alone and keeps no activation."""
    inputs = {
        name: tuning.channels_last(torch.zeros(_SAMPLES, *kind.shape, device=hardware.device))
        for name, kind in kinds.items()
    }
    frozen = network.pathways_where(frozen=True).values()
    network = copy.deepcopy(network, {id(each): each for each in frozen}).train()
    with torch.no_grad(), FlopCounterMode(display=False) as frozen_flops, hardware.autocast():
        for pathway in (each for each in frozen if inputs.keys() >= set(each.reads)):
            pathway.eval()(*(inputs[name][:1] for name in pathway.reads))
    counted = {StorageWeakRef(parameter.untyped_storage()) for parameter in network.parameters()}
    kept: Counter[int] = Counter()  # bytes, by the block that keeps them
    block_inputs: list[int] = []

    def note(tensor: Tensor) -> None:
        if (storage := StorageWeakRef(tensor.untyped_storage())) not in counted:
            counted.add(storage)
            kept[len(block_inputs)] += tensor.untyped_storage().nbytes()

    for block in network.trained_blocks():
        block.register_forward_pre_hook(lambda _, given: block_inputs.append(given[0].nbytes))
    with (
        torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)),
        FlopCounterMode(display=False) as flops,
        hardware.autocast(),
    ):
        network(inputs)
    return Footprint(
        flops.get_total_flops() / 2e9 / _SAMPLES,
        frozen_flops.get_total_flops() / 2e9,
        _PEAK_OVER_HELD * kept.total() / _SAMPLES,
        _PEAK_OVER_HELD * (sum(block_inputs) + max(kept.values(), default=0)) / _SAMPLES,
    )
