"""An SAE's hook points, from its files and from the study's `hook`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.errors import ClaimError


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


def recognised(name: str) -> HookPoint | None:
    try:
        return HookPoint.named(name)
    except ClaimError:
        return None


def required(given: str | None, missing: str) -> HookPoint:
    """The study's hook point, for an SAE whose files give none. `missing` says what they lack."""
    if given is None:
        raise ClaimError(
            f"its files do not give its hook point: {missing}. Give it with `hook` under `sae`, such as "
            "`hook: blocks.3.hook_resid_post` or `hook: layers.3.mlp`"
        )
    return HookPoint.named(given)


def require_among(given: str | None, stated: Sequence[HookPoint]) -> None:
    """The study may repeat what the files say, and may not overrule it."""
    if given is not None and (hook := HookPoint.named(given)) not in [replace(each, head=None) for each in stated]:
        raise ClaimError(
            f"`hook: {given}` is {hook}, but its files put it {stated[0]}. `hook` is for an SAE whose files give none"
        )
