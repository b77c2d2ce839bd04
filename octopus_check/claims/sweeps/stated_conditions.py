"""What a claim itself settles about an arm, so that an unfair comparison is refused with no model or recording."""

import math
from collections.abc import Iterator, Mapping, Sequence

from octopus_check.checks.selections import Applied, Conditions
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.spec import NEW_TOKENS
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.digests import digest
from octopus_check.modes.base import ONE_AT_A_TIME


def stated_conditions(sweep: Sweep, coefficients: Sequence[float], sets: Mapping[str, PromptSet]) -> Conditions:
    length, unit = _length(sweep)
    return Conditions(
        prompts=_prompt_ids(sets),
        settings=_settings(sweep),
        norms=None if unit is None else tuple(abs(at) * length for at in coefficients),
        norm_is_guess=False,
        site=sweep.site(coefficients),
        layers=() if sweep.spec.also else sweep.stated_layers,
        norm_unit=unit,
        applied=applied(sweep, coefficients),
    )


def applied(sweep: Sweep, coefficients: Sequence[float]) -> Applied:
    edits, sae = any(map(sweep.edits_at, coefficients)), sweep.steering_setup.sae
    return Applied(
        edits=edits,
        directions=frozenset(_directions(sweep) if edits else ()),
        is_control=sweep.direction_kind == "random",
        sae=sae.name if sae else None,
        steering=_steering(sweep, coefficients) if edits else "",
        system=sweep.system,
        hooks=sweep.stated_hooks,
    )


def _steering(sweep: Sweep, coefficients: Sequence[float]) -> str:
    keys = {*Intervention.model_fields, "also", "intervention", *ONE_AT_A_TIME}
    specs = [each.model_dump(mode="json", include=keys - {"coefficients"}) for each in (sweep.spec, sweep.steering)]
    place = sweep.steering_setup.model_dump(mode="json", include={"sae", "layer"})
    return digest(specs, place, list(coefficients), sweep.steering_seeds)


def _directions(sweep: Sweep) -> Iterator[object]:
    spec = sweep.spec
    yield from spec.given("random", "random_features", "random_components")
    if spec.each_feature:
        yield from ((sweep.setup.sae, feature) for feature in spec.each_feature.features or ["sample"])
    for each in spec.interventions:
        yield from ((each.sae or sweep.setup.sae, feature) for feature in each.features or ())
        yield from (*each.component_names, *each.given("all_features", "error_term"))
        if each.vector:
            yield each.vector.model_copy(update={"normalize": False})


def settings_by_excuse(
    model: Mapping[str, str], sampling: Mapping[str, object], generates: bool = True, texts: str | None = None
) -> dict[str, Mapping[str, object]]:
    """Settings under the key of `differs` that excuses a difference in them."""
    sampling = sampling if generates else {}
    return {
        "prompts": {"texts": texts} if texts else {},
        "model": {name: value for name, value in model.items() if name != "prompt format"},
        "prompt_format": {"prompt_format": model["prompt format"]} if "prompt format" in model else {},
        "sampling": {name: value for name, value in sampling.items() if name != "max_new_tokens"},
        "max_new_tokens": {name: value for name, value in sampling.items() if name == "max_new_tokens"},
    }


def _prompt_ids(sets: Mapping[str, PromptSet]) -> tuple[str, ...]:
    """Empty if a set is published or recorded, since reading it may take the network."""
    ids: list[str] = []
    for prompts in sets.values():
        if not prompts.is_listed:
            return ()
        ids += [prompt.id for prompt in prompts.listed]
    return tuple(sorted(set(ids)))


def _settings(sweep: Sweep) -> dict[str, Mapping[str, object]]:
    model, sampling = sweep.stated_model, sweep.setup.sampling.stated() | sweep.setup.sampling.rules()
    if not sweep.spec.recorded:
        sampling = {"max_new_tokens": NEW_TOKENS} | sampling
        commit = sweep.setup.model and sweep.setup.model.commit
        if commit:  # a tag or a branch could name the other arm's commit
            model = model | {"revision": commit}
    return settings_by_excuse(model, sampling, sweep.generates)


def _length(sweep: Sweep) -> tuple[float, object]:
    """The added vector's length at coefficient 1, and what that is a multiple of."""
    spec = sweep.steering
    if sweep.spec.recorded or not spec.how.adds or spec.also or sweep.size_varies or spec.has_components:
        return math.nan, None
    scale = sweep.setup.model if spec.scale == "residual" else "absolute"
    weights = list((spec.features or {}).values())
    if len(weights) > 1 or spec.scale == "activation":
        return 1.0, (scale, spec.scale, sweep.steering_setup.sae, spec.features)
    if spec.vector and not spec.vector.normalize and spec.scale == "absolute":
        return 1.0, (scale, spec.vector)
    return abs(weights[0]) if weights else 1.0, scale
