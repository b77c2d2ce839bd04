"""Reading and changing a model's activations at a hook point."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, rms_norm

from octopus_check.core.data.hook_points import READ_ONLY, HookPoint
from octopus_check.engine.model.fused import FusedBlock
from octopus_check.engine.model.layouts import BlockLayout, head_width, layout_of
from octopus_check.engine.model.network import Model

HookFunction = Callable[[Tensor], Tensor]


@contextmanager
def attached(model: Model, hook: HookPoint, change: HookFunction) -> Iterator[None]:
    """Pass the activations [rows, positions, width] at `hook` through `change`, on the model's first device.

    Changes at one hook point run in the order in which they were attached.
    """
    change = partial(_on_device, model.device, change)
    if hook.head is not None:
        width = head_width(model.config)
        change = partial(_on_columns, slice(hook.head * width, (hook.head + 1) * width), change)
    if hook.place in READ_ONLY:
        change = partial(_watching, change)
    with _attach(model, hook, change):
        yield


def _attach(model: Model, hook: HookPoint, change: HookFunction) -> AbstractContextManager[object]:
    if hook.place == "embed":
        return _after(model.network.get_input_embeddings(), change)
    if hook.layer < 0:
        return _before(model.blocks[0], change)
    block = model.blocks[hook.layer]
    if not hook.inside_block:
        return _after(block, change)
    if isinstance(block, FusedBlock):
        return block.hooked(hook.place, change)
    return _inside(block, layout_of(model.config, hook), hook.place, change)


def _inside(block: nn.Module, layout: BlockLayout, place: str, change: HookFunction) -> AbstractContextManager[object]:
    outputs = {
        "attn_raw": layout.attention,
        "attn_out": layout.attention_post_norm or layout.attention,
        "mlp_raw": "mlp",
        "mlp_out": layout.mlp_post_norm or "mlp",
    }
    if place in outputs:
        return _after(block.get_submodule(outputs[place]), change)
    if place == "z":
        return _before(block.get_submodule(layout.projection), change)
    if place == "mlp_post":
        return _before(block.get_submodule(str(layout.down)), change)
    if place == "mlp_in":
        return _before(block.get_submodule("mlp"), change)
    mlp_entry = block.get_submodule(layout.mlp_norm or "mlp")
    if place == "mlp_normalized":
        return _before(mlp_entry, partial(_watching, lambda states: change(_without_gain(mlp_entry, states))))
    # No module returns resid_mid. The block keeps this very tensor for its last sum, so it is changed in place.
    return _before(mlp_entry, lambda residual: residual.copy_(change(residual.clone())))


def _after(module: nn.Module, change: HookFunction) -> AbstractContextManager[object]:
    def hook(_module: nn.Module, _inputs: object, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple | list) else change(output)

    return module.register_forward_hook(hook)


def _before(module: nn.Module, change: HookFunction) -> AbstractContextManager[object]:
    return module.register_forward_pre_hook(lambda _module, inputs: (change(inputs[0]), *inputs[1:]))


def _without_gain(norm: Any, states: Tensor) -> Tensor:
    epsilon = norm.variance_epsilon if hasattr(norm, "variance_epsilon") else norm.eps
    normalise = rms_norm if "RMSNorm" in type(norm).__name__ else layer_norm
    return normalise(states.float(), states.shape[-1:], eps=epsilon)


def _on_device(device: torch.device, change: HookFunction, states: Tensor) -> Tensor:
    return change(states.to(device)).to(states.device)


def _on_columns(columns: slice, change: HookFunction, states: Tensor) -> Tensor:
    return states.slice_scatter(change(states[..., columns]), -1, columns.start, columns.stop)


def _watching(watch: HookFunction, states: Tensor) -> Tensor:
    watch(states)
    return states
