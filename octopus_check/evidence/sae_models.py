"""Whether an SAE was made for the model that a study uses it on. Many models share a width, so that cannot tell."""

from octopus_check.backend.model_names import ModelName, are_one_model
from octopus_check.backend.reconstruction import has_learnt
from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import ModelSource, SaeSource
from octopus_check.parsing.sae_spec import SaeSpec

WAY_OUT = "If you mean to use it on this model, say why with `other_model: REASON` under `sae`"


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
