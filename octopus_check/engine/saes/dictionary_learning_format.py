"""dictionary_learning's SAEs, as sae-lens's settings and weights. They encode as its `load_dictionary` would."""

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

from octopus_check.core.data.hook_points import LENS_NAME, HookPoint
from octopus_check.core.data.sae_folders import DICTIONARY_WEIGHTS, TRAINING_SETTINGS, SaeFolder
from octopus_check.core.errors import ClaimError
from octopus_check.engine.loading.pickles import load_restricted
from octopus_check.engine.saes import hook_names


class DictionaryClass(NamedTuple):
    architecture: str
    subtracts_bias: bool  # the decoder's, from the input
    tensors: dict[str, str]  # its name for each of sae-lens's


LINEAR = {"W_enc": "encoder.weight", "W_dec": "decoder.weight"}  # these are stored transposed
BIASED = LINEAR | {"b_enc": "encoder.bias"}
GATES = {"b_gate": "gate_bias", "b_mag": "mag_bias", "r_mag": "r_mag"}
PLAIN = {name: name for name in ("W_enc", "W_dec", "b_enc", "b_dec", "threshold")}
KINDS = {
    "AutoEncoder": DictionaryClass("standard", True, BIASED | {"b_dec": "bias"}),
    "AutoEncoderNew": DictionaryClass("standard", False, BIASED | {"b_dec": "decoder.bias"}),
    "GatedAutoEncoder": DictionaryClass("gated", True, LINEAR | GATES | {"b_dec": "decoder_bias"}),
    "JumpReluAutoEncoder": DictionaryClass("jumprelu", False, PLAIN),
    # It saves a threshold, and does not use it.
    "AutoEncoderTopK": DictionaryClass("topk", True, BIASED | {"b_dec": "b_dec"}),
    "BatchTopKSAE": DictionaryClass("jumprelu", True, PLAIN | BIASED),
    "MatryoshkaBatchTopKSAE": DictionaryClass("jumprelu", True, PLAIN),  # every group is active once it is loaded
}


def _stated(name: str, io: str | None) -> HookPoint | None:
    """`name` is free text. A module's path does not say whether its input or its output was taken, and `io` does."""
    name = re.sub(r"^(resid_post)_layer_([0-9]+)$", r"blocks.\2.hook_\1", name)
    return hook_names.recognised(name) if io == "out" or (io is None and LENS_NAME.fullmatch(name)) else None


def _hook(trainer: dict[str, Any], io: str | None, given: str | None) -> HookPoint:
    name, layer = trainer.get("submodule_name"), trainer.get("layer")
    missing = f"they have only the layer {layer}, the submodule_name {name!r} and the io {io!r}"
    hook = _stated(str(name), io) or hook_names.required(given, missing)
    hook_names.require_among(given, [hook])
    if isinstance(layer, int) and hook.place != "embed" and hook.layer != layer and hook != HookPoint(layer - 1):
        raise ClaimError(f"its hook point would be {hook}, but its config.json says layer {layer}")
    return hook


def settings(folder: SaeFolder, hook: str | None) -> dict[str, Any]:
    stored = folder.settings(TRAINING_SETTINGS)
    trainer, buffer = stored["trainer"], stored.get("buffer", {})
    if (kind := KINDS.get(trainer["dict_class"])) is None:
        raise ClaimError(f"its dict_class {trainer['dict_class']!r} is not one of {', '.join(KINDS)}")
    if buffer.get("io") == "in_and_out":
        raise ClaimError("it was trained on a module's input and output together, which is not supported")
    return {
        "architecture": kind.architecture,
        "d_in": trainer["activation_dim"],
        "d_sae": trainer["dict_size"],
        "k": trainer.get("k"),
        "apply_b_dec_to_input": kind.subtracts_bias,
        "metadata": {
            "hook_name": _hook(trainer, buffer.get("io"), hook).name,
            "model_name": trainer.get("lm_name"),
            "context_size": buffer.get("ctx_len"),
        },
    }


def _with_unit_decoder(found: dict[str, Tensor]) -> dict[str, Tensor]:
    norms = found["W_dec"].norm(dim=-1)
    if torch.allclose(norms, torch.ones_like(norms)):
        return found
    decoder = found["W_dec"] / norms.where(norms > 0, 1)[:, None]
    return found | {"W_dec": decoder, "W_enc": found["W_enc"] * norms, "b_enc": found["b_enc"] * norms}


def weights(folder: SaeFolder) -> dict[str, Tensor]:
    trainer = folder.settings(TRAINING_SETTINGS)["trainer"]
    file, names = folder.file(DICTIONARY_WEIGHTS), KINDS[trainer["dict_class"]].tensors
    stored = dict(load_restricted(file, f"its {DICTIONARY_WEIGHTS}", "Save its state_dict alone"))
    if lacking := sorted(set(names.values()) - set(stored)):
        raise ClaimError(f"its {DICTIONARY_WEIGHTS} lacks the {', '.join(lacking)} of a {trainer['dict_class']}")
    if "k" in stored and stored["k"] != trainer["k"]:
        raise ClaimError(f"k is {stored['k']} in its {DICTIONARY_WEIGHTS}, and {trainer['k']} in its config.json")
    found = {ours: (stored[own].T if own in LINEAR.values() else stored[own]).float() for ours, own in names.items()}
    if "threshold" in found:
        found["threshold"] = found["threshold"].expand_as(found["b_enc"])
    return _with_unit_decoder(found) if trainer["dict_class"] == "AutoEncoder" else found
