"""A prompt space as `for_all` searches it: any of its prompts can be run under the check's sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from octopus_check.checks.for_all import ForAll
from octopus_check.checks.guard import BROKEN, damage_side, guarded_doses
from octopus_check.checks.protocols import Scope
from octopus_check.checks.search_record import Sighting
from octopus_check.claims.claim import Claim
from octopus_check.claims.prompts.rewordings import AS_WRITTEN
from octopus_check.claims.prompts.spaces import REWORDING, PromptSet, PromptSpace
from octopus_check.claims.rounds import LAST_LOOK, size_at
from octopus_check.claims.signatures import Decoding
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point, Prompt, Sample
from octopus_check.evidence.needs import Need
from octopus_check.evidence.recordings.blanks import without_blanks
from octopus_check.evidence.store import Store
from octopus_check.evidence.unread_tokens import unread_tokens
from octopus_check.stats.arms import Tally
from octopus_check.stats.search.guide import Case
from octopus_check.stats.search.observations import Observation, Seen
from octopus_check.stats.statements import format_value

FRESH_SAMPLES, FRESH_FACTOR = 32, 4  # a confirmation has at least this many, and this many times the sweep's


class ProbedSpace:
    """A case is a rewording and then the other choices, so that a prompt as written is simpler than any reworded."""

    def __init__(self, store: Store, claim: Claim, scope: Scope, check: ForAll, space: PromptSpace, seed: int) -> None:
        self.store, self.claim, self.scope, self.check, self.space, self.seed = store, claim, scope, check, space, seed
        self.sweep = claim.sweep_of(check.selection)
        self.is_recorded = self.store.is_recorded(self.sweep)
        self.coefficients = scope.pick(check.selection).coefficients
        self.sizes = (1 + len(space.rewordings), *(each.size for each in space.as_written.dimensions))

    @cached_property
    def exact(self) -> bool:
        """Whether a cell has only one value: it is read, decoded greedily, or a table's one row with no text."""
        if not self.sweep.generates:
            return True
        spec, origin = self.sweep.spec, self.store.source(self.sweep).origin
        is_a_table = bool(spec.id) and not (origin.has_completions or spec.samples or spec.repeats == "pool")
        return is_a_table or Decoding(None, origin.sampling).is_greedy

    # Cases and prompts

    def prompt(self, case: Case) -> Prompt:
        return self.space.prompt(self._choices(case))

    def labels(self, case: Case) -> dict[str, str]:
        return self.space.labels(self._choices(case))

    def _choices(self, case: Case) -> Case:
        return (*case[1:], case[0]) if self.space.rewordings else case[1:]

    def case_of(self, labels: Mapping[str, str]) -> Case | None:
        named = {REWORDING: AS_WRITTEN, **labels}
        if named.keys() != self._numbers.keys() or any(named[axis] not in own for axis, own in self._numbers.items()):
            return None
        numbers = {axis: own[named[axis]] for axis, own in self._numbers.items()}
        choices = self.space.source.choices(numbers)
        return None if choices is None else (numbers[REWORDING], *choices)

    @cached_property
    def _numbers(self) -> dict[str, dict[str, int]]:
        """Of each axis's values, by their labels."""
        labels = {REWORDING: [AS_WRITTEN, *self.space.rewordings]} | self.space.source.labels
        return {axis: {label: number for number, label in enumerate(own)} for axis, own in labels.items()}

    def draws(self, alpha: float) -> int | None:
        if not self.space.is_sampled:
            return None
        return self.check.draws(self.space.as_written.size, self.sizes[0], self.space.sample, alpha, self.exact)

    def drawn(self, count: int | None) -> list[Case]:
        """The sweep's own sample and then more, each with every rewording. For None, all."""
        written = self.space.as_written
        fillings = written.all_choices() if count is None else written.sampled(count, self.seed)
        return [(rewording, *choices) for choices in fillings for rewording in range(self.sizes[0])]

    # Measuring

    @property
    def size(self) -> int | None:
        return size_at(self.sweep, LAST_LOOK)

    @property
    def samples(self) -> int:
        return (self.size or 0) * len(self._points([""]))

    @property
    def fresh_size(self) -> int | None:
        """With the sweep's own samples, which come first. A new seed would draw other directions too."""
        if self.exact or self.is_recorded or self.size is None:
            return self.size
        return self.size + max(FRESH_SAMPLES, FRESH_FACTOR * self.size)

    def need(self, cases: Sequence[Case], size: int | None) -> Need:
        prompts = {prompt.id: prompt for prompt in map(self.prompt, cases)}
        searched = {"searched": PromptSet.of(prompts.values())}
        sweep = self.sweep if self.is_recorded else replace(self.sweep, prompts=searched)
        return Need(self.claim, sweep, self.check.metric, tuple(self._points(list(prompts))), size)

    def _points(self, prompts: Sequence[str]) -> list[Point]:
        return self.sweep.points(self.coefficients, prompts)

    def observe(self, cases: Sequence[Case]) -> list[Observation]:
        return self._observe(cases, self.size, skipped=0)

    def observe_afresh(self, cases: Sequence[Case]) -> list[Observation]:
        return self._observe(cases, self.fresh_size, skipped=0 if self.fresh_size == self.size else self.size or 0)

    def _observe(self, cases: Sequence[Case], size: int | None, skipped: int) -> list[Observation]:
        need = self.need(cases, size)
        cells = {point: own[skipped:] for point, own in self.store.samples(need.sweep, need.points, size).items()}
        unread_tokens(self.store, need)  # refuses a slot's value that cannot be measured
        seen = self._seen(need.sweep, cells)
        registry, metric = self.scope.registry, self.check.metric
        allowed = self.check.allowed._replace(origin=registry[metric].origin, bounds=registry.bounds(metric))
        by_case = (self._points([self.prompt(case).id]) for case in cases)
        return [Observation(allowed, tuple(map(seen.get, own)), self.exact) for own in by_case]

    def _seen(self, sweep: Sweep, cells: Mapping[Point, list[Sample]]) -> dict[Point, Seen]:
        """A cell of blanks is absent. One that is mostly broken can show only that it is more damaged."""
        metric, detector = self.check.metric, self.check.coherence
        wholes = {point: tally for point, tally in self._tallies(sweep, metric, cells).items() if tally}
        guarded = {point: cells[point] for point in wholes if point.coefficient in self._guarded}
        measured = dict(zip(guarded, self.store.measured_samples(sweep, metric, list(guarded.values())), strict=True))
        left = dict(zip(guarded, self.store.unflagged(sweep, detector, list(measured.values())), strict=True))
        broken = {point for point, own in left.items() if len(own) < len(measured[point])}
        usable = {point: left[point] for point in broken if len(left[point]) >= (1 - BROKEN) * len(measured[point])}
        unbroken, seen = (
            self._tallies(sweep, metric, usable),
            {point: Seen.unbroken(own) for point, own in wholes.items()},
        )
        for point in broken:
            whole, own = wholes[point], unbroken.get(point)
            side = damage_side(sweep.registry, metric, whole.mean)
            seen[point] = Seen(whole, whole if side < 0 else own, whole if side > 0 else own)
        return seen

    @cached_property
    def _guarded(self) -> set[float]:
        doses = guarded_doses(self.check, self.scope, self.check.selection)
        return {at for dose in doses for at in self.scope.pick(dose).coefficients}

    def _tallies(self, sweep: Sweep, metric: str, cells: Mapping[Point, list[Sample]]) -> dict[Point, Tally | None]:
        if not cells:
            return {}
        kept, origin = without_blanks(sweep, metric, list(cells.values())), self.store.source(self.sweep).origin
        return dict(zip(cells, self.store.tallies(sweep, metric, kept, origin), strict=True))

    # Words

    def sighting(self, case: Case, observation: Observation, cell: int | None = None) -> Sighting:
        """Of one cell: by default a broken one, or else the one that is nearest to failing."""
        prompt = self.prompt(case)
        cell = observation.worst_cell if cell is None else cell
        point, tally = self._points([prompt.id])[cell], observation.value(cell)
        return Sighting(prompt=prompt.text, where=self._where(point), value=tally and self._value(tally))

    def _where(self, point: Point) -> str:
        where = f" at {point.coefficient:g}" * (len(self.sweep.coefficients) > 1 or bool(point.coefficient))
        features = self.store.source(self.sweep).origin.features
        if features and self.sweep.directions_in_a_cell == 1:
            return f"{where} with feature {features[point.direction]}"
        return where + f" with direction {point.direction}" * bool(self.sweep.directions)

    def _value(self, tally: Tally) -> str:
        if self.exact and tally.k in (0, tally.n):
            return "yes" if tally.k else "no"
        value = format_value(tally.mean, is_rate=tally.k is not None)
        fresh = "fresh " * (tally.n != self.size and not self.is_recorded)
        return value if self.exact else f"{value} in {tally.n} {fresh}samples"
