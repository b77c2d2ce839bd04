"""sparsify's SAEs and transcoders, as sae-lens's settings and weights."""

import re
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.sae_folders import SETTINGS, SPARSIFY_WEIGHTS, SaeFolder
from octopus_check.core.errors import ClaimError
from octopus_check.engine.saes import hook_names

MLP_PLACES = ("mlp_in", "mlp_raw", "mlp_out")


class GroupMax(torch.nn.Module):
    """Of each of `groups` equal runs of features, only the largest fires."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, values: Tensor) -> Tensor:
        grouped = values.unflatten(-1, (self.groups, -1))
        largest, places = grouped.max(-1, keepdim=True)
        return torch.zeros_like(grouped).scatter(-1, places, largest.relu()).flatten(-2)


def _hook_names(folder: SaeFolder, given: str | None, transcodes: bool) -> dict[str, str]:
    stated = hook_names.recognised(re.sub(r"layers_(?=[0-9])", "layers.", folder.module.name))
    missing = f"sparsify names it by the folder, and {folder.module.name!r} is not a module that can be read"
    hook = stated or hook_names.required(given, missing)
    if not transcodes:
        hook_names.require_among(given, [hook])
        return {"hook_name": hook.name}
    if hook.place not in MLP_PLACES:
        raise ClaimError(f"a sparsify transcoder must stand for an MLP; this one writes {hook}")
    hook_names.require_among(given, [HookPoint(hook.layer, place) for place in MLP_PLACES])
    return {"hook_name": HookPoint(hook.layer, "mlp_in").name, "hook_name_out": HookPoint(hook.layer, "mlp_raw").name}


def _architecture(stored: dict[str, Any], transcodes: bool) -> str:
    activation = stored.get("activation", "topk")
    if activation not in ("topk", "groupmax"):
        raise ClaimError(f"sparsify's activation {activation!r} is not supported")
    if stored.get("signed") and (transcodes or activation != "topk"):
        raise ClaimError("sparsify's `signed` is supported only in a TopK autoencoder")
    if transcodes:
        return "topk_skip_transcoder" if stored.get("skip_connection") else "topk_transcoder"
    if stored.get("skip_connection"):
        raise ClaimError(
            "it has a skip connection, and neither its cfg.json nor the run's config.json says `transcode`. "
            "An autoencoder with one can copy its input with no feature"
        )
    return "abstopk" if stored.get("signed") else "topk"


def settings(folder: SaeFolder, hook: str | None) -> dict[str, Any]:
    stored, run = folder.settings(SETTINGS), folder.sparsify_run()
    transcodes, width = bool(stored.get("transcode", run.get("transcode"))), stored["d_in"]
    return {
        "architecture": _architecture(stored, transcodes),
        "d_in": width,
        "d_out": width,
        "d_sae": stored.get("num_latents") or width * stored["expansion_factor"],
        "k": stored["k"],
        "apply_b_dec_to_input": not transcodes,
        "metadata": {
            **_hook_names(folder, hook, transcodes),
            "model_name": run.get("model"),
            "context_size": run.get("ctx_len"),
            "prepend_bos": None,  # its trainer adds none, and keeps one that the tokenizer adds
            "groupmax": stored.get("activation") == "groupmax",
        },
    }


def weights(folder: SaeFolder) -> dict[str, Tensor]:
    found = {name: tensor.float() for name, tensor in load_file(folder.file(SPARSIFY_WEIGHTS)).items()}
    found["W_enc"], found["b_enc"] = found.pop("encoder.weight").T, found.pop("encoder.bias")
    if "transcode" not in folder.settings(SETTINGS) and folder.sparsify_run().get("transcode"):
        # sparsify subtracts the decoder's bias from the input unless the coder's own settings say `transcode`.
        found["b_enc"] = found["b_enc"] - found["b_dec"] @ found["W_enc"]
    return found
