"""A claim with its study's settings applied and its names resolved."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from octopus_check.checks.base import Check
from octopus_check.checks.guard import guarded_arms
from octopus_check.checks.selections import Conditions, ResolvedSelection, Selection
from octopus_check.claims.documents import ClaimFile, Description
from octopus_check.claims.prompts.rewordings import unit_id
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.prompts.written import named_set
from octopus_check.claims.sweeps.recording_keys import RECORDED_SET
from octopus_check.claims.sweeps.stated_conditions import stated_conditions
from octopus_check.claims.sweeps.sweep import Sweep, recording_of
from octopus_check.claims.variation import Variation
from octopus_check.core.errors import unknown
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.values import NUMBER
from octopus_check.core.parsing.yaml_file import KeyPath, YamlFile
from octopus_check.metrics.base import MetricRegistry
from octopus_check.metrics.detectors.coherence import Unbroken


@dataclass(eq=False)
class Claim:
    file: YamlFile
    document: ClaimFile
    study: Path  # the folder of the nearest octopus.yaml, which holds the lock
    setup: Setup
    registry: MetricRegistry
    prompt_sets: Mapping[str, PromptSet]
    tags: tuple[str, ...]
    family: Path | None  # the file or folder over whose checks error rates are corrected
    sweeps: dict[str, Sweep] = field(default_factory=dict)  # by the names in the file
    checks: list["ClaimCheck"] = field(default_factory=list)  # of a claim as written, those of its variants too
    description: Description = field(default_factory=Description)
    variation: Variation = field(default_factory=Variation)
    variant_of: "Claim | None" = None

    @property
    def written(self) -> "Claim":
        """The claim as its file has it, which lists every check of every variant."""
        return self.variant_of or self

    @property
    def all_sweeps(self) -> dict[str, Sweep]:
        """Its own and those of its variants, by their full names."""
        claims = dict.fromkeys([self, *(claim_check.claim for claim_check in self.checks)])
        return {sweep.name: sweep for claim in claims for sweep in claim.sweeps.values()}

    @cached_property
    def name(self) -> str:
        return self.file.path.relative_to(self.study).as_posix()

    def sweep_of(self, selection: Selection) -> Sweep:
        if selection.sweep is None:
            if len(self.sweeps) != 1:
                raise Invalid(f"name the `sweep`. Valid choices: {', '.join(self.sweeps) or 'none are defined'}")
            return next(iter(self.sweeps.values()))
        if selection.sweep not in self.sweeps:
            hint = f". For a coefficient, write {{at: {selection.sweep}}}" if NUMBER.fullmatch(selection.sweep) else ""
            raise Invalid(unknown("sweep", selection.sweep, self.sweeps) + hint, "sweep")
        return self.sweeps[selection.sweep]

    def sets_of(self, selection: Selection) -> dict[str, PromptSet]:
        return (
            named_sets(selection.prompts, self.prompt_sets) if selection.prompts else self.sweep_of(selection).prompts
        )

    def pick(self, selection: Selection) -> ResolvedSelection:
        sweep = self.sweep_of(selection)
        for coefficient in selection.at or ():
            if coefficient not in sweep.coefficients:
                valid = ", ".join(f"{each:g}" for each in sweep.coefficients)
                raise Invalid(f"sweep {sweep.name!r} has no coefficient {coefficient:g}. Valid choices: {valid}", "at")
        coefficients = tuple(sorted(selection.at or sweep.coefficients))
        label = f"in {sweep.name.removesuffix(self.variation.suffix)} " * (
            len(self.sweeps) > 1 or not (selection.at or selection.prompts)
        )
        label += f"at {', '.join(f'{each:g}' for each in coefficients)} " * bool(selection.at)
        label += f"on {', '.join(selection.prompts or ())}" * bool(selection.prompts)
        steered = any(map(sweep.steered_at, coefficients))
        population = sweep.direction_kind == "features"
        facts = sweep.directions, steered, sweep.generates, population
        picked = ResolvedSelection(sweep.name, coefficients, label.strip(), *facts, exact=not sweep.generates)
        can_wreck = not sweep.only_patches or sweep.has_random_guard
        return replace(picked, spares_few=sweep.spares_few, can_wreck=can_wreck, member=sweep.member_name)

    def overlap(self, first: Selection, second: Selection) -> bool:
        one, other = self.pick(first), self.pick(second)
        if one.sweep != other.sweep or not set(one.coefficients) & set(other.coefficients):
            return False
        return bool(members(self.sets_of(first)) & members(self.sets_of(second)))

    def covers(self, whole: Selection, part: Selection) -> bool:
        if self.sweep_of(whole) is not self.sweep_of(part):
            return False
        has_prompts = not whole.prompts or self.sets_of(part).keys() <= set(whole.prompts)
        return has_prompts and set(self.pick(part).coefficients) <= set(self.pick(whole).coefficients)

    def stated(self, selection: Selection) -> Conditions:
        sweep, sets = self.sweep_of(selection), self.sets_of(selection)
        return stated_conditions(sweep, self.pick(selection).coefficients, sets)


def named_sets(names: Sequence[str], defined: Mapping[str, PromptSet]) -> dict[str, PromptSet]:
    return {name: named_set(name, defined, "prompts") for name in names}


def members(sets: Mapping[str, PromptSet]) -> set[str]:
    """The ids of inline prompts, and the hashes of published sets."""
    return {member for prompts in sets.values() for member in _members(prompts)}


def _members(prompts: PromptSet) -> list[str]:
    if recording_of(prompts):
        return [RECORDED_SET]
    return [prompts.published.sha256] if prompts.published else [prompt.id for prompt in prompts.listed]


def could_be_census(check: Check, claim: Claim) -> bool:
    """Whether only the choice of prompts keeps it from being judged on pooled samples."""
    if check.given("unit") or not (check.judges_features or check.prompt_sets):
        return False
    for selection in check.selections().values():
        picked = claim.pick(selection)
        # Pooling would take the directions, too, for all that there are.
        averages_directions = picked.directions and not (picked.population and check.share_of_features)
        if averages_directions or claim.sweep_of(selection).spec.missing == "drop":
            return False
    return True


def _is_census(check: Check, claim: Claim) -> bool:
    read = [claim.sets_of(selection) for selection in check.selections().values()]
    if check.prompt_sets:
        read = [named_sets(check.prompt_sets, claim.prompt_sets)]
    are_whole = [each.is_whole_template for sets in read for each in sets.values()]
    return bool(are_whole) and all(are_whole) and all(map(_are_units, read)) and could_be_census(check, claim)


def _are_units(sets: Mapping[str, PromptSet]) -> bool:
    """Fillings that are spellings of each other count as one, and so would not weigh as much as the rest."""
    spaces = (each.space.as_written for each in sets.values())
    fillings = [prompt for space in spaces for prompt in space.drawn(0).listed]
    return len(set(map(unit_id, fillings))) == len({prompt.id for prompt in fillings})


@dataclass(frozen=True, eq=False)
class ClaimCheck:
    """One check of one claim, or of one variant of it, whose label then ends its name."""

    claim: Claim
    check: Check
    name: str
    keys: KeyPath
    unvaried: tuple[str, ...] = ()  # remarks on what `vary` leaves as it is

    def __post_init__(self) -> None:
        with suppress(Invalid):  # loading goes on to report a wrong name, with its place in the file
            if (is_census := _is_census(self.check, self.claim)) != self.check.is_census:
                object.__setattr__(self, "check", self.check.as_census(is_census))

    @property
    def lock_key(self) -> str:
        return f"{self.claim.name}::{self.name}"

    @property
    def line(self) -> int:
        return self.claim.file.line(self.keys)

    @cached_property
    def metrics(self) -> list[str]:
        """Every metric that its verdict rests on, with the guard's detector last."""
        detector = [self.check.coherence] if guarded_arms(self.check, self.claim) else []
        return list(dict.fromkeys([*self.check.metrics().values(), *detector]))

    @property
    def unbroken_metrics(self) -> list[str]:
        """The names under which a lock has their tallies on the unbroken samples."""
        return [Unbroken.name_in(self.claim.registry, metric, self.check.coherence) for metric in self.metrics]

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.claim.tags, *self.check.tags)))
