"""Runs the search of a `for_all` over its prompt sets. The result is a fact, so the lock holds it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from octopus_check.checks.for_all import ForAll
from octopus_check.checks.guard import guarded_arms
from octopus_check.checks.protocols import Evidence, Power
from octopus_check.checks.search_record import FORMAT, Counterexample, Coverage, SearchRecord
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.prompts.spaces import PromptSet, PromptSpace
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import shown, write_text
from octopus_check.evidence.needs import Need
from octopus_check.evidence.search.probed_space import ProbedSpace
from octopus_check.evidence.store import Store
from octopus_check.metrics.model.damage import Damage
from octopus_check.stats.arms import Tally
from octopus_check.stats.search.falsifying import SUSPECTS, Failure, SearchOutcome, falsify
from octopus_check.stats.search.observations import Observation, Seen
from octopus_check.stats.statements import format_value

FOLDER = "counterexamples"


def owner(claim_check: ClaimCheck) -> str:
    """A check's variants share their counterexamples, so that no seed loses one."""
    return f"{claim_check.claim.name}::{claim_check.name.partition('[')[0]}"


class CounterexampleStore:
    def __init__(self, store: Store, claim_check: ClaimCheck) -> None:
        self.claim_check, self.owner = claim_check, owner(claim_check)
        self.folder: Path = store.runtime.options.cache / FOLDER / digest(str(claim_check.claim.study.resolve()))
        self._lock = store.locks.lock(claim_check.claim)

    def own(self) -> list[Counterexample]:
        return [each for each in self._all() if each.check == self.owner]

    def orphans(self) -> list[Counterexample]:
        """Those of checks that have been renamed or moved. Any check whose space has one takes it over."""
        return [each.model_copy(update={"check": self.owner}) for each in self._all() if self._is_orphan(each)]

    def add(self, example: Counterexample) -> None:
        """A file for each, so that runs side by side need no turns."""
        write_text(self.folder / f"{digest(example.check, example.labels)}.json", example.model_dump_json())

    def _is_orphan(self, example: Counterexample) -> bool:
        claim, name = self.claim_check.claim, example.check.partition("::")[0]
        if name != claim.name:
            return not (claim.study / name).exists()
        return example.check not in map(owner, claim.written.checks)

    def _all(self) -> list[Counterexample]:
        found = [*self._in_the_lock(), *map(_read, sorted(self.folder.glob("*.json")))]
        if newer := [each.format for each in found if each.format != FORMAT]:
            raise ClaimError(f"a kept counterexample has format {newer[0]}; upgrade octopus-check to read it")
        return found

    def _in_the_lock(self) -> Iterator[Counterexample]:
        """Stale entries too: a counterexample outlives the settings that it was found under."""
        for fact in self._lock.facts.values():
            if isinstance(fact.value, dict) and "coverage" in fact.value:
                with explained("a counterexample in the lock is damaged"):
                    yield from map(Counterexample.model_validate, fact.value.get("kept", ()))


def _read(path: Path) -> Counterexample:
    with explained(f"the kept counterexample {shown(path)} is damaged; delete it"):
        return Counterexample.model_validate_json(path.read_bytes())


class Search:
    def __init__(self, store: Store, claim_check: ClaimCheck, evidence: Evidence) -> None:
        assert isinstance(claim_check.check, ForAll)
        self.store, self.claim_check, self.check, self.evidence = store, claim_check, claim_check.check, evidence
        self.sets = claim_check.claim.sets_of(self.check.selection)
        self.is_run = store.mode != "lock" and not evidence.is_recorded(self.check.selection)

    def record(self, alpha: float) -> SearchRecord:
        check, evidence = self.check, self.evidence
        sets = self.sets.values()
        spaces = [_identity(each.space) for each in sets if each.space.is_sampled]
        key = f"search {REVISIONS['search']} at {alpha:.6g} of {digest(spaces)}"
        if guarded_arms(check, evidence) and not isinstance(evidence.registry[check.coherence], Damage):
            key += ", also on the unbroken samples"  # which retires only the searches that this rule can change
        value = evidence.fact(key, lambda: _Falsifying(self, alpha).record().model_dump(mode="json"))
        if value.get("format") != FORMAT:
            raise ClaimError(f"the lock's search has format {value.get('format')}; upgrade octopus-check to read it")
        return SearchRecord.model_validate(value)

    def spaces(self) -> dict[str, ProbedSpace]:
        claim, store = self.claim_check.claim, self.store
        sweep, spaces = claim.sweep_of(self.check.selection), {}
        for name, written in self.sets.items():
            prompts = store.inputs.fetched(written)
            space, seed = prompts.space, sweep.setup.seed if prompts.seed is None else prompts.seed
            if space.is_sampled and store.is_recorded(sweep):
                raise ClaimError(
                    f"a recording has only a sample of the template {name!r}, and cannot be searched for more"
                )
            if not space.template and not space.rewordings:  # the sweep's own copy has the answers and fields
                space = PromptSet.of(store.prompts(sweep)[prompt.id] for prompt in prompts.listed).space
            spaces[name] = ProbedSpace(store, claim, self.evidence, self.check, space, seed)
        return spaces

    def needs(self, alpha: float) -> list[Need]:
        """The most that it runs. Random prompts stand in for those that it will choose."""
        needs = []
        for space in self.spaces().values() if self.is_run else ():
            draws = space.draws(alpha)
            cases = space.drawn(None if draws is None else draws + self.check.search // space.sizes[0])
            needs += [space.need(cases, space.size), space.need(cases[: 2 * SUSPECTS], space.fresh_size)]
        return needs

    def power(self, alpha: float) -> Power:
        if not self.is_run:
            return Power("a counterexample among the prompts that were run")
        spaces = list(self.spaces().values())
        if self.evidence.registry[self.check.metric].is_rate and not all(_can_clear(space, alpha) for space in spaces):
            return Power("It can be refuted, but cannot hold: each prompt has too few samples for this bound.", False)
        if all(space.draws(alpha) is None for space in spaces):
            return Power(f"a counterexample among all {sum(space.space.size for space in spaces):,} prompts")
        share = format_value(self.check.failing_below, is_rate=True)
        return Power(f"failures on {share} of the fillings or more; rarer ones only if the metric leads to them")


def _identity(space: PromptSpace) -> object:
    """A sweep's fingerprint covers only the fillings that it drew."""
    template = space.template
    assert template is not None
    pattern = template.pattern
    pairing = pattern.other_answers, pattern.source, dict(template.source_slots), sorted(template.distinct)
    own = pattern.messages, pattern.answer, pattern.foils, list(template.slots.items()), space.rewordings
    return (*own, pairing) if any(pairing) else own


def _can_clear(space: ProbedSpace, alpha: float) -> bool:
    """Whether any number of hits would show a prompt to be in the range. A few prompts can have more samples."""
    size = space.size or 1
    if space.space.size <= SUSPECTS and not space.exact:
        size = (space.fresh_size or 0) - size
    cells = (Seen.unbroken(Tally.of_hits(hits, size, size)) for hits in range(size + 1))
    return any(Observation(space.check.allowed, (cell,), space.exact).holds(alpha / 2) for cell in cells)


class _Falsifying:
    """One run of a search."""

    def __init__(self, search: Search, alpha: float) -> None:
        self.check, self.alpha, self.spaces = search.check, alpha, search.spaces()
        self.stored = CounterexampleStore(search.store, search.claim_check)
        self.earlier = _distinct([*self.stored.own(), *filter(self._is_inside, self.stored.orphans())])

    def _is_inside(self, example: Counterexample) -> bool:
        return any(space.case_of(example.labels) for space in self.spaces.values())

    def record(self) -> SearchRecord:
        outcomes: dict[str, SearchOutcome] = {}
        outside = [each.prompt for each in self.earlier if not self._is_inside(each)]
        for name, space in sorted(self.spaces.items(), key=lambda pair: not self._earlier_in(pair[1])):
            outcomes[name] = self._outcome(space)
            if failure := outcomes[name].failure:
                return self._refutation(space, failure).model_copy(update={"outside": outside})
        return self._summary(outcomes).model_copy(update={"outside": outside})

    def _earlier_in(self, space: ProbedSpace) -> list[tuple[int, ...]]:
        return sorted({case for each in self.earlier if (case := space.case_of(each.labels))})

    def _outcome(self, space: ProbedSpace) -> SearchOutcome:
        draws = space.draws(self.alpha)
        drawn, guided = space.drawn(draws), self.check.search if draws else 0
        # A recording has no fresh samples, so a refutation must allow for every prompt that was looked at.
        shared_by = len(self.spaces) * (len(drawn) if space.is_recorded else 1)
        return falsify(space, self._earlier_in(space), drawn, guided, space.seed, self.alpha, shared_by)

    def _refutation(self, space: ProbedSpace, failure: Failure) -> SearchRecord:
        sighting = space.sighting(*failure)
        found = Counterexample(check=self.stored.owner, prompt=sighting.prompt, labels=space.labels(failure.case))
        self.stored.add(found)
        return SearchRecord(counterexample=sighting, kept=_distinct([*self.earlier, found]))

    def _summary(self, outcomes: dict[str, SearchOutcome]) -> SearchRecord:
        undecided = [(self.spaces[name], *each) for name, own in outcomes.items() for each in own.undecided.items()]
        nearest = [(self.spaces[name], *own.nearest) for name, own in outcomes.items() if own.nearest]
        space, case, observation = max(undecided or nearest, key=lambda each: each[2].excess)
        return SearchRecord(
            coverage=[self._coverage(name, own) for name, own in outcomes.items()],
            nearest=space.sighting(case, observation),
            undecided=len(undecided),
            broken=sum(each.is_broken for _, _, each in undecided),
            kept=self.earlier,
        )

    def _coverage(self, name: str, outcome: SearchOutcome) -> Coverage:
        probed = self.spaces[name]
        if draws := probed.draws(self.alpha):
            return Coverage(name=name, size=probed.space.as_written.size, drawn=draws, guided=outcome.guided)
        return Coverage(name=name, size=len({probed.prompt(case).id for case in probed.drawn(None)}))


def _distinct(examples: Iterable[Counterexample]) -> list[Counterexample]:
    by_prompt = {each.prompt: each for each in examples}
    return [by_prompt[prompt] for prompt in sorted(by_prompt)]
