"""Runs the search of a `for_all` over its prompt sets. The result is a fact, so the lock holds it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from octopus_check.checks.base import Power
from octopus_check.checks.for_all import ForAll
from octopus_check.checks.guard import guarded_arms
from octopus_check.checks.search_record import FORMAT, Coverage, Kept, SearchRecord
from octopus_check.common.digests import digest
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.revisions import REVISIONS
from octopus_check.evidence.kept import KeptCounterexamples
from octopus_check.evidence.needs import Need
from octopus_check.evidence.probed_space import ProbedSpace
from octopus_check.metrics.damage import Damage
from octopus_check.stats.arms import Tally
from octopus_check.stats.logic import format_value
from octopus_check.stats.search.falsifying import SUSPECTS, Failure, Outcome, falsify
from octopus_check.stats.search.observations import Observation, Seen
from octopus_check.studies.spaces import DrawnSet, PromptSpace, space_of

if TYPE_CHECKING:
    from octopus_check.evidence.view import View


def searched(view: "View", alpha: float) -> SearchRecord:
    check = view.bound.check
    assert isinstance(check, ForAll)
    sets = view.claim.sets_of(check.selection).values()
    spaces = [_identity(each.space) for each in sets if isinstance(each, DrawnSet) and each.space.is_sampled]
    key = f"search {REVISIONS['search']} at {alpha:.6g} of {digest(spaces)}"
    if guarded_arms(check, view) and not isinstance(view.registry[check.coherence], Damage):
        key += ", also on the unbroken samples"  # which retires only the searches that this rule can change
    value = view.fact(key, lambda: _Search(view, check, alpha).record().model_dump(mode="json"))
    if value.get("format") != FORMAT:
        raise ClaimError(f"the lock's search has format {value.get('format')}; upgrade octopus-check to read it")
    return SearchRecord.model_validate(value)


def _identity(space: PromptSpace) -> object:
    """A sweep's fingerprint covers only the fillings that it drew."""
    assert space.template is not None
    pattern = space.template.pattern
    return pattern.messages, pattern.answer, pattern.foils, list(space.template.slots.items()), space.rewordings


def spaces_of(view: "View", check: ForAll) -> dict[str, ProbedSpace]:
    sweep, spaces = view.claim.sweep_of(check.selection), {}
    for name, written in view.claim.sets_of(check.selection).items():
        prompts = view.store.inputs.prompts(written)
        space, seed = space_of(prompts), prompts.seed if isinstance(prompts, DrawnSet) else sweep.setup.seed
        if space.is_sampled and view.store.is_recorded(sweep):
            raise ClaimError(f"a recording has only a sample of the template {name!r}, and cannot be searched for more")
        if not space.template and not space.rewordings:  # the sweep's own copy has the answers and fields
            space = PromptSpace(tuple(view.store.prompts(sweep)[prompt.id] for prompt in prompts))
        spaces[name] = ProbedSpace(view, check, space, seed)
    return spaces


def search_needs(view: "View", alpha: float) -> list[Need]:
    """For a plan: the most that a search runs. Random prompts stand in for those that it will choose."""
    check, needs = view.bound.check, []
    if not isinstance(check, ForAll) or view.store.mode == "lock" or view.is_recorded(check.selection):
        return []
    for space in spaces_of(view, check).values():
        draws = space.draws(alpha)
        cases = space.drawn(None if draws is None else draws + check.search // space.sizes[0])
        needs += [space.need(cases, space.size), space.need(cases[: 2 * SUSPECTS], space.fresh_size)]
    return needs


def search_power(view: "View", alpha: float) -> Power:
    check = view.bound.check
    assert isinstance(check, ForAll)
    if view.store.mode == "lock" or view.is_recorded(check.selection):
        return Power("a counterexample among the prompts that were run")
    spaces = list(spaces_of(view, check).values())
    if view.registry[check.metric].is_rate and not all(_can_clear(space, alpha) for space in spaces):
        return Power(
            "It can be refuted, but cannot hold: each prompt has too few samples for this bound.", can_hold=False
        )
    if all(space.draws(alpha) is None for space in spaces):
        return Power(f"a counterexample among all {sum(space.space.size for space in spaces):,} prompts")
    share = format_value(check.failing_below, is_rate=True)
    return Power(f"failures on {share} of the fillings or more; rarer ones only if the metric leads to them")


def _can_clear(space: ProbedSpace, alpha: float) -> bool:
    """Whether any number of hits would show a prompt to be in the range. A few prompts can have more samples."""
    size = space.size or 1
    if space.space.size <= SUSPECTS and not space.exact:
        size = (space.fresh_size or 0) - size
    cells = (Seen.unbroken(Tally.of_hits(hits, size, size)) for hits in range(size + 1))
    return any(Observation(space.check.allowed, (cell,), space.exact).holds(alpha / 2) for cell in cells)


class _Search:
    def __init__(self, view: "View", check: ForAll, alpha: float) -> None:
        self.check, self.alpha, self.spaces = check, alpha, spaces_of(view, check)
        self.keeper = KeptCounterexamples(view.store, view.bound)
        self.kept = _distinct([*self.keeper.own(), *filter(self._is_inside, self.keeper.orphans())])

    def _is_inside(self, kept: Kept) -> bool:
        return any(space.case_of(kept.labels) for space in self.spaces.values())

    def record(self) -> SearchRecord:
        outcomes: dict[str, Outcome] = {}
        outside = [each.prompt for each in self.kept if not self._is_inside(each)]
        for name, space in sorted(self.spaces.items(), key=lambda pair: not self._kept_in(pair[1])):
            outcomes[name] = self._outcome(space)
            if failure := outcomes[name].failure:
                return self._refutation(space, failure).model_copy(update={"outside": outside})
        return self._summary(outcomes).model_copy(update={"outside": outside})

    def _kept_in(self, space: ProbedSpace) -> list[tuple[int, ...]]:
        return sorted({case for each in self.kept if (case := space.case_of(each.labels))})

    def _outcome(self, space: ProbedSpace) -> Outcome:
        draws = space.draws(self.alpha)
        drawn, guided = space.drawn(draws), self.check.search if draws else 0
        # A recording has no fresh samples, so a refutation must allow for every prompt that was looked at.
        shared_by = len(self.spaces) * (len(drawn) if space.is_recorded else 1)
        return falsify(space, self._kept_in(space), drawn, guided, space.seed, self.alpha, shared_by)

    def _refutation(self, space: ProbedSpace, failure: Failure) -> SearchRecord:
        sighting = space.sighting(*failure)
        found = Kept(check=self.keeper.owner, prompt=sighting.prompt, labels=space.labels(failure.case))
        self.keeper.add(found)
        return SearchRecord(counterexample=sighting, kept=_distinct([*self.kept, found]))

    def _summary(self, outcomes: dict[str, Outcome]) -> SearchRecord:
        undecided = [(self.spaces[name], *each) for name, own in outcomes.items() for each in own.undecided.items()]
        nearest = [(self.spaces[name], *own.nearest) for name, own in outcomes.items() if own.nearest]
        space, case, observation = max(undecided or nearest, key=lambda each: each[2].excess)
        return SearchRecord(
            coverage=[self._coverage(name, own) for name, own in outcomes.items()],
            nearest=space.sighting(case, observation),
            undecided=len(undecided),
            broken=sum(each.is_broken for _, _, each in undecided),
            kept=self.kept,
        )

    def _coverage(self, name: str, outcome: Outcome) -> Coverage:
        probed = self.spaces[name]
        if draws := probed.draws(self.alpha):
            return Coverage(name=name, size=probed.space.as_written.size, drawn=draws, guided=outcome.guided)
        return Coverage(name=name, size=len({probed.prompt(case).id for case in probed.drawn(None)}))


def _distinct(kept: Iterable[Kept]) -> list[Kept]:
    by_prompt = {each.prompt: each for each in kept}
    return [by_prompt[prompt] for prompt in sorted(by_prompt)]
