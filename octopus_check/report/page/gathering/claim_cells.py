"""The cells that a claim's checks read, as marks of charts."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from octopus_check.checks.selections import Selection
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.view import View
from octopus_check.report.page.data import Mark, MarkCells
from octopus_check.run.judging import cell_result
from octopus_check.run.locking import with_companions
from octopus_check.run.prompt_texts import unit_name
from octopus_check.stats.arms import Tally
from octopus_check.stats.statements import format_value

GEOMETRY = ("norm_ratio", "cosine")
CellsKey = tuple[str, str, int | None]


def _cells_key(need: Need) -> CellsKey:
    return need.sweep.name, need.metric, need.size


def number_text(value: float, is_rate: bool) -> str:
    return format_value(value, is_rate) if is_rate or abs(value) < 1000 else f"{value:.7g}"


def has_doses(sweep: Sweep) -> bool:
    """A table of features, or a sweep with no intervention, has no coefficient to speak of."""
    return sweep.coefficients != (0,) or sweep.edits_at(0)


def member_of(view: View) -> str:
    """What the directions of its sweeps are, with a population before a control."""
    picked = (view.pick(each) for each in view.claim_check.check.selections().values())
    return max((each for each in picked if each.directions), key=lambda each: each.population).member


def interval_note(view: View) -> str:
    check = view.claim_check.check
    unit = "sample" if check.pooled else unit_name(view)
    if not check.pooled and any(view.pick(each).directions for each in check.selections().values()):
        unit += f" and {member_of(view).removeprefix('random ')}"
    return f"Bars are {format_value(check.confidence, True)} intervals, by {unit}."


def _companions(views: Iterable[View]) -> tuple[str, ...]:
    """Where the guard looked for broken text, the unsteered samples are worth a look too."""
    is_guarded = any(need.metric == "degenerate" for view in views for need in view.needs())
    return (*GEOMETRY, "degenerate") if is_guarded else GEOMETRY


class ClaimCells:
    def __init__(self, views: Sequence[View]) -> None:
        self.views, self.claim, self.store = views, views[0].claim, views[0].store
        self.groups: dict[str, list[str]] = {}
        self.fresh: dict[Need, FoundTallies] = {}  # those whose samples are at hand
        self._known: dict[CellsKey, set[Point]] = defaultdict(set)
        self._dropped: dict[CellsKey, set[Point]] = defaultdict(set)
        self._marks: dict[Hashable, Mark] = {}
        self._group_names: dict[Hashable, str] = {}
        for need, found in with_companions(*views, companions=_companions(views)):
            self._known[_cells_key(need)].update(found.tallies)
            self._dropped[_cells_key(need)].update(found.dropped)
            if not found.locked:
                self.fresh[need] = found

    @cached_property
    def prompts(self) -> dict[str, str]:
        """The text of each, or its place in its set where only the lock is at hand."""
        labels: dict[str, str] = {}
        fresh = {need.sweep for need in self.fresh}
        for sweep in dict.fromkeys(need.sweep for view in self.views for need in view.needs()):
            for name, prompts in sweep.prompts.items():
                if prompts.is_listed or sweep in fresh:
                    labels |= {each.id: each.text for each in self.store.inputs.prompts(prompts)}
                else:
                    ids = self.store.prompt_ids(self.claim, prompts)
                    labels = {each: f"{name} {number}" for number, each in enumerate(ids, 1)} | labels
        return labels

    def has(self, view: View, selection: Selection, metric: str) -> bool:
        """Whether every cell has a tally or is blank, and the blanks leave some unit whole."""
        need = view.need(selection, metric)
        lacking = set(need.points) - self._known[_cells_key(need)]
        has_a_whole_unit = len({point.prompt for point in lacking}) < len(view.unit_names(selection))
        return has_a_whole_unit and lacking <= self._dropped[_cells_key(need)]

    def label(self, selection: Selection) -> str:
        sweep, sets = self.claim.sweep_of(selection), tuple(self.claim.sets_of(selection))
        return sweep.name if sets == tuple(sweep.prompts) else f"{sweep.name}, {' and '.join(sets)}"

    def direction_names(self, sweep: Sweep) -> list[str]:
        features, size = self.store.origin(self.claim, sweep).features, sweep.directions_in_a_cell
        if not features:
            return [f"direction {index}" for index in range(sweep.directions)]
        groups = (features[start : start + size] for start in range(0, len(features), size))
        return ["feature " * isinstance(group[0], int) + " + ".join(map(str, group)) for group in groups]

    def cells(
        self, view: View, selection: Selection, metric: str, at: float, direction: int | None = None
    ) -> MarkCells:
        sweep, group = self.claim.sweep_of(selection).name, self._group(view, selection)
        size = view.need(selection, metric).size
        return MarkCells(sweep=sweep, coefficient=at, metric=metric, group=group, direction=direction, size=size)

    def _group(self, view: View, selection: Selection) -> str:
        """Names the prompts that this look read. An early one reads only some of a set."""
        if (key := view.units.key(selection)) not in self._group_names:
            units, name = view.units.read(selection), " and ".join(self.claim.sets_of(selection))
            prompts = sorted(each for unit in units for each in unit.spellings)
            if len(units) < len(view.units.listed(selection)):
                name = f"{len(units)} of {name}"
            while self.groups.setdefault(name, prompts) != prompts:
                name += f", in {self.claim.sweep_of(selection).name}"
            self._group_names[key] = name
        return self._group_names[key]

    def mark(self, view: View, dose: Selection, metric: str, with_interval: bool = True) -> Mark:
        """One coefficient of a selection. Its interval is the one in the table of the view's check."""
        check = view.claim_check.check
        rule = (check.pooled, check.confidence) if with_interval else None
        key = view.units.key(dose), view.doses(dose), bool(dose.choose), view.look, metric, rule
        if key not in self._marks:
            self._marks[key] = self._new_mark(view, dose, metric, with_interval)
        return self._marks[key]

    def _new_mark(self, view: View, dose: Selection, metric: str, with_interval: bool) -> Mark:
        tally = Tally.pooled(list(view.found(dose, metric).tallies.values()))
        cell = cell_result(view, dose, metric) if with_interval else None
        at = cell.coefficient if cell else view.doses(dose)[0][0]
        name = f"at {at:g}" if has_doses(self.claim.sweep_of(dose)) else ""
        is_one_dose = len(set(view.doses(dose))) == 1
        if dose.choose:
            name = f"{name} (chosen)" if is_one_dose else "at each one's chosen coefficient"
        return Mark(
            x=at,
            y=tally.mean,
            low=cell.low if cell else None,
            high=cell.high if cell else None,
            text=number_text(tally.mean, is_rate=False) if tally.k is None else f"{tally.k}/{tally.n}",
            name=name,
            cells=self.cells(view, dose, metric, at) if is_one_dose else None,
        )
