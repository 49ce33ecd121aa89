"""Linear layers that ONNX Runtime multiplies in int8."""

import torch
from torch import Tensor, nn

from actionmill.models import tuning
from actionmill.models.encoders.layers import FrozenLinear

_BLOCK = 128  # weights, and activations, that share a scale; so a huge channel spoils few others
_ZERO = 128
_INT8_ARITHMETIC = 4  # ONNX Runtime's accuracy level


class BlockInt8Linear(nn.Module):
    """It can only be exported."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        blocks = weight.detach().float().unflatten(1, (-1, _BLOCK))
        scales = blocks.abs().amax(2, keepdim=True).clamp_min(1e-20) / 127
        self.integers = nn.Buffer((blocks / scales).round_().add_(_ZERO).byte())
        self.scales, self.bias = (
            nn.Buffer(scales.flatten()),
            None if bias is None else nn.Buffer(bias.detach().clone()),
        )

    def forward(self, x: Tensor) -> Tensor:
        outputs, blocks, _ = self.integers.shape
        layout = {"K": blocks * _BLOCK, "N": outputs, "bits": 8, "block_size": _BLOCK}
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            (x, self.integers, self.scales),
            {**layout, "accuracy_level": _INT8_ARITHMETIC},
            dtype=x.dtype,
            shape=(*x.shape[:-1], outputs),
            version=1,
        )
        return product if self.bias is None else product + self.bias


def use_int8(network: nn.Module) -> None:
    def replacement(layer: nn.Module) -> nn.Module:
        if type(layer) in (nn.Linear, FrozenLinear):
            weight, bias = layer.state_dict()["weight"], layer.state_dict().get("bias")
            if weight.shape[1] % _BLOCK == 0 and len(weight) >= _BLOCK:
                return BlockInt8Linear(weight, bias)
        return layer

    tuning.replace_layers(network, replacement)
