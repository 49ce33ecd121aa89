"""The optimiser and its learning rate."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    from actionmill.config.settings import Training


def optimizer_for(network: nn.Module, training: Training) -> torch.optim.Optimizer:
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    least_axes = 2 if training.decay_only_weights else 0  # biases and norms' scales have one
    groups = [
        {
            "params": [p for p in learning if p.dim() >= least_axes],
            "weight_decay": training.weight_decay,
        },
        {"params": [p for p in learning if p.dim() < least_axes], "weight_decay": 0.0},
    ]
    if training.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, training.lr, training.momentum, fused=True)
        # Fused SGD leaves its momentum uninitialised if fp16's loss scaler skips the first step.
        for parameter in learning if training.momentum else ():
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return optimizer
    return torch.optim.AdamW(groups, training.lr, fused=True)


def learning_rate(training: Training, progress: float) -> float:
    """A warm-up, then a constant rate or half a cosine down to zero."""
    peak = training.lr * training.batch_size / (training.lr_batch or training.batch_size)
    if progress < training.warmup:
        return peak * (training.warmup_rate or progress / training.warmup)
    if training.schedule == "constant":
        return peak
    decayed = (progress - training.warmup) / (1 - training.warmup)
    return peak * (1 + math.cos(math.pi * decayed)) / 2
