"""Linear layers for a CPU's products. A small model's weights are laid out once, and a large one's stay put."""

import platform
from functools import cache, partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

LINEAR_KINDS = (nn.Linear, Conv1D)
TYPICAL_ROWS = 128
# Packing takes a copy of the weights and seconds for each 100 million, and its gain shrinks as the matrices grow.
LARGE_WIDTH = 1024
TILE_VALUES = 2**21  # widened at a time, so that the product finds them in the cache


class PackedLinear(nn.Module):
    """`linear(inputs * gain, weight, bias)`. What follows a product costs least while its tile is in the cache."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, gain: Tensor | None = None, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        scaled = weight if gain is None else weight * gain
        self.packed = torch.ops.mkldnn._reorder_linear_weight(scaled.to(dtype).contiguous(), TYPICAL_ROWS)
        self.offset = None if bias is None else bias.detach()

    def forward(self, inputs: Tensor, activation: Literal["none", "swish"] = "none") -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            inputs, self.packed, self.offset, activation, [], ""
        )
        return outputs

    def combined(self, inputs: Tensor, operation: Literal["add", "mul"], other: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise.binary(inputs, other, self.packed, self.offset, operation)
        return outputs


class InPlaceLinear(nn.Module):
    """Reads the weights where they lie. Those in 16 bits are widened to float32 a tile at a time, which is exact."""

    def __init__(self, weight: Tensor, bias: Tensor | None, scratch: Tensor) -> None:
        super().__init__()
        self.scratch = scratch
        rows = len(weight) if weight.dtype == torch.float32 else len(scratch) // weight.shape[1]
        self.tiles = weight.detach().contiguous().split(rows)
        self.offsets = [None] * len(self.tiles) if bias is None else bias.detach().float().split(rows)

    def forward(self, inputs: Tensor) -> Tensor:
        wide, product = inputs.float(), torch.ops.mkldnn._linear_pointwise.default
        parts = [
            product(wide, self._widened(tile), offset, "none", [], "").to(inputs.dtype)
            for tile, offset in zip(self.tiles, self.offsets, strict=True)
        ]
        outputs: Tensor = torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
        return outputs

    def _widened(self, tile: Tensor) -> Tensor:
        return tile if tile.dtype == torch.float32 else self.scratch[: tile.numel()].view_as(tile).copy_(tile)


def can_pack(device: torch.device) -> bool:
    return device.type == "cpu" and _packs(torch.float32)


def has_products(dtype: torch.dtype) -> bool:
    """Whether the processor multiplies in `dtype`. Without instructions for it, torch takes ten times as long."""
    return dtype == torch.float32 or (dtype == torch.bfloat16 and _packs(dtype))


@cache
def _packs(dtype: torch.dtype) -> bool:
    """Packing rests on private operators, which any release of torch may drop or change."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    numbers = torch.arange(12, dtype=dtype)
    weight, bias, inputs = numbers.view(3, 4), numbers[:3], numbers[:8].view(1, 2, 4) - 2
    plain = nn.functional.linear(inputs, weight, bias)
    expected = plain, nn.functional.silu(plain), plain + plain, plain * plain
    try:
        if dtype == torch.bfloat16 and not torch.cpu._is_avx512_bf16_supported():  # oneDNN would only imitate it
            return False
        layer = PackedLinear(weight, bias, dtype=dtype)
        combined = layer.combined(inputs, "add", plain), layer.combined(inputs, "mul", plain)
        return torch.allclose(torch.cat([layer(inputs), layer(inputs, "swish"), *combined]), torch.cat(expected))
    except (AttributeError, RuntimeError, TypeError):
        return False


def is_large(network: Any) -> bool:
    return bool(network.config.get_text_config().hidden_size >= LARGE_WIDTH)


def pack_linear_layers(network: Any) -> None:
    dtype = network.dtype
    if is_large(network) and dtype != torch.float32 and has_products(dtype):
        return  # torch's own layers already read these weights in place
    in_place = partial(InPlaceLinear, scratch=torch.empty(TILE_VALUES))
    linear = partial(PackedLinear, dtype=dtype) if has_products(dtype) and not is_large(network) else in_place
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, linear(child.weight, child.bias))
            elif type(child) is Conv1D:
                setattr(parent, name, linear(child.weight.T, child.bias))
            elif type(child) is NewGELUActivation:  # the same formula, in one pass over memory and not eight
                setattr(parent, name, nn.GELU(approximate="tanh"))
