"""Where an intervention acts in a model, and whether the model and its SAE fit there."""

from dataclasses import replace

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.hook_points import READ_ONLY, HookPoint
from octopus_check.datatypes.models import ModelSource, SaeFacts
from octopus_check.studies.hook_keys import HookKeys


def width_at(hook: HookPoint, model: ModelSource, runtime: Runtime) -> int:
    """The width of the activations at `hook`, which is refused if the model lacks it."""
    facts = runtime.backend.facts(model)
    if hook.layer >= facts.layers:
        raise ClaimError(f"layer {hook.layer} is out of range: model {model.name} has blocks 0 to {facts.layers - 1}")
    return runtime.backend.width_at(model, hook) if hook.inside_block else facts.width


def require_fit(sae: SaeFacts, name: str, model: ModelSource, runtime: Runtime) -> None:
    for hook, own in ((sae.hook, sae.width), (sae.output_hook, sae.output_width)):
        if own != (width := width_at(hook, model, runtime)):
            raise ClaimError(f"SAE {name} has width {own}, but model {model.name} has width {width} {hook}")


def steered_hooks(keys: HookKeys, layer: int | None, sae: SaeFacts | None) -> list[HookPoint]:
    """In order. `sae` is the one whose features are steered, or that gives the place where the claim does not."""
    hooks = list(keys.stated_hooks(layer))
    if sae is None:
        return hooks
    own = sae.output_hook
    if own.place in READ_ONLY:
        raise ClaimError(f"the SAE is {own}, where its features can be read but not steered")
    if not hooks and keys.layers:
        like = HookPoint(0) if own.place == "embed" else own
        return [replace(like, layer=each) for each in sorted(keys.layers)]
    for hook in hooks:
        if not hook.aligns_with(own):
            raise ClaimError(f"the SAE's directions are {own}, so they mean nothing {hook}")
    return hooks or [own]
