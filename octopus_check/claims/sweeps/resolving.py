"""Joins each sweep as it is written with its study's settings, its prompt sets and the claim's other sweeps."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from octopus_check.claims.claim import members, named_sets
from octopus_check.claims.measurable import listed
from octopus_check.claims.prompts.pairs import field_span, source_of
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.sweeps.positions import FieldTokens
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.claims.sweeps.sweep import SteeredFeatures, Sweep
from octopus_check.claims.variation import Variation
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.yaml_file import KeyPath
from octopus_check.metrics.base import MetricRegistry
from octopus_check.modes.replace import Patch


class SweepResolver:
    def __init__(
        self,
        specs: Mapping[str, SweepSpec],
        setup: Setup,
        sets: Mapping[str, PromptSet],
        registry: MetricRegistry,
        variation: Variation,
    ) -> None:
        self.specs, self.setup, self.registry, self.variation = specs, setup, registry, variation
        recorded = [name for spec in specs.values() if not variation.reaches(spec) for name in spec.prompts or ()]
        # A recording has no other fillings.
        keeps_samples = any(sets[name].space.is_sampled for name in recorded if name in sets)
        seed = (setup if keeps_samples else variation.setup(setup)).seed
        # A claim's sweeps all run one sample of a large template, so that their prompts pair up.
        self.sets = {name: each.at_seed(seed) for name, each in sets.items()}
        self._sweeps: dict[str, Sweep] = {}

    def sweep(self, name: str) -> Sweep:
        if name not in self._sweeps:
            self._sweeps[name] = _verified(self._resolved(name))
        return self._sweeps[name]

    def _resolved(self, name: str) -> Sweep:
        spec = self.variation.sweep(self.specs[name])
        matched = self._matched(spec.match) if spec.match else None
        setup = self.variation.setup(self.setup, spec)
        if matched and matched.setup.has_sae and spec.has_features and not spec.sae:
            setup = setup.model_copy(update={"sae": matched.setup.sae, "layer": matched.setup.layer})
        if not (spec.measures_features or (matched and matched.setup.corpus)):
            setup = setup.without_corpus
        setup = setup.within(self.variation.setup(self.setup))
        prompts, fitting_sets = named_sets(spec.prompts or (), self.sets), self._fitting_sets(spec)
        full_name = name + self.variation.suffix
        return Sweep(full_name, spec, setup, prompts, self.registry, matched, fitting_sets, self._steered_features)

    def _matched(self, name: str) -> Sweep:
        choices = [key for key, spec in self.specs.items() if spec.steers and not spec.match]
        if name not in choices:
            raise Invalid(unknown("steered sweep", name, choices), "match")
        return self.sweep(name)

    def _fitting_sets(self, spec: SweepSpec) -> dict[str, PromptSet]:
        sets: dict[str, PromptSet] = {}
        for place, each in enumerate(spec.interventions):
            named: dict[KeyPath, tuple[str, ...]] = {
                ("vector", "mean_difference"): each.fitted_sets,
                ("mean_of" if each.mean_of else "source_from",): each.donor_sets,
            }
            for keys, names in named.items():
                try:
                    sets |= named_sets(names, self.sets)
                except Invalid as error:
                    raise Invalid(str(error), *(("also", place - 1) if place else ()), *keys) from error
        return sets

    @cached_property
    def _steered_features(self) -> SteeredFeatures:
        named: set[int] = set()
        sampled: set[tuple[int, int]] = set()
        for spec in self.specs.values():
            named.update(feature for each in spec.interventions for feature in each.features or ())
            if spec.each_feature and spec.steers:
                named.update(spec.each_feature.features or ())
                if spec.each_feature.sample:
                    sampled.add((spec.each_feature.sample, self.variation.setup(self.setup, spec).seed))
        return SteeredFeatures(tuple(sorted(named)), tuple(sorted(sampled)))


def _verified(sweep: Sweep) -> Sweep:
    if sweep.matched:
        _verify_match(sweep, sweep.matched)
    count = sum(len(prompts.listed) if prompts.is_listed else 1 for prompts in sweep.prompts.values())
    if len(members(sweep.prompts)) < count:
        raise Invalid("these sets share a prompt, which would count as two", "prompts")
    for name in (name for each in sweep.spec.interventions for name in each.fitted_sets):
        require_held_out(name, sweep.fitting_sets[name].listed, listed(sweep.prompts))
    sweep.verify_size(count)
    sweep.verify_budget()
    if not sweep.spec.recorded:
        sweep.verify_live()
        _verify_rows(sweep)
    elif sweep.is_counted_by_model:
        raise Invalid("a recording has no model to count these in, so list them", "each_component")
    return sweep


def _verify_rows(sweep: Sweep) -> None:
    """What needs no tokenizer. A run finds the same in published files."""
    for spec, _ in sweep.interventions:
        fields = [where for where in spec.all_positions if isinstance(where, FieldTokens)]
        needs_source = isinstance(spec.how, Patch) and not spec.source_from
        try:
            for prompt in listed(sweep.prompts) if fields or needs_source else ():
                if needs_source:
                    source_of(prompt)
                for where in fields:
                    field_span(prompt, where.field, where.occurrence)
        except ClaimError as error:
            raise Invalid(str(error), "prompts") from error


def _verify_match(sweep: Sweep, matched: Sweep) -> None:
    mode, spec = matched.spec.how, sweep.spec
    has_a_dose = mode.has_direction and any(map(matched.edits_at, matched.coefficients))
    if not has_a_dose or matched.spec.also:
        raise Invalid("only a sweep that steers along a direction, with no `also`, has a norm to match", "match")
    if matched.size_varies:
        raise Invalid(
            f"each feature of sweep {matched.name!r} has its own norm, so there is none to match. "
            "Give this sweep the same `mode`, `scale` and `coefficients`",
            "match",
        )
    if matched.spec.has_components != bool(spec.random_components):
        raise Invalid("a sweep of `components` is matched by `random_components`, and only such a sweep is", "match")
    if matched.spec.all_features or (matched.spec.error_term and not matched.spec.has_features):
        raise Invalid(f"sweep {matched.name!r} lists no features for others to stand for", "match")
    if matched.spec.encodes and not spec.has_features:
        raise Invalid(f"sweep {matched.name!r} has `mode: {mode.key}`, so use `random_features`", "match")
    if not mode.takes_scale and set((spec.features or {}).values()) - {1}:
        raise Invalid(f"sweep {matched.name!r} has `mode: {mode.key}`, which takes no weights", "features")


def require_held_out(name: str, fitted: Iterable[Prompt], judged: Iterable[Prompt]) -> None:
    """A direction separates the very prompts that it was fitted on, even where it has found nothing general."""
    wordings = {unit_id(prompt) for prompt in judged}
    if shared := [prompt for prompt in fitted if unit_id(prompt) in wordings]:
        raise Invalid(
            f"the mean difference is fitted on {len(shared)} of the prompts that the sweep is judged on, such as "
            f"{shared[0].text[:80]!r} in {name!r}. Fit it on other prompts",
            "prompts",
        )
