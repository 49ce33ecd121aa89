"""The processes that share one job. Each function also works in a process that is alone."""

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain, zip_longest
from typing import TypeVar

import torch
from torch import Tensor, distributed
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed.nn.functional import all_gather
from torch.distributed.rendezvous import rendezvous

T = TypeVar("T")

_PATIENCE = timedelta(hours=2)  # one share of a large test set may take much longer than another


def join(device: str) -> None:
    """Meets the other processes, if this one was started among several."""
    if "ACTIONMILL_LAUNCHER" in os.environ and not distributed.is_initialized():
        if device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
        store, own, size = next(rendezvous("env://", timeout=_PATIENCE))
        os.environ.setdefault("GLOO_SOCKET_IFNAME", _interface_to_the_others(store, own, size))
        group_store = PrefixStore("group", store)
        distributed.init_process_group(
            backend, timeout=_PATIENCE, store=group_store, rank=own, world_size=size
        )


def _interface_to_the_others(store: Store, own: int, size: int) -> str:
    """Gloo would go by the host name, which often resolves to loopback or to nothing."""
    import psutil

    address = _own_address_towards(os.environ["MASTER_ADDR"])
    if own == size - 1:
        store.set("last address", address)
    if os.environ["GROUP_RANK"] == "0":  # the master's own node
        address = _own_address_towards(store.get("last address").decode())
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, each in interfaces if address in (a.address for a in each)), "lo")


def _own_address_towards(host: str) -> str:
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
    ) as udp:
        udp.connect((host, 1))  # which picks a route, and sends nothing
        return udp.getsockname()[0]


def leave() -> None:
    """Without this, a process that exits may hang, or abort after its work is done."""
    if distributed.is_initialized():
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share_of(items: Sequence[T]) -> Sequence[T]:
    """This process's items. None is repeated to even the shares out."""
    return items[rank() :: count()]


def reunite(results: list[T]) -> list[T]:
    """Every process's results on its `share_of` some items, in the order of those items."""
    if count() == 1:
        return results
    shares: list[list[T]] = [[] for _ in range(count())]
    distributed.all_gather_object(shares, results)
    return [each for each in chain(*zip_longest(*shares)) if each is not None]


def whole_batch(part: Tensor) -> Tensor:
    """Every process's rows of a tensor. Gradients flow back to each."""
    return part if count() == 1 else torch.cat(all_gather(part.contiguous()))


def on_any(condition: bool) -> bool:
    if count() == 1:
        return condition
    flag = torch.tensor(int(condition))
    distributed.all_reduce(flag)
    return bool(flag)
