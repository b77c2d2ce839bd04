"""LoRA adapters, loaded by peft."""

import re
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, PeftType, get_peft_model_state_dict
from peft.tuners import lora
from torch import nn

from octopus_check.core.data.models import ModelSource
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading.devices import memory_advice

FACTOR = re.compile(r"lora_(embedding_)?[AB](\.weight)?$")
ROUNDING = 2**-7  # of a weight that was computed and saved in bfloat16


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
        changes_more = (
            config.modules_to_save or config.trainable_token_indices or config.lora_bias or config.bias != "none"
        )
    else:
        changes_more = _load(PeftModel(network, config), source)  # transformers' own loader loses DoRA's magnitudes
    layers: list[Any] = [each for each in network.modules() if isinstance(each, lora.LoraLayer)]
    if not (changes_more or any(each.get_delta_weight(name).any() for each in layers for name in each.r)):
        raise ClaimError(
            f"adapter {source.name} changes no weight of its base model, so it would steer nothing. It is untrained, "
            "or its `lora_alpha` is 0. For a baseline, name the base model"
        )


def _load(adapted: PeftModel, source: ModelSource) -> bool:
    """In place. Whether it changed anything beside LoRA's factors: a magnitude, a bias or a whole module."""
    assert source.adapter is not None
    weights = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    untrained = {name: each.clone() for name, each in weights.items() if not FACTOR.search(name)}
    report = adapted.load_adapter(source.adapter, "default", torch_device="cpu")
    if strays := sorted({*report.missing_keys, *report.unexpected_keys}):
        raise ClaimError(f"adapter {source.name} does not fit its base model at {', '.join(strays[:3])}")
    loaded = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    return not all(torch.allclose(loaded[name].to(each), each, rtol=ROUNDING) for name, each in untrained.items())


def merge(network: Any) -> None:
    """Add the adapter into the weights, but not into the output layer, which may share the embedding's."""
    head = network.get_output_embeddings()
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, lora.Linear) and child is not head:
                child.merge(safe_merge=True)
                layer: nn.Module = child.get_base_layer()
                setattr(parent, name, layer)
