"""Linear layers for a CPU's float32 products. A small model's weights are laid out once, and a large one's stay put."""

import math
import platform
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

LINEAR_KINDS = (nn.Linear, Conv1D)
TYPICAL_ROWS = 128
FLOAT16_TOP_EXPONENT = 16
COMPARED_ROWS = 256  # at a time, so that their copies stay in the cache
# Packing takes a copy of the weights and seconds for each 100 million, and its gain shrinks as the matrices grow.
LARGE_WIDTH = 1024
TILE_VALUES = 2**21  # widened at a time, so that the product finds them in the cache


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


class InPlaceLinear(nn.Module):
    """Reads the weights where they lie. Those in 16 bits are widened to float32 a tile at a time, which is exact."""

    def __init__(self, weight: Tensor, bias: Tensor | None, scratch: Tensor) -> None:
        super().__init__()
        self.scratch = scratch
        rows = len(weight) if weight.dtype == torch.float32 else len(scratch) // weight.shape[1]
        self.tiles = weight.detach().contiguous().split(rows)
        self.offsets = [None] * len(self.tiles) if bias is None else bias.detach().split(rows)

    def forward(self, inputs: Tensor) -> Tensor:
        parts = [
            torch.ops.mkldnn._linear_pointwise.default(inputs, self._widened(tile), offset, "none", [], "")
            for tile, offset in zip(self.tiles, self.offsets, strict=True)
        ]
        outputs: Tensor = torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
        return outputs

    def _widened(self, tile: Tensor) -> Tensor:
        return tile if tile.dtype == torch.float32 else self.scratch[: tile.numel()].view_as(tile).copy_(tile)


def packed_linear(weight: Tensor, bias: Tensor | None, gain: Tensor | None = None) -> FullLinear | HalfStoredLinear:
    """`linear(inputs * gain, weight, bias)`. Weights are stored in 16 bits only if that rounds none of them."""
    largest = max(abs(float(end)) for end in weight.aminmax())
    if torch.backends.quantized.engine in ("x86", "fbgemm") and _stores_halves() and largest < 2**FLOAT16_TOP_EXPONENT:
        # A power of two lifts a bfloat16 checkpoint's smallest weights into float16's range, and changes no digit.
        scale = 2.0 ** (FLOAT16_TOP_EXPONENT - math.frexp(largest)[1])
        scaled = weight.to(torch.float32, copy=True).mul_(scale)
        if all(part.equal(part.half().float()) for part in scaled.split(COMPARED_ROWS)):
            return HalfStoredLinear(scaled, bias, (torch.ones(()) if gain is None else gain) / scale)
    return FullLinear(weight.float() if gain is None else weight * gain, bias)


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


def is_large(network: Any) -> bool:
    return bool(network.config.get_text_config().hidden_size >= LARGE_WIDTH)


def pack_linear_layers(network: nn.Module) -> None:
    linear = partial(InPlaceLinear, scratch=torch.empty(TILE_VALUES)) if is_large(network) else packed_linear
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, linear(child.weight, child.bias))
            elif type(child) is Conv1D:
                setattr(parent, name, linear(child.weight.T, child.bias))
            elif type(child) is NewGELUActivation:  # the same formula, in one pass over memory and not eight
                setattr(parent, name, nn.GELU(approximate="tanh"))
