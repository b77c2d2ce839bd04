"""How much of sae-lens's registry can be used: `python -m scripts.registry_coverage`. It downloads nothing.

An SAE counts only if its kind, its hook points and its model's architecture are all handled.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from transformers import AutoConfig

from octopus_check.core.data.hook_points import READ_ONLY, HookPoint
from octopus_check.core.data.models import HubSae
from octopus_check.core.errors import ClaimError
from octopus_check.engine.model import layouts
from octopus_check.engine.saes import hub_registry

# The registry names models, and not their architectures. Each of these has a test on a tiny model.
ARCHITECTURES = {
    r"gpt2-": "gpt2",
    r"pythia-": "gpt_neox",
    r"gemma-2b": "gemma",
    r"gemma-2-": "gemma2",
    r"gemma-3-(270m|1b)": "gemma3_text",
    r"gemma-3-(4|12|27)b": "gemma3",
    r"llama-(3|8b)": "llama",
    r"mistral-7b": "mistral",
    r"qwen2\.5-": "qwen2",
    r"qwen3-30b-a3b": "qwen3_moe",
    r"qwen3-[\d.]+b": "qwen3",
    r"qwen3\.5-35b-a3b": "qwen3_5_moe",
    r"qwen3\.5-\d+b": "qwen3_5",
    r"gpt-oss-": "gpt_oss",
}
TRANSCODER = "mlp.hook_in", "hook_mlp_out"
# By loader: a pattern in the SAE's repository and path, and the hook points that the loader then gives it.
# For the other loaders, an SAE's id is or begins with its hook point, or else it is of the residual stream.
HOOKS: dict[str, dict[str, tuple[str, ...]]] = {
    "gemma_2": {"embedding": ("hook_embed",), "-mlp": ("hook_mlp_out",), "-att": ("attn.hook_z",)},
    "gemma_3": {"transcoder": TRANSCODER, "mlp_out": ("hook_mlp_out",), "attn_out": ("attn.hook_z",)},
    "gemma_2_transcoder": {"": ("ln2.hook_normalized", "hook_mlp_out")},
    "mwhanna_transcoder": {"": TRANSCODER},
    "llama_scope": {"LXA": ("hook_attn_out",), "LXM": ("hook_mlp_out",)},
}
NAMED_IN_ID = re.compile(r"blocks\.\d+\.((?:mlp\.)?hook_[a-z]+(?:_[a-z]+)?)")
SCALING_LOADERS = ("llama_scope", "llama_scope_r1_distill")  # they leave the input's scale to the registry
USABLE, DIRECTIONS_ONLY, REFUSED, UNHANDLED = "usable", "directions only", "refused by name", "not handled"


class Entry(NamedTuple):
    release: str
    id: str
    status: str
    kind: str  # where it is, or why it is not usable


def hook_points(sae: HubSae) -> list[HookPoint]:
    """Where it reads and, for a transcoder, where it writes, as if in block 1."""
    patterns = HOOKS.get(sae.loader or "", {})
    named = NAMED_IN_ID.match(sae.id or "")
    usual = (named[1] if named else "hook_resid_post",)
    names = next((names for part, names in patterns.items() if part in f"{sae.repository}/{sae.path}"), usual)
    return [HookPoint.named(name if name == "hook_embed" else f"blocks.1.{name}") for name in names]


def architecture_of(model: str) -> str | None:
    return next((kind for pattern, kind in ARCHITECTURES.items() if re.search(pattern, model.lower())), None)


def _why_it_cannot_encode(sae: HubSae, hook: HookPoint) -> str | None:
    processing = hub_registry.overrides(sae).get("model_from_pretrained_kwargs", {})
    if sae.loader == "temporal":
        return "temporal"
    if hook.place == "z" and processing.get("fold_value_biases"):
        return "heads without their value biases"
    if sae.loader in SCALING_LOADERS and hub_registry.input_scale(sae) is None:
        return "unknown input scale"
    return None


def _judged(release: str, sae_id: str, config: object | None) -> tuple[str, str]:
    if reason := hub_registry.refusal(release, sae_id):
        return REFUSED, re.split(r"[,.] ", reason)[0]
    if config is None:
        return UNHANDLED, "an untested architecture"
    sae = hub_registry.find(release, sae_id)
    try:
        hooks = hook_points(sae)
        for hook in hooks:
            layouts.width_at(config, hook)
    except ClaimError as error:
        return UNHANDLED, str(error)
    if hooks[-1].place in READ_ONLY:
        return UNHANDLED, "it cannot be steered"
    if reason := _why_it_cannot_encode(sae, hooks[0]):
        return DIRECTIONS_ONLY, reason
    return USABLE, "transcoder" if len(hooks) > 1 else hooks[0].place


def entries() -> Iterator[Entry]:
    for name, release in get_pretrained_saes_directory().items():
        architecture = architecture_of(release.model)
        config = AutoConfig.for_model(architecture).get_text_config() if architecture else None
        yield from (Entry(name, sae_id, *_judged(name, sae_id, config)) for sae_id in release.saes_map)


def table(found: list[Entry]) -> str:
    counts, order = Counter((each.status, each.kind) for each in found), [USABLE, DIRECTIONS_ONLY, REFUSED, UNHANDLED]
    rows = sorted(counts.items(), key=lambda row: (order.index(row[0][0]), -row[1]))
    usable = sum(each.status == USABLE for each in found)
    lines = [f"{usable:,} of the registry's {len(found):,} entries are usable, or {usable / len(found):.1%}.", ""]
    lines += ["| status | place or reason | entries |", "|---|---|---|"]
    return "\n".join(lines + [f"| {status} | {kind} | {count:,} |" for (status, kind), count in rows])


if __name__ == "__main__":
    print(table(list(entries())))
