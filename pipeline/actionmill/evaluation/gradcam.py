"""Grad-CAM: a heat map of the regions of an input that support a class."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from actionmill.models.network import Pathway


def grad_cam(pathway: Pathway, inputs: Sequence[Tensor], which: int, label: int) -> Tensor | None:
    """Returns a map (frames, h, w) from 0 to 1 for class `label` over `inputs[which]`.

    The inputs are batches of one sample. The result is None if no layer has a spatial grid. The
    pathway's weights must not require gradients: `requires_grad` then marks exactly the outputs
    that depend on this input.
    """
    outputs: list[tuple[nn.Module, Tensor]] = []

    def record(layer: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor) and output.requires_grad:
            outputs.append((layer, output))

    with ExitStack() as hooks, torch.enable_grad():
        for layer in pathway.explained_layers():
            hooks.callback(layer.register_forward_hook(record).remove)
        given = [x.detach().requires_grad_(number == which) for number, x in enumerate(inputs)]
        logits = pathway(*(x.clone() for x in given)).logits[0]  # a network may write in place
        margin = logits[label] - logits.mean()  # softmax ignores what all logits share
    if not margin.requires_grad:
        return None
    prefixes = dict(_prefix_tokens(pathway))
    for layer, output in reversed(outputs):
        values = _as_grid(output.detach(), prefixes.get(layer))
        if values is None:
            continue
        (gradient,) = torch.autograd.grad(margin, output, retain_graph=True, allow_unused=True)
        gradients = None if gradient is None else _as_grid(gradient, prefixes.get(layer))
        # If a transformer classifies from its class token, its last patches have no gradient.
        if gradients is not None and gradients.any():
            heat = (values * gradients.mean((0, 1, 2))).sum(-1).relu()
            return heat / heat.max().clamp_min(torch.finfo(heat.dtype).tiny)
    return None


def _prefix_tokens(pathway: Pathway) -> Iterator[tuple[nn.Module, int]]:
    """Each layer of a transformer, with the number of tokens before the patches, as timm has it."""
    for owner in pathway.modules():
        if (count := getattr(owner, "num_prefix_tokens", None)) is not None:
            yield from ((layer, count) for layer in owner.modules())


def _as_grid(x: Tensor, prefix_tokens: int | None) -> Tensor | None:
    """Reshapes to (frames, h, w, channels), taking two equal axes as h and w; else None."""
    if x.dim() == 3 and prefix_tokens is not None:
        patches = x[:, prefix_tokens:]
        width = math.isqrt(patches.shape[1])
        is_square = width > 1 and width**2 == patches.shape[1]
        return patches.unflatten(1, (width, width)) if is_square else None
    if x.dim() not in (4, 5):
        return None
    for grid in x.movedim(1, -1), x:
        if grid.shape[-3] == grid.shape[-2] > 1:
            return grid.flatten(0, -4)
    return None
