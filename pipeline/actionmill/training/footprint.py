"""What one sample costs in a training pass, measured on the network itself."""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.flop_counter import FlopCounterMode

from actionmill.models.network import Network
from actionmill.runtime.devices import Hardware

# Peak memory over that of the activations held: gradients in flight, and fragmentation.
_PEAK_OVER_HELD = 1.6


class Footprint(NamedTuple):
    gmacs: float  # forward
    peak_bytes: float
    peak_bytes_recomputing: float


def measure(network: Network, inputs: Mapping[str, Tensor], hardware: Hardware) -> Footprint:
    """From a pass through a copy, which leaves the statistics alone and keeps no activation."""
    unused = {id(each): each for each in network.pathways_where(frozen=True).values()}
    network = copy.deepcopy(network, unused).train()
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
    samples = len(next(iter(inputs.values())))
    return Footprint(
        flops.get_total_flops() / 2e9 / samples,
        _PEAK_OVER_HELD * kept.total() / samples,
        _PEAK_OVER_HELD * (sum(block_inputs) + max(kept.values(), default=0)) / samples,
    )
