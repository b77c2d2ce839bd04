"""Float32 weights laid out once for oneDNN, which spares a CPU repacking them at every step."""

import platform

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

TYPICAL_ROWS = 128


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        self.offset = None if bias is None else bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, self.packed, self.offset, "none", [], "")
        return outputs


def can_pack(device: torch.device, dtype: torch.dtype) -> bool:
    supported = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    return supported and device.type == "cpu" and dtype == torch.float32


def pack_linear_layers(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, PackedLinear(child.weight, child.bias))
            elif type(child) is Conv1D:
                setattr(parent, name, PackedLinear(child.weight.T, child.bias))
            elif type(child) is NewGELUActivation:  # the same formula, in one pass over memory and not eight
                setattr(parent, name, nn.GELU(approximate="tanh"))
