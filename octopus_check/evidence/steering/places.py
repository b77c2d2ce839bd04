"""Where an intervention acts in a model, and whether its SAE fits there and was made for that model."""

from dataclasses import replace

from octopus_check.backend.files.model_names import ModelName, are_one_model
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.sae_test import has_learnt
from octopus_check.claims.sweeps.interventions import HookKeys
from octopus_check.core.data.hook_points import READ_ONLY, HookPoint
from octopus_check.core.data.models import ModelSource, SaeFacts, SaeSource
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.sae_spec import SaeSpec

WAY_OUT = "If you mean to use it on this model, say why with `other_model: REASON` under `sae`"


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


def _name_of(model: ModelSource) -> ModelName:
    """A LoRA adapter counts as the model that it adapts."""
    if model.commit and not model.base:
        return ModelName.parse(model.name)
    return ModelName.of_folder(model.weights_folder)


def require_made_for(spec: SaeSpec, sae: SaeSource, model: ModelSource, runtime: Runtime) -> None:
    """By their names, or where those cannot tell, by how the SAE reconstructs the model."""
    if spec.other_model:
        return
    facts = runtime.backend.sae_facts(sae)
    is_same = are_one_model(ModelName.parse(facts.model_name), _name_of(model)) if facts.model_name else None
    if is_same:
        return
    made_for = f"SAE {spec.name} was made for {facts.model_name or 'a model that its files do not name'}"
    if is_same is False:
        raise ClaimError(f"{made_for}, and the model is {model.name}. {WAY_OUT}")
    if spec.allow_unfit:
        return
    if not facts.encodes:
        raise ClaimError(f"{made_for}, and nothing shows that model {model.name} is that one. {WAY_OUT}")
    found = runtime.backend.reconstruction(model, sae)
    if not has_learnt(found):
        raise ClaimError(
            f"{made_for}, and model {model.name} seems to be another: the SAE explains {found.typical:.0%} of the "
            f"median token's variance, and {found.shuffled:.0%} with the coordinates shuffled. {WAY_OUT}"
        )
