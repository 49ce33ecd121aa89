"""Grad-CAM: the places in an input that speak for a class."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from actionmill.models.network import Pathway


def grad_cam(pathway: Pathway, inputs: Sequence[Tensor], which: int, label: int) -> Tensor | None:
    """(frames, h, w) from 0 to 1 over `inputs[which]`, in a batch of one sample.

    None if no layer keeps that input's places apart. The pathway's weights must not require
    gradients, so that those outputs that do are the ones computed from this input.
    """
    outputs: list[tuple[nn.Module, Tensor]] = []

    def note(layer: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor) and output.requires_grad:
            outputs.append((layer, output))

    with ExitStack() as hooks, torch.enable_grad():
        for layer in pathway.explained_layers():
            hooks.callback(layer.register_forward_hook(note).remove)
        given = [x.detach().requires_grad_(number == which) for number, x in enumerate(inputs)]
        logits = pathway(*(x.clone() for x in given)).logits[0]  # a network may write in place
        lead = logits[label] - logits.mean()  # what all classes share decides nothing
    if not lead.requires_grad:
        return None
    prefixes = dict(_prefix_tokens(pathway))
    for layer, output in reversed(outputs):
        values = _as_grid(output.detach(), prefixes.get(layer))
        if values is None:
            continue
        (gradient,) = torch.autograd.grad(lead, output, retain_graph=True, allow_unused=True)
        slopes = None if gradient is None else _as_grid(gradient, prefixes.get(layer))
        # A transformer that reads its class token alone has no use for its last patches.
        if slopes is not None and slopes.any():
            heat = (values * slopes.mean((0, 1, 2))).sum(-1).relu()
            return heat / heat.max().clamp_min(torch.finfo(heat.dtype).tiny)
    return None


def _prefix_tokens(pathway: Pathway) -> Iterator[tuple[nn.Module, int]]:
    """Each layer of a transformer, with the number of tokens before the patches, as timm has it."""
    for owner in pathway.modules():
        if (count := getattr(owner, "num_prefix_tokens", None)) is not None:
            yield from ((layer, count) for layer in owner.modules())


def _as_grid(x: Tensor, prefix_tokens: int | None) -> Tensor | None:
    """(frames, h, w, channels). Inputs are square, which gives the axes of places away."""
    if x.dim() == 3 and prefix_tokens is not None:
        patches = x[:, prefix_tokens:]
        side = math.isqrt(patches.shape[1])
        is_square = side > 1 and side**2 == patches.shape[1]
        return patches.unflatten(1, (side, side)) if is_square else None
    if x.dim() not in (4, 5):
        return None
    for grid in x.movedim(1, -1), x:
        if grid.shape[-3] == grid.shape[-2] > 1:
            return grid.flatten(0, -4)
    return None
