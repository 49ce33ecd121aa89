"""Lets numba kernels work on tensors that are float32 or bf16.

NumPy has no bf16. It is the upper half of a float32, and is passed as those bits.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, bfloat16, uint16

from actionmill.runtime.compiling import compiled

Floats = NDArray[np.float32]
Values = NDArray[np.float32 | np.uint16]

kernel = compiled(nogil=True, fastmath=True, error_model="numpy")


def as_array(tensor: Tensor) -> Values:
    """Over the same memory, if the tensor is contiguous."""
    tensor = tensor.detach().contiguous()
    return (tensor.view(uint16) if tensor.dtype == bfloat16 else tensor).numpy()


@kernel
def load(stored: np.float32 | np.uint16) -> np.float32:
    if isinstance(stored, np.uint16):
        return np.uint32(np.uint32(stored) << 16).view(np.float32)
    return stored


@kernel
def stored_like(example: np.float32 | np.uint16, value: np.float32) -> np.float32 | np.uint16:
    if isinstance(example, np.uint16):
        return np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return value
