"""Compares a tuned training step on the device with the plain network in fp32 on the CPU."""

from __future__ import annotations

import copy
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from actionmill.doctor.subjects import RandomSamples, Subject
from actionmill.runtime.devices import Hardware, to_device
from actionmill.training.step import Stepper

_CLIPS = 4
# Until the CUDA graph is recorded, and fp16's loss scale has come down far enough.
_WARM_UP_STEPS = {"cuda": 12}
_PLAIN_DESCENT = {"optimizer": "sgd", "lr": 1, "lr_batch": None, "momentum": 0, "weight_decay": 0}
_FULL_RATE = {"schedule": "cosine", "warmup": 0, "micro_batch": None}
FP32_ON_THE_CPU = Hardware(torch.device("cpu"), bf16=False, threads=1, workers=0)


class Step(NamedTuple):
    loss: float
    gradients: dict[str, Tensor]  # by parameter, on the CPU

    def loss_error(self, reference: Step) -> float:
        return abs(self.loss / reference.loss - 1)

    def gradient_error(self, reference: Step) -> float:
        """The distance between the two gradients, as a share of the reference's length."""
        ours, theirs = (
            torch.cat([each.flatten() for each in step.gradients.values()]).double()
            for step in (self, reference)
        )
        return float((ours - theirs).norm() / theirs.norm())


class Comparison:
    """Takes the same step in several ways, each from the same weights."""

    def __init__(self, subject: Subject) -> None:
        self._network = subject.network
        self._samples: Any = RandomSamples(subject, _CLIPS, **_PLAIN_DESCENT, **_FULL_RATE)
        for layer in self._network.modules():
            if isinstance(layer, nn.modules.dropout._DropoutNd):
                layer.p = 0
            # With half of the ReLUs shut, a deep random network turns rounding into noise.
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.affine:
                nn.init.constant_(layer.bias, 1)
        for parameter in self._network.parameters():
            if not parameter.any():  # a block that starts as the identity lets no gradient in
                nn.init.normal_(parameter, std=0.1 / parameter[0].numel() ** 0.5)

    def sensitivity(self, reference: Step) -> float:
        """How far the gradient moves when the weights' last digits change, as rounding would."""
        nudged = copy.deepcopy(self)
        for parameter in nudged._network.parameters():
            parameter.data *= 1 + 1e-6 * torch.randn_like(parameter)
        return nudged.plain_step().gradient_error(reference)

    def plain_step(self, hardware: Hardware = FP32_ON_THE_CPU) -> Step:
        network = copy.deepcopy(self._network).to(hardware.device)
        packed, labels = to_device(self._samples.draw(0), hardware.device)
        inputs = {
            name: kind.batch(packed[name]) for name, kind in self._samples.reader.inputs.items()
        }
        with hardware.autocast():
            outputs = network(inputs)
        loss = torch.stack(list(network.losses(outputs, labels).values())).sum()
        loss.backward()
        learning = ((name, each.grad) for name, each in network.named_parameters())
        return Step(loss.item(), {name: grad.cpu() for name, grad in learning if grad is not None})

    def tuned_step(self, hardware: Hardware, **runtime: bool) -> Step:
        """The gradients are read off the weights' change, so the optimiser is checked too."""
        network: Any = copy.deepcopy(self._network)
        network.frozen_after_warmup = list
        step = Stepper(network, self._samples, hardware)
        settings: Any = SimpleNamespace(**{"compile": False, "recompute": False, **runtime})
        step.tune(settings)
        for seed in range(_WARM_UP_STEPS.get(hardware.device.type, 0)):
            step(self._samples.draw(seed + 1), progress=1)  # where the rate is zero
        learning = {name: each for name, each in network.named_parameters() if each.requires_grad}
        before = {name: each.detach().clone() for name, each in learning.items()}
        loss = step(self._samples.draw(0), progress=0)["loss"].item()
        return Step(loss, {name: (before[name] - learning[name].detach()).cpu() for name in before})
