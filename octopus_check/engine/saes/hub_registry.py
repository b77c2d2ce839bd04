"""What sae-lens's registry says of an SAE on the hub. Nothing here makes a request."""

import difflib
from typing import Any

from octopus_check.core.data.models import HubSae
from octopus_check.core.errors import ClaimError

CROSS_LAYER = (
    "it is one layer of a cross-layer transcoder, whose features write to every later block. "
    "sae-lens sums those decoders, which gives no direction that the model uses"
)


def _registry() -> dict[str, Any]:
    from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

    releases: dict[str, Any] = get_pretrained_saes_directory()
    return releases


def _suggestion(name: str, choices: Any) -> str:
    close = difflib.get_close_matches(name, list(choices), n=3)
    return f". Did you mean {' or '.join(map(repr, close))}?" if close else ""


def releases_in(repository: str) -> list[Any]:
    return [release for release in _registry().values() if release.repo_id == repository]


def _listed(release: Any, sae_id: str) -> HubSae:
    if sae_id not in release.saes_map:
        raise ClaimError(f"SAE release {release.release!r} has no id {sae_id!r}{_suggestion(sae_id, release.saes_map)}")
    return HubSae(
        repository=release.repo_id,
        path=release.saes_map[sae_id],
        kind=release.repo_type or "model",
        loader=release.conversion_func or "sae_lens",
        revision=(release.config_overrides or {}).get("revision"),
        release=release.release,
        id=sae_id,
    )


def _in_repository(repository: str, path: str) -> HubSae:
    """The registry holds settings that an SAE's files lack, so it applies however the SAE is named."""
    releases = releases_in(repository)
    for release in releases:
        for sae_id, listed_path in release.saes_map.items():
            if listed_path == path:
                return _listed(release, sae_id)
    if releases:
        return HubSae(repository, path, releases[0].repo_type or "model", releases[0].conversion_func or "sae_lens")
    return HubSae(repository, path)


def find(release: str, sae_id: str) -> HubSae:
    """`release` is one of the registry's, or a repository. In that case `sae_id` is a path."""
    if release in _registry():
        return _listed(_registry()[release], sae_id)
    if "/" in release:
        return _in_repository(release, sae_id.strip("/"))
    raise ClaimError(
        f"SAE release {release!r} is neither in sae-lens's registry nor a hub repository (owner/name)"
        + _suggestion(release, _registry())
    )


def refusal(release: str, sae_id: str) -> str | None:
    """Why the SAE cannot be used, if its name is enough to tell."""
    found = find(release, sae_id)
    if found.loader == "mntss_clt_layer_transcoder" or (found.loader == "gemma_3" and "clt" in found.path):
        return CROSS_LAYER
    if found.repository == "neuronpedia/inkling-2-mini-saes":
        return "its model is Inkling 2, whose architecture is not supported"
    return None


def find_usable(release: str, sae_id: str) -> HubSae:
    if reason := refusal(release, sae_id):
        raise ClaimError(f"SAE {release} {sae_id} cannot be used: {reason}")
    return find(release, sae_id)


def overrides(sae: HubSae) -> dict[str, Any]:
    """Settings that replace those in the SAE's files. An unlisted SAE gets those that its repository's all share."""
    releases = [_registry()[sae.release]] if sae.release else releases_in(sae.repository)
    # The registry names the model rightly where a loader does not, as for Llama Scope's SAEs of an R1 distillation.
    settings = [{"model_name": release.model, **(release.config_overrides or {})} for release in releases]
    if not settings:
        return {}
    return {key: value for key, value in settings[0].items() if all(each.get(key) == value for each in settings)}


def centred_models() -> set[str | None]:
    """Those with SAEs whose centring only the registry records."""
    return {
        hub_name(release.model)
        for release in _registry().values()
        if (release.config_overrides or {}).get("model_from_pretrained_kwargs", {}).get("center_writing_weights")
    }


def input_scale(sae: HubSae) -> float | None:
    """The factor by which the SAE's inputs were multiplied in training, if the registry gives one."""
    return _registry()[sae.release].norm_scaling_factor.get(sae.id) if sae.release else None


def hub_name(model_name: str | None) -> str | None:
    """A model's name on the hub, where `model_name` is one of TransformerLens's aliases, such as gpt2-small."""
    from transformer_lens.supported_models import MODEL_ALIASES

    official: dict[str, str] = {alias.lower(): name for name, aliases in MODEL_ALIASES.items() for alias in aliases}
    return official.get(model_name.lower(), model_name) if model_name else None
