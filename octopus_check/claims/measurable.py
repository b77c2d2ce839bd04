"""Whether a sweep can give a metric, and whether a check's selections give values that can be compared."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from octopus_check.backend.services import SweepTraits
from octopus_check.checks.base import Check
from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import Claim
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Prompt
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.providers import providers_of
from octopus_check.core.parsing.records import column_name
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.metrics.base import Metric
from octopus_check.metrics.model.activations import OfFeature
from octopus_check.metrics.model.numeric import columns_read
from octopus_check.metrics.text.user_code import Python

READ_METRICS = (
    "`activation`, `fires`, `answer_logprob`, `answer_margin`, `correct`, `top_answer`, `top_foil`, `loss`, `kl` and "
    "the geometry"
)


def traits_of(sweep: Sweep, recorded: bool) -> SweepTraits:
    return SweepTraits(sweep.setup, sweep.generates, recorded, sweep.system, bool(sweep.spec.each_feature))


def require_measurable(
    sweep: Sweep, metric: Metric | str, recorded: bool, prompts: Iterable[Prompt], *, as_evidence: bool = True
) -> None:
    """The guard's detector is not evidence of what the sweep does, so it need not see a system prompt."""
    traits, leaves = traits_of(sweep, recorded), sweep.registry.leaves(metric)
    if not as_evidence:
        traits = replace(traits, system=None)
    causes = itertools.chain(
        (leaf.unmet(traits) for leaf in leaves),
        [] if sweep.generates else [_unmet_by_reading(sweep, metric)],
        (leaf.unmet_by_prompt(prompt, traits) for prompt in prompts for leaf in leaves),
    )
    if cause := next(filter(None, causes), None):
        name = repr(metric) if isinstance(metric, str) else "this metric"
        subject = "it" if sweep.registry[metric].is_leaf else "a part of it"
        raise Invalid(f"sweep {sweep.name!r} cannot give {name}: {subject} {cause}")


def _unmet_by_reading(sweep: Sweep, metric: Metric | str) -> str | None:
    """A text that is read is the same under every intervention, so a metric of the text alone shows no effect."""
    leaves = sweep.registry.leaves(metric)
    if sweep.registry.reads_thinking(metric):
        return "reads a model's thinking, and a sweep with `generate: false` has none"
    if any(leaf.sees_the_intervention for leaf in leaves):
        return None
    is_own_code = all(isinstance(leaf, Python) or providers_of(type(leaf)) for leaf in leaves)
    if is_own_code and not any(map(sweep.steered_at, sweep.coefficients)):
        return None
    return (
        "measures text alone, and with `generate: false` the model writes none, so steering could not change it. "
        f"Such a sweep gives {READ_METRICS}"
    )


def listed(sets: Mapping[str, PromptSet]) -> Iterator[Prompt]:
    """The prompts that are known with no download."""
    return (prompt for prompts in sets.values() for prompt in prompts.listed)


def neutral_prompts_serve(claim: Claim, check: Check) -> bool:
    """The built-in set does not where a check reads its prompts, needs their answers, or tells one set from another."""
    selections = check.selections().values()
    sets = list(map(claim.sets_of, selections))
    has_details = any(prompt.details for own in sets for prompt in listed(own))
    generates = all(claim.sweep_of(each).generates for each in selections)
    return generates and not has_details and len(set(map(frozenset, sets))) == 1


def verify_measurable(claim: Claim, check: Check) -> None:
    """Refuse what can be told from the claim alone."""
    for sweep in map(claim.sweep_of, check.selections().values()):
        if not sweep.generates:
            _require_a_check_of_values(check, sweep)
    reads = check.reads()
    choosing = [(each.candidates, check.choice_metric(each)) for each in check.selections().values() if each.choose]
    for selection, metric in reads + choosing:
        sweep, prompts = claim.sweep_of(selection), _prompts(claim, selection).values()
        is_judged = any(name == metric for key, name in check.metrics().items() if key != "coherence")
        require_measurable(sweep, metric, bool(sweep.spec.recorded), prompts, as_evidence=is_judged)
    _require_features_to_matter(claim, check)
    refuse_reading_back(claim, check, _states_its_own_feature)
    for one, other in itertools.combinations(check.selections().values(), 2):
        _require_one_kind(claim.sweep_of(one), claim.sweep_of(other))
        require_same_answers(check, _prompts(claim, one), _prompts(claim, other))
    for (one, metric), (other, second) in itertools.combinations(reads, 2):
        if metric == second:
            _require_same_sae(claim.sweep_of(one), claim.sweep_of(other), metric)


def _require_a_check_of_values(check: Check, sweep: Sweep) -> None:
    """Of a sweep that reads, which has no completions to rank features on, or to find broken."""
    if check.encodes:
        raise Invalid(f"`{check.key}` ranks features on completions, and sweep {sweep.name!r} has `generate: false`")
    if check.given("coherence"):
        require_measurable(sweep, check.coherence, bool(sweep.spec.recorded), listed(sweep.prompts), as_evidence=False)
    elif "coherence" in check.metrics():
        raise Invalid(
            f"`{check.key}` tells a drop from a model that has broken down, and sweep {sweep.name!r} writes no text to "
            "judge that by. Define a metric of damage, such as {metric: kl, above: 1}, and name it as `coherence`"
        )


def _require_features_to_matter(claim: Claim, check: Check) -> None:
    """A feature that is neither steered nor read has the unsteered model's values, as all the others have."""
    reads = [(each, metric) for each, metric in check.reads() if claim.pick(each).population]
    if any(_features_matter(claim, *read) for read in reads):
        return
    for sweep in (claim.sweep_of(selection) for selection, _ in reads):
        if check.share_of_features or not any(map(sweep.edits_at, sweep.coefficients)):
            raise Invalid(
                f"the check neither steers nor reads the features of sweep {sweep.name!r}, so it would be about the "
                "unsteered model. Judge `coefficients` other than 0, or the built-in `activation` or `fires`"
            )


def _features_matter(claim: Claim, selection: Selection, metric: str) -> bool:
    """A recording's columns, and a provider's metric, may be about each cell's feature."""
    sweep = claim.sweep_of(selection)
    if sweep.spec.recorded or any(map(sweep.edits_at, claim.pick(selection).coefficients)):
        return True
    return any(reads_own_feature(leaf) or providers_of(type(leaf)) for leaf in sweep.registry.leaves(metric))


def refuse_reading_back(claim: Claim, check: Check, is_steered: Callable[[Sweep, OfFeature, float], bool]) -> None:
    """`is_steered`: whether the sweep, at a coefficient, steers along the metric's feature where its SAE reads."""
    judged = {name for key, name in check.metrics().items() if key != "coherence"}
    for selection, metric in check.reads():
        sweep = claim.sweep_of(selection)
        if metric not in judged or sweep.generates or sweep.direction_kind == "random":
            continue
        leaves = [leaf for leaf in sweep.registry.leaves(metric) if isinstance(leaf, OfFeature)]
        doses = filter(sweep.edits_at, claim.pick(selection).coefficients)
        if any(is_steered(sweep, leaf, at) for at in doses for leaf in leaves):
            raise Invalid(
                f"the comparison is unfair, as {metric!r} only reads back the direction that sweep {sweep.name!r} "
                "steers at that very place. Give the metric the `sae` of a later block, judge what the model predicts "
                "(`answer_logprob`, say), or let the sweep generate, since completions are read unsteered"
            )


def _states_its_own_feature(sweep: Sweep, leaf: OfFeature, coefficient: float) -> bool:
    """A recording's `intervention` may stand for anything."""
    for index, (spec, setup) in enumerate(() if sweep.steering.intervention else sweep.interventions):
        is_at_the_sae = not spec.hook and (not spec.layers or setup.layer in spec.layers)
        # With `match`, the features and their SAE are the sweep's own.
        features, sae = (spec.features, setup.sae) if index else (sweep.spec.features, sweep.setup.sae)
        each = sweep.spec.each_feature
        is_named = leaf.feature is None or leaf.feature in (features or (each and each.features) or ())
        is_named = is_named or spec.all_features or (spec.complement and spec.has_features)
        acts = bool(coefficient) or spec.how.acts_at_zero
        if acts and is_at_the_sae and is_named and _identity(sae) == _identity(leaf.sae or sweep.setup.sae):
            return True
    return False


def reads_own_feature(leaf: Metric) -> bool:
    return isinstance(leaf, OfFeature) and leaf.feature is None


def _prompts(claim: Claim, selection: Selection) -> dict[str, Prompt]:
    """A selection's prompts. It is the sweep's own that are measured, so the two must agree."""
    sweep = claim.sweep_of(selection)
    chosen = {prompt.id: prompt for prompt in listed(claim.sets_of(selection))}
    for run in (prompt for prompt in listed(sweep.prompts) if prompt.id in chosen):
        if chosen[run.id].details not in ("", run.details):
            raise Invalid(f"sweep {sweep.name!r} runs {run.text[:80]!r} with another answer, foils or fields")
        chosen[run.id] = run
    return chosen


def _require_one_kind(one: Sweep, other: Sweep) -> None:
    if one.generates != other.generates:
        writes, reads = (one, other) if one.generates else (other, one)
        raise Invalid(
            f"sweep {reads.name!r} reads its prompts and sweep {writes.name!r} generates completions, so their values "
            "are of different things and cannot be compared. Give both `generate: false`, or neither"
        )


def may_differ_in_prompts(check: Check) -> bool:
    return bool(getattr(getattr(check, "differs", None), "prompts", None))


def require_same_answers(check: Check, first: Mapping[str, Prompt], second: Mapping[str, Prompt]) -> None:
    """Prompts pair up by their text, so a difference in their answers would pass for the effect of steering."""
    if may_differ_in_prompts(check):
        return
    for key, prompt in first.items():
        if key in second and prompt.details and second[key].details not in ("", prompt.details):
            raise Invalid(
                f"the comparison is unfair, as its arms give {prompt.text[:80]!r} different answers, foils or fields. "
                "Make them agree, or say why they differ with `differs: {prompts: REASON}`"
            )


def _require_same_sae(one: Sweep, other: Sweep, metric: str) -> None:
    for leaf in one.registry.leaves(metric):
        is_the_sweeps = isinstance(leaf, OfFeature) and leaf.feature is not None and not leaf.sae
        if is_the_sweeps and _identity(one.setup.sae) != _identity(other.setup.sae):
            raise Invalid(
                f"sweeps {one.name!r} and {other.name!r} have different SAEs, so {metric!r} would read two different "
                "features. Give the metric its own `sae`"
            )


def _identity(sae: SaeSpec | None) -> object:
    return sae and (sae.location, sae.id, sae.revision)


def verify_unbiased(claim: Claim, check: Check) -> None:
    if check.compares_figures:  # a printed figure may be of the best rows, and has no confidence limits
        return
    for selection, metric in check.leading_reads():
        sweep = claim.sweep_of(selection)
        if sweep.spec.allow_biased:
            continue
        for column in (column for part in sweep.spec.recorded or () for column in part.where):
            if _chooses_by(sweep, column, metric):
                raise Invalid(
                    f"sweep {sweep.name!r} keeps rows by their {column!r} in `where`, which {metric!r} also reads, so "
                    "the choice would decide the verdict. If the claim is about such rows only, give the sweep "
                    "`allow_biased: REASON`"
                )
        if sweep.spec.best and _chooses_by(sweep, sweep.spec.best.column, metric):
            raise Invalid(
                f"sweep {sweep.name!r} keeps its best rows by {sweep.spec.best.column!r}, which {metric!r} also reads, "
                "so chance would count in their favour. Choose them by a validation score. If the claim is about the "
                "best of several, give the sweep `allow_biased: REASON`"
            )


def _chooses_by(sweep: Sweep, column: str, metric: str) -> bool:
    """Under our name for the column, or the file's."""
    spec, read = sweep.spec, columns_read(sweep.registry.leaves(metric), sweep.generates)
    for part in spec.recorded or ():
        renamed = {column_name(ours): column_name(theirs) for ours, theirs in (spec.columns | part.columns).items()}
        if renamed.get(column_name(column), column_name(column)) in {renamed.get(each, each) for each in read}:
            return True
    return False
