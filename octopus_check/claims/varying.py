"""Turns a claim and its checks into one for each variant that `vary` asks for."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from octopus_check.checks.base import Check
from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.claims.signatures import selection_signature, signature, why_fixed
from octopus_check.claims.sweeps.resolving import SweepResolver
from octopus_check.claims.variation import Variation
from octopus_check.core import limits
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Invalid, located
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.variations import Axis, Option

Variant = tuple[Option, ...]


def with_first_options(setup: Setup, axes: Sequence[Axis]) -> Setup:
    """A claim that varies its model or SAE need not name one as well: the first stands in where none is varied."""
    for first in (axis.options[0].setup for axis in axes):
        lacking = {key: getattr(first, key) for key in first.given("model", "sae") if getattr(setup, key) is None}
        setup = setup.model_copy(update=lacking)
    return setup


class CheckVariants:
    """`claim_with` gives the claim under some options."""

    def __init__(self, written: ClaimCheck, claim_with: Callable[[Variant], Claim]) -> None:
        self.written, self._claim_with = written, claim_with
        own = written.check.vary
        taken = {key for axis in own for key in axis.keys}
        self.axes = (*(axis for axis in written.claim.document.vary if taken.isdisjoint(axis.keys)), *own)
        self._signatures: dict[Variant, str] = {}

    def checks(self) -> list[ClaimCheck]:
        if not self.axes and not self.written.check.expect_for:
            return [self.written]
        return located(self.written.claim.file, self.written.keys, self._checks)

    def _checks(self) -> list[ClaimCheck]:
        if math.prod(len(axis.options) for axis in self.axes) > limits.VARIANTS:
            raise Invalid(f"over the limit of {limits.VARIANTS} variants a check", "vary")
        combinations = itertools.product(*(axis.options for axis in self.axes))
        variants = list(dict.fromkeys(map(self._without_idle_options, combinations)))
        self._require_own_axes_used(variants)
        self._require_distinct(variants)
        self._require_expectations_used(variants)
        return [self._finished(variant) for variant in variants]

    def _claim_check(self, variant: Variant) -> ClaimCheck:
        claim = self._claim_with(variant)
        return replace(self.written, claim=claim, name=self.written.name + claim.variation.suffix)

    def _signature(self, variant: Variant) -> str:
        if variant not in self._signatures:
            self._signatures[variant] = signature(self._claim_check(variant))
        return self._signatures[variant]

    def _alternatives(self, variant: Variant, axis: Axis) -> list[Variant]:
        return [tuple(other if own in axis.options else own for own in variant) for other in axis.options]

    def _without_idle_options(self, variant: Variant) -> Variant:
        """An option that changes nothing, such as a seed at temperature 0, must not be named in an id."""
        for axis in self.axes:
            without = tuple(option for option in variant if option not in axis.options)
            others = self._alternatives(variant, axis)
            if len(set(map(self._signature, others))) == 1 and self._signature(without) == self._signature(variant):
                variant = without
        return variant

    def _require_own_axes_used(self, variants: Sequence[Variant]) -> None:
        used = {option for variant in variants for option in variant}
        for axis in self.written.check.vary:
            if used.isdisjoint(axis.options):
                problem = f"{listed_keys(axis)} cannot change this check, as {why_idle(self.written, axis)}"
                raise Invalid(problem, "vary", *axis.place)

    def _require_distinct(self, variants: Sequence[Variant]) -> None:
        first: dict[str, Variant] = {}
        for variant in variants:
            other = first.setdefault(self._signature(variant), variant)
            if other is not variant:
                names = " and ".join(self._claim_check(each).name for each in (other, variant))
                raise Invalid(f"{names} would be judged on the same evidence; leave one out", "vary")

    def _require_expectations_used(self, variants: Sequence[Variant]) -> None:
        parts = [self._claim_with(variant).variation.parts for variant in variants]
        for label in self.written.check.expect_for:
            if not any(_names(label, own) for own in parts):
                choices = dict.fromkeys(part for own in parts for part in own)
                problem = unknown("variant", label, choices) if choices else "this check has no variants"
                raise Invalid(problem, "expect_for", label)

    def _finished(self, variant: Variant) -> ClaimCheck:
        claim_check = self._claim_check(variant)
        unvaried = [note for axis in self.axes for note in self._unvaried(variant, axis)]
        return replace(claim_check, check=_expecting(claim_check), unvaried=tuple(dict.fromkeys(unvaried)))

    def _unvaried(self, variant: Variant, axis: Axis) -> list[str]:
        """What the axis leaves as it is: the whole check, or some of its sweeps."""
        claim_check = self._claim_check(variant)
        if set(variant).isdisjoint(axis.options):
            return [f"it is not varied by {listed_keys(axis)}, as {why_idle(claim_check, axis)}"]
        others = [other for other in self._alternatives(variant, axis) if other != variant]
        notes = []
        for selection in claim_check.check.selections().values():
            if axis.keys == ["ablation"] and not claim_check.claim.pick(selection).steered:
                continue  # it is what the ablations are compared with
            own = selection_signature(claim_check, selection)
            if all(selection_signature(self._claim_check(other), selection) == own for other in others):
                cause = why_fixed(claim_check, selection, axis.keys[0])
                notes.append(f"one side is the same for each {listed_keys(axis)}, as {cause}")
        return notes


def listed_keys(axis: Axis) -> str:
    return " and ".join(f"`{key}`" for key in axis.keys)


def why_idle(claim_check: ClaimCheck, axis: Axis) -> str:
    causes = [
        why_fixed(claim_check, each, key) for each in claim_check.check.selections().values() for key in axis.keys
    ]
    return " and ".join(dict.fromkeys(causes)) or f"`{claim_check.check.key}` does not depend on it"


def require_claim_axes_used(claim: Claim) -> None:
    """A check that the claim's `vary` cannot change stays one item, but some check must be changed."""
    used = {part for claim_check in claim.checks for part in claim_check.claim.variation.parts}
    overridden = {key for check in claim.document.checks for axis in check.vary for key in axis.keys}
    for axis in claim.document.vary:
        if used.isdisjoint(part for option in axis.options for part in option.parts):
            causes = " and ".join(dict.fromkeys(why_idle(claim_check, axis) for claim_check in claim.checks))
            cause = causes if overridden.isdisjoint(axis.keys) else "they vary it themselves or do not depend on it"
            raise Invalid(f"{listed_keys(axis)} changes none of the checks, as {cause}", "vary", *axis.place)


def _names(label: str, parts: Sequence[str]) -> bool:
    """Whether a key of `expect_for`, such as `temperature=1.2`, picks the variant with these parts."""
    return set(label.strip("[]").replace(" ", "").split(",")) <= set(parts)


def _expecting(claim_check: ClaimCheck) -> Check:
    """One variant's check. It has no `vary`, so that a new value leaves the other variants' facts fresh."""
    check, parts = claim_check.check, claim_check.claim.variation.parts
    found = {label: each for label, each in check.expect_for.items() if _names(label, parts)}
    if len({each.expect for each in found.values()}) > 1:
        raise Invalid(f"{' and '.join(found)} expect different verdicts of {claim_check.name}", "expect_for")
    expectation = next((dict(each) for each in found.values()), {})
    return check.model_copy(update={"vary": (), "expect_for": {}, **expectation})


class VariantClaims:
    """`stated` has the file's own settings and prompt sets, and as yet no sweeps."""

    def __init__(self, stated: Claim) -> None:
        self._stated = stated
        self.written = self._resolved(stated.variation, None)
        self._by_suffix = {"": self.written}

    def under(self, options: tuple[Option, ...]) -> Claim:
        """Checks that vary alike share a variant, and so its sweeps and their lock entries."""
        variation = replace(self._stated.variation, options=options)
        if variation.suffix not in self._by_suffix:
            try:
                self._by_suffix[variation.suffix] = self._resolved(variation, self.written)
            except ClaimError as error:
                raise ClaimError(f"{error} (in the variant {variation.suffix})") from error
        claim = self._by_suffix[variation.suffix]
        known = claim.variation.options
        if [(each.setup, each.ablation) for each in known] != [(each.setup, each.ablation) for each in options]:
            raise Invalid(f"{variation.suffix} stands for other settings in another check; name them apart", "vary")
        return claim

    def _resolved(self, variation: Variation, written: Claim | None) -> Claim:
        stated, specs = self._stated, self._stated.document.sweeps
        resolver = SweepResolver(specs, stated.setup, stated.prompt_sets, stated.registry, variation)
        sweeps = {}
        for name in sorted(specs, key=lambda name: bool(specs[name].match)):
            if written and not variation.reaches(specs[name]):
                sweeps[name] = written.sweeps[name]
            else:
                sweeps[name] = located(stated.file, ("sweeps", name), partial(resolver.sweep, name))
        return replace(
            stated,
            setup=variation.setup(stated.setup),
            prompt_sets=resolver.sets,
            sweeps=sweeps,
            checks=[],
            variation=variation,
            variant_of=written,
        )
