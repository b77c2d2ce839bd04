"""LoRA adapters, loaded by peft."""

from pathlib import Path
from typing import Any

from peft import PeftConfig, PeftModel, PeftType
from peft.tuners import lora
from torch import nn

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import ModelSource
from octopus_check.engine.devices import memory_advice


def attach(network: Any, source: ModelSource) -> None:
    """An adapter that is only partly applied would pass for the whole, so every weight must find its place."""
    assert source.adapter is not None
    config: Any = PeftConfig.from_pretrained(source.adapter)
    if config.peft_type != PeftType.LORA or config.alora_invocation_tokens:
        kind = "an activated LoRA" if config.peft_type == PeftType.LORA else config.peft_type.value
        raise ClaimError(f"adapter {source.name} is {kind}, and only plain LoRA adapters can be applied")
    if any(weights.is_meta for weights in network.parameters()):  # peft would leave offloaded layers unadapted
        raise ClaimError(
            f"there is too little memory for the base of adapter {source.name}; {memory_advice(source.dtype)}"
        )
    if Path(source.adapter) == Path(source.weights_folder):  # transformers has loaded it with the model
        return
    # peft changes `network` in place. transformers' own loader loses DoRA's magnitudes.
    report = PeftModel(network, config).load_adapter(source.adapter, "default", torch_device="cpu")
    if strays := sorted({*report.missing_keys, *report.unexpected_keys}):
        raise ClaimError(f"adapter {source.name} does not fit its base model at {', '.join(strays[:3])}")


def merge(network: Any) -> None:
    """Add the adapter into the weights, but not into the output layer, which may share the embedding's."""
    head = network.get_output_embeddings()
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, lora.Linear) and child is not head:
                child.merge(safe_merge=True)
                layer: nn.Module = child.get_base_layer()
                setattr(parent, name, layer)
