"""Stable sorting along the last axis, and its inverse."""

import numpy as np
import torch
from torch import Tensor


def ascending_order(keys: Tensor) -> Tensor:
    """The indices that sort float32 keys. Equal keys keep their order."""
    keys = keys.detach()
    if torch.compiler.is_exporting():  # the exporter knows no stable sort; ONNX's own is stable
        return keys.sort(dim=-1).indices
    if (
        keys.device.type == "cpu"
        and keys.dtype == torch.float32
        and not torch.compiler.is_compiling()
    ):
        return _order_by_numpy(keys)
    return keys.argsort(dim=-1, stable=True)


def _order_by_numpy(keys: Tensor) -> Tensor:
    """NumPy sorts integers with vector instructions, many times as fast as torch sorts on a CPU.

    Each integer holds a key's bits above its place, which also makes the sort stable.
    """
    bits = (keys + 0.0).contiguous().view(torch.int32)  # adding zero turns -0 into 0
    bits ^= (bits >> 31).bitwise_and_(0x7FFFFFFF)  # negative floats count down
    packed = torch.add(torch.arange(keys.shape[-1]), bits, alpha=2**32)
    np.ndarray.sort(packed.numpy())
    return packed.bitwise_and_(0xFFFFFFFF)


def frame_order(frames: Tensor) -> Tensor:
    """For (..., H, W), the flat indices (..., H × W) that sort each column and then each row."""
    rows = ascending_order(frames.mT).mT
    columns = ascending_order(frames.gather(-2, rows))
    return torch.add(columns, rows.gather(-1, columns), alpha=frames.shape[-1]).flatten(-2)


def arrange(values: Tensor, order: Tensor) -> Tensor:
    return values.gather(-1, order.expand_as(values))


def restore(values: Tensor, order: Tensor) -> Tensor:
    """Undoes `arrange`."""
    return torch.empty_like(values).scatter_(-1, order, values)
