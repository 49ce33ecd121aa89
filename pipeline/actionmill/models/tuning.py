"""Faster ways to run a network. None changes what it computes."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch.utils.checkpoint import checkpoint

from actionmill.models import short_clips, strided_depthwise
from actionmill.models.stem import with_fast_stem

Module = TypeVar("Module", bound=nn.Module)

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_LARGE_LAYER = 2**19
_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=_CHANNELS_LAST.get(x.dim(), torch.contiguous_format))


def place(network: Module, device: torch.device) -> Module:
    """Moves a network to the device, with the channels last in memory."""
    network.to(device)
    for parameter in network.parameters():
        if parameter.dim() in _CHANNELS_LAST:
            parameter.data = parameter.data.to(memory_format=_CHANNELS_LAST[parameter.dim()])
    return network


def for_inference(network: Module) -> Module:
    """A copy in evaluation mode, each batch norm folded into the convolution before it."""
    folded = copy.deepcopy(network).eval().requires_grad_(False)
    for layers in [module for module in folded.modules() if type(module) is nn.Sequential]:
        for first, second in pairwise(range(len(layers))):
            conv, norm = layers[first], layers[second]
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and type(norm) in _NORMS:
                layers[first] = fuse_conv_bn_eval(conv, cast(nn.BatchNorm2d, norm))
                layers[second] = nn.Identity()
    return folded


def sharing_weights(network: Module) -> Module:
    """A copy with the same parameters and buffers: training either one trains both.

    Its layers can be replaced or wrapped, while the original stays plain, to be saved and scored.
    """
    tables = [table for each in network.modules() for table in (each._parameters, each._buffers)]
    shared = [*tables, *network.parameters(), *network.buffers()]
    return copy.deepcopy(network, {id(each): each for each in shared})


def replace_layers(network: nn.Module, replacement: Callable[[nn.Module], nn.Module]) -> None:
    """Puts `replacement(layer)` in the place of each layer, at any depth."""
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            parent.register_module(name, replacement(layer))


def _convolution_for_cpu(layer: Any) -> nn.Module:
    kind: type[nn.Conv2d | nn.Conv3d]
    if short_clips.qualifies(layer):
        kind = short_clips.ShortClipConv3d
    elif strided_depthwise.qualifies(layer):
        kind = strided_depthwise.StridedDepthwise
    else:
        return layer
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    faster = kind(layer.in_channels, layer.out_channels, *shape, device="meta")
    faster.weight, faster.bias = layer.weight, layer.bias
    return faster


def for_bf16_training_on_cpu(network: nn.Module) -> None:
    replace_layers(network, _convolution_for_cpu)
    for module in network.modules():
        if getattr(module, "fused_attn", False):  # timm's; here the fused kernel is the slower one
            module.fused_attn = False  # type: ignore[assignment]
        if type(module) is nn.ReLU6:  # in place, it first copies its input for the backward pass
            module.inplace = False


def fold_stems(network: nn.Module) -> None:
    """For a CPU in bf16. It adds multiplications by zero, so count a network's work before it."""
    for layers in [module for module in network.modules() if type(module) is nn.Sequential]:
        for name, layer in list(layers.named_children()):
            layers.register_module(name, with_fast_stem(layer))


def synchronise_batch_norms(network: nn.Module) -> None:
    """Has them share their statistics among the GPUs."""
    # torch's own converter drops the activation that timm keeps inside a batch norm.
    from timm.layers.norm_act import convert_sync_batchnorm

    convert_sync_batchnorm(network)


def for_compiling(network: nn.Module) -> None:
    """Avoids Inductor's wrong gradient for a pooling window that overhangs (pytorch#198119)."""
    for layer in network.modules():
        is_average = isinstance(layer, nn.AvgPool1d | nn.AvgPool2d | nn.AvgPool3d)
        if is_average and not torch.tensor(layer.padding).any():
            layer.count_include_pad = False  # type: ignore[assignment]  # no padding to count


def cast_large_layers(network: nn.Module) -> None:
    """To bf16, once: autocast would do the same to their weights in every pass."""
    for layer in network.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= _LARGE_LAYER:
            layer.bfloat16()


class Recomputed(nn.Module):
    """A block that keeps only its input, and runs again for the backward pass."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, *inputs: Tensor) -> Tensor:
        return checkpoint(
            self.block,
            *inputs,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), self._statistics_held()),
        )

    @contextmanager
    def _statistics_held(self) -> Iterator[None]:
        # The second run must not count the batch in the running statistics again.
        before = [buffer.clone() for buffer in self.buffers()]
        try:
            yield
        finally:
            for buffer, value in zip(self.buffers(), before, strict=True):
                buffer.data.copy_(value)
