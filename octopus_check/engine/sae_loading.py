"""Loads an SAE with sae-lens, from a folder or the hub, once its settings show that it can be used.

sae-lens takes seconds to import, and sweeps whose directions are known do without it, so functions import it.
"""

import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from octopus_check.common.errors import ClaimError, explained
from octopus_check.datatypes.hook_points import HookPoint
from octopus_check.datatypes.models import HubSae, SaeSource
from octopus_check.engine import sae_registry
from octopus_check.engine.sae_hub import PinnedRepository

# sae-lens's advice on what is dealt with here: centred inputs, a missing input scale, and a registered repository.
HEEDED_WARNINGS = (
    r"\s*This SAE has non-empty model_from_pretrained_kwargs",
    "norm_scaling_factor not found",
    "You are loading an SAE using the HuggingFace repo_id",
)


@dataclass(frozen=True)
class LoadedSae:
    network: Any
    files: dict[str, Path]  # by their names within its folder or repository
    input_scale: float = 1.0  # that was folded into its weights


def hook_points(metadata: Any) -> tuple[HookPoint, HookPoint]:
    """Where the SAE reads, and where it writes."""
    folded = bool((metadata.get("model_from_pretrained_kwargs") or {}).get("fold_ln"))
    hook = HookPoint.named(metadata.get("hook_name"), metadata.get("hook_head_index"), folded=folded)
    if not metadata.get("hook_name_out"):
        return hook, hook
    output_hook = HookPoint.named(metadata.get("hook_name_out"), metadata.get("hook_head_index_out"))
    if output_hook.block != hook.block or output_hook < hook:
        raise ClaimError(
            f"a transcoder must read and then write in one block; this one reads {hook} and writes {output_hook}"
        )
    return hook, output_hook


def _name_sparsify_hook(metadata: Any) -> None:
    """sparsify takes a module's own output. sae-lens names the sum's term, which in Gemma and OLMo is a norm later."""
    metadata.hook_name = re.sub(r"hook_(attn|mlp)_out$", r"\1.hook_out", metadata.hook_name)


def _require_usable(source: SaeSource, stored: dict[str, Any]) -> dict[str, Any]:
    """The SAE's settings in today's form. They are read first, since its weights may take gigabytes."""
    from sae_lens.loading.pretrained_sae_loaders import handle_config_defaulting

    config: dict[str, Any] = handle_config_defaulting(stored)
    if config.get("normalize_activations") == "covariance_whitening":
        raise ClaimError(
            f"SAE {source.name} is a checkpoint of training on whitened activations, so its directions are not the "
            "model's. Use the SAE that was saved when training ended, which has the whitening folded in"
        )
    hook, output_hook = hook_points(config.get("metadata", {}))
    if "transcoder" in config["architecture"] and hook == output_hook:
        raise ClaimError(f"transcoder {source.name} does not say where it writes; its files need a `hook_name_out`")
    return config


def _from_folder(source: SaeSource) -> LoadedSae:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    folder = Path(source.location)
    is_sparsify = (folder / "sae.safetensors").exists()
    if is_sparsify:
        read_config, converter = loaders.get_sparsify_config_from_disk, loaders.sparsify_disk_loader
    else:
        read_config, converter = loaders.get_sae_lens_config_from_disk, loaders.sae_lens_disk_loader
    _require_usable(source, read_config(folder))
    network = SAE.load_from_disk(folder, dtype="float32", converter=converter)
    if is_sparsify:
        _name_sparsify_hook(network.cfg.metadata)
    return LoadedSae(network, {path.name: path for path in sorted(folder.glob("*.safetensors"))})


def _loader_name(sae: HubSae, repository: PinnedRepository) -> str:
    """sae-lens and sparsify both save a cfg.json, and sparsify's counts `num_latents` in place of `d_sae`."""
    if sae.loader:
        return sae.loader
    return "sae_lens" if "d_sae" in json.loads(repository.file(f"{sae.path}/cfg.json").read_bytes()) else "sparsify"


def _from_hub(source: SaeSource, sae: HubSae, commit: str) -> LoadedSae:
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    repository, overrides = PinnedRepository(sae, commit), sae_registry.overrides(sae)
    name = _loader_name(sae, repository)

    def converter(cfg_overrides: dict[str, Any], **arguments: Any) -> Any:
        return loaders.NAMED_PRETRAINED_SAE_LOADERS[name](cfg_overrides=overrides | cfg_overrides, **arguments)

    with repository.serving_loaders():
        read_config = loaders.NAMED_PRETRAINED_SAE_CONFIG_GETTERS[name]
        config = _require_usable(source, read_config(sae.repository, sae.path, "cpu", False, overrides))
        network = SAE.from_pretrained(sae.release or sae.repository, sae.id or sae.path, converter=converter)
    if name == "sparsify":
        _name_sparsify_hook(network.cfg.metadata)
    is_scaled = config.get("normalize_activations") == "expected_average_only_in"
    return LoadedSae(network, repository.files, (sae_registry.input_scale(sae) if is_scaled else None) or 1.0)


def load(source: SaeSource) -> LoadedSae:
    """In float32, on the CPU."""
    with explained(f"cannot load SAE {source.name}"), warnings.catch_warnings():
        for message in HEEDED_WARNINGS:
            warnings.filterwarnings("ignore", message, UserWarning)
        loaded = _from_hub(source, source.hub, source.commit) if source.hub and source.commit else _from_folder(source)
    loaded.network.eval().requires_grad_(False)
    loaded.network.turn_off_forward_pass_hook_z_reshaping()  # attention heads come side by side, as one vector
    return loaded
