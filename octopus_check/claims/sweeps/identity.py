"""What a sweep steers with and what opens its prompts, as plain data for its fingerprint."""

from collections.abc import Callable, Sequence
from typing import Any

from octopus_check.backend import reference_text
from octopus_check.backend.files.model_names import says_tuned
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.digests import digest
from octopus_check.core.parsing.providers import provenance
from octopus_check.core.parsing.references import LocalFile, PublishedFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import Setup
from octopus_check.modes.base import ONE_AT_A_TIME

Content = Callable[[LocalFile | PublishedFile], str]
INTERVENTION_KEYS: set[str] = {*Intervention.model_fields, "system", *ONE_AT_A_TIME} - {"random"}


def sae_that_may_open(setup: Setup) -> SaeSpec | None:
    """The one that decides on BOS, unless the claim or the model's name says that the prompts are chats."""
    is_chat = setup.chat is None and setup.model is not None and says_tuned(setup.model.id.name)
    return None if is_chat else setup.sae_deciding_bos


def interventions_of(sweep: Sweep, content: Content) -> list[dict[str, Any]]:
    """Keys at their defaults are left out, so new keys keep old locks valid."""
    first, *others = (_intervention(each, sweep, content) for each in sweep.spec.interventions)
    if sweep.spec.random_features:
        first["leaves out"] = sweep.steered_features
    if sweep.spec.measures_features and not (sweep.spec.recorded or sweep.setup.corpus):
        first["reference text"] = reference_text.identity()
    if (opener := sae_that_may_open(sweep.setup)) not in (None, sweep.setup.sae):
        first["BOS as for"] = opener and opener.model_dump(mode="json", exclude_defaults=True)
    return [first, *others]


def _intervention(intervention: Intervention, sweep: Sweep, content: Content) -> dict[str, Any]:
    stated = intervention.model_dump(mode="json", include=INTERVENTION_KEYS, exclude_defaults=True)
    if code := provenance(type(intervention.how)):
        stated["provider"] = code
    vector = intervention.vector
    if vector and vector.file:
        stated["vector"]["file"] = content(vector.file)
    if vector and (fit := vector.mean_difference):
        stated["vector"]["mean_difference"] |= {"of": _contents(fit.of, sweep), "over": _contents(fit.over, sweep)}
    for key in (key for key in ("mean_of", "source_from") if stated.get(key)):
        stated[key] = _contents(stated[key], sweep, with_details=True)
    return stated


def _contents(names: Sequence[str], sweep: Sweep, with_details: bool = False) -> list[str]:
    """Of some prompt sets, whatever their names and their order."""
    found = []
    for prompts in (sweep.fitting_sets[name] for name in names):
        if prompts.published:
            found.append(prompts.published.sha256)
        found += [
            digest(prompt.messages, prompt.details if with_details else prompt.answer) for prompt in prompts.listed
        ]
    return sorted(found)
