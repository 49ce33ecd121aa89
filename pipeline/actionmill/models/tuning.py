"""Faster ways to run a network. None changes what it computes or the names of its weights."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

from actionmill.models.network import Network

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=_CHANNELS_LAST.get(x.dim(), torch.contiguous_format))


def place(network: Network, device: torch.device) -> Network:
    """Moves a network to the device, in the layout and with the kernels that are fastest there."""
    network.to(device)
    for parameter in network.parameters():
        if parameter.dim() in _CHANNELS_LAST:
            parameter.data = parameter.data.to(memory_format=_CHANNELS_LAST[parameter.dim()])
    if device.type == "cpu":
        for module in network.modules():
            if type(module) is nn.Conv3d and module.padding_mode == "zeros":
                module.__class__ = PlanarConv3d
    return network


class PlanarConv3d(nn.Conv3d):
    """Runs as a 2D convolution where the kernel is flat in time or in space.

    With channels last the reshapes copy nothing, and the CPU's 2D kernels are several times faster.
    """

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.padding, str):
            return super().forward(x)
        in_time, *in_space = zip(self.kernel_size, self.stride, self.padding, strict=True)
        if in_time[0] == 1 and in_time[2] == 0:
            frames = x[:, :, :: self.stride[0]].transpose(1, 2).flatten(0, 1)
            y = self._planar(frames, self.weight[:, :, 0], slice(1, 3))
            return y.unflatten(0, (len(x), -1)).transpose(1, 2)
        if in_space == [(1, 1, 0)] * 2:
            y = self._planar(x.flatten(3), self.weight.flatten(3), slice(0, 2))
            return y.unflatten(3, x.shape[3:])
        return super().forward(x)

    def _planar(self, x: Tensor, weight: Tensor, axes: slice) -> Tensor:
        geometry: tuple[Any, Any, Any] = self.stride[axes], self.padding[axes], self.dilation[axes]
        return functional.conv2d(x, weight, self.bias, *geometry, self.groups)


def for_inference(network: Network) -> Network:
    """A copy in evaluation mode, each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(network).eval().requires_grad_(False)
    for layers in [module for module in folded.modules() if type(module) is nn.Sequential]:
        for first, second in pairwise(range(len(layers))):
            conv, norm = layers[first], layers[second]
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and type(norm) in _NORMS:
                layers[first] = fuse_conv_bn_eval(conv, cast(nn.BatchNorm2d, norm))
                layers[second] = nn.Identity()
    return folded


def recomputing(block: nn.Module, forward: Callable[..., Any]) -> Callable[..., Any]:
    """A block's `forward`, made to keep only its input and run again for the backward pass."""

    @contextmanager
    def statistics_held() -> Iterator[None]:
        # The second run must not count the batch in the running statistics again.
        before = [buffer.clone() for buffer in block.buffers()]
        try:
            yield
        finally:
            for buffer, value in zip(block.buffers(), before, strict=True):
                buffer.data.copy_(value)

    return partial(
        checkpoint,
        forward,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), statistics_held()),
    )
