"""Weights laid out once for a CPU's float32 products, which spares repacking them at every step."""

import math
import platform
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

TYPICAL_ROWS = 128
FLOAT16_TOP_EXPONENT = 16
COMPARED_ROWS = 256  # at a time, so that their copies stay in the cache


class FullLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        self.offset = None if bias is None else bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, self.packed, self.offset, "none", [], "")
        return outputs


class HalfStoredLinear(nn.Module):
    """Half the bytes to read. Despite the operator's namespace, inputs, products and sums are all float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, gain: Tensor) -> None:
        super().__init__()
        self.packed, self.gain = torch.ops.quantized.linear_prepack_fp16(weight, bias), gain

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.quantized.linear_dynamic_fp16.default(inputs * self.gain, self.packed)
        return outputs


def packed_linear(weight: Tensor, bias: Tensor | None, gain: Tensor | None = None) -> FullLinear | HalfStoredLinear:
    """`linear(inputs * gain, weight, bias)`. Weights are stored in 16 bits only if that rounds none of them."""
    largest = max(abs(float(end)) for end in weight.aminmax())
    if torch.backends.quantized.engine in ("x86", "fbgemm") and _stores_halves() and largest < 2**FLOAT16_TOP_EXPONENT:
        # A power of two lifts a bfloat16 checkpoint's smallest weights into float16's range, and changes no digit.
        scale = 2.0 ** (FLOAT16_TOP_EXPONENT - math.frexp(largest)[1])
        scaled = weight * scale
        if all(part.equal(part.half().float()) for part in scaled.split(COMPARED_ROWS)):
            return HalfStoredLinear(scaled, bias, (torch.ones(()) if gain is None else gain) / scale)
    return FullLinear(weight if gain is None else weight * gain, bias)


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.float32 and _packs()


def _works(layer: Callable[[Tensor, Tensor], nn.Module]) -> bool:
    """Both kinds of layer rest on private operators, which any release of torch may drop or change."""
    weight, bias, inputs = torch.arange(12.0).view(3, 4), torch.arange(3.0), torch.arange(8.0).view(1, 2, 4)
    try:
        return torch.equal(layer(weight, bias)(inputs), nn.functional.linear(inputs, weight, bias))
    except (AttributeError, RuntimeError, TypeError):
        return False


@cache
def _packs() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and _works(FullLinear)


@cache
def _stores_halves() -> bool:
    return _works(lambda weight, bias: HalfStoredLinear(weight, bias, torch.ones(())))


def pack_linear_layers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, packed_linear(child.weight, child.bias))
            elif type(child) is Conv1D:
                setattr(parent, name, packed_linear(child.weight.T, child.bias))
            elif type(child) is NewGELUActivation:  # the same formula, in one pass over memory and not eight
                setattr(parent, name, nn.GELU(approximate="tanh"))
