"""What a claim itself settles about an arm, so that an unfair comparison is refused with no model or recording."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from octopus_check.checks.base import Conditions
from octopus_check.parsing.references import PublishedFile
from octopus_check.studies.sweeps import NEW_TOKENS

if TYPE_CHECKING:
    from octopus_check.studies.claims import Prompts, Sweep


def stated_conditions(sweep: "Sweep", coefficients: Sequence[float], sets: Mapping[str, "Prompts"]) -> Conditions:
    length, unit = _length(sweep)
    return Conditions(
        prompts=_prompt_ids(sets),
        settings=_settings(sweep),
        norms=None if unit is None else tuple(abs(at) * length for at in coefficients),
        norm_is_guess=False,
        site=sweep.site(coefficients),
        layers=() if sweep.spec.also else sweep.stated_layers,
        norm_unit=unit,
    )


def settings_by_excuse(model: Mapping[str, str], sampling: Mapping[str, object]) -> dict[str, Mapping[str, object]]:
    """Settings under the key of `differs` that excuses a difference in them."""
    return {
        "model": model,
        "sampling": {name: value for name, value in sampling.items() if name != "max_new_tokens"},
        "max_new_tokens": {name: value for name, value in sampling.items() if name == "max_new_tokens"},
    }


def _prompt_ids(sets: Mapping[str, "Prompts"]) -> tuple[str, ...]:
    """Empty if a set is published, since reading it takes the network."""
    ids: list[str] = []
    for prompts in sets.values():
        if isinstance(prompts, PublishedFile):
            return ()
        ids += [prompt.id for prompt in prompts]
    return tuple(sorted(set(ids)))


def _settings(sweep: "Sweep") -> dict[str, Mapping[str, object]]:
    model, sampling = sweep.stated_model, sweep.setup.sampling.stated() | sweep.setup.sampling.rules()
    if not sweep.spec.recorded:
        sampling = {"max_new_tokens": NEW_TOKENS} | sampling
        commit = sweep.setup.model and sweep.setup.model.commit
        if commit:  # a tag or a branch could name the other arm's commit
            model = model | {"revision": commit}
    return settings_by_excuse(model, sampling)


def _length(sweep: "Sweep") -> tuple[float, object]:
    """The added vector's length at coefficient 1, and what that is a multiple of."""
    spec = sweep.steering
    if sweep.spec.recorded or spec.mode != "add" or spec.also:
        return math.nan, None
    scale = sweep.setup.model if spec.scale == "residual" else "absolute"
    weights = list((spec.features or {}).values())
    if len(weights) > 1:
        return 1.0, (scale, sweep.steering_setup.sae, spec.features)
    if spec.vector and not spec.vector.normalize and spec.scale == "absolute":
        return 1.0, (scale, spec.vector)
    return abs(weights[0]) if weights else 1.0, scale
