"""What a run would cost, and what each check could detect, before anything is generated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from octopus_check.backend.generation import largest
from octopus_check.backend.queries import Query, Reader
from octopus_check.checks.base import Selection
from octopus_check.checks.saes import SaeCheck
from octopus_check.common.tracing import contained
from octopus_check.datatypes.requests import Cell
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.sharing import require_distinct_cells
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.run.advice import too_few_directions, where_to_get_prompts
from octopus_check.run.judging import cause_of, check_id
from octopus_check.run.runner import CheckRunner
from octopus_check.stats.arms import Arm
from octopus_check.stats.intervals import never_drawn, student
from octopus_check.stats.logic import format_value
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.rounds import LAST_LOOK, size_at

EFFECTS = np.linspace(0, 1, 401)
PROMPT_COUNTS = (5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 100, 160, 240, 320, 500, 1000)


@dataclass(frozen=True)
class Cost:
    """For a sweep that is drawn in rounds, and for tokens, these are the most it can come to."""

    cells: int = 0
    samples: int = 0
    cached: int = 0
    tokens: int = 0
    texts: int = 0  # cells of sweeps that read
    texts_cached: int = 0
    tokens_to_read: int = 0


@dataclass(frozen=True)
class Planned:
    id: str
    evidence: str
    cost: Cost
    detects: str
    possible: bool = True


class _Ideal(View):
    """Many effect sizes at once, each seen exactly and alike on all prompts."""

    effects = EFFECTS
    centred = False  # whether a gap lies around 50%, or starts from 0%
    prompts = 0  # if set, as though each selection had at least this many

    def arm(self, selection: Selection, metric: str) -> Arm:
        picked, prompts = self.pick(selection), tuple(self.unit_names(selection))
        if len(prompts) > 1:
            prompts += tuple(f"{prompts[0]} {number}" for number in range(len(prompts), self.prompts))
        role, doses = self._role(selection)
        place = doses.index(picked.coefficients[0]) / max(len(doses) - 1, 1)
        rate = self.bound.check.ideal(role, place, self.effects)[metric]
        if self.centred and np.ndim(rate):
            rate = rate + (1 - self.effects) / 2
        shape = (len(self.effects), len(prompts), picked.directions or 1)
        mean = np.broadcast_to(np.asarray(rate, dtype=float).reshape(-1, 1, 1), shape)
        n = np.full(shape[1:], float(_size(self, selection) * len(picked.coefficients)))
        return Arm(mean, np.zeros_like(n), n, n, prompts, True, bool(picked.directions))

    def _role(self, part: Selection) -> tuple[str, tuple[float, ...]]:
        """The key and the coefficients of the check's selection that this is part of."""
        return next(
            (role, self.pick(whole).coefficients)
            for role, whole in self.bound.check.selections().items()
            if (whole.sweep, whole.prompts) == (part.sweep, part.prompts)
            and set(self.pick(part).coefficients) <= set(self.pick(whole).coefficients)
        )


def _size(view: View, selection: Selection) -> int:
    if size := size_at(view.claim.sweep_of(selection), LAST_LOOK):
        return size
    metric = next(iter(view.bound.check.metrics().values()))
    return min(tally.n for tally in view.found(selection, metric).tallies.values())


def _holding(view: _Ideal, alpha: float) -> str | None:
    holding = view.effects[np.broadcast_to(view.bound.check.statement(view).shown(alpha), view.effects.shape)]
    if not len(holding):
        return None
    low, high = (format_value(end, True, view.bound.check.effect_is_gap) for end in (holding[0], holding[-1]))
    return f"{low} or more" if holding[-1] == 1 else f"{high} or less" if holding[0] == 0 else f"{low} to {high}"


def _too_small(view: _Ideal, alpha: float) -> str:
    cannot = "It cannot hold at this size, whatever the samples show."
    view.effects = EFFECTS[::10]
    for view.prompts in PROMPT_COUNTS:
        if _holding(view, alpha):
            return f"{cannot} It takes about {view.prompts} prompts at the least. {where_to_get_prompts()}"
    return f"{cannot} Add samples, prompts or random directions."


def _numeric_margin(view: View, alpha: float) -> tuple[str, bool]:
    selection = next(iter(view.bound.check.selections().values()))
    units, name = len(view.unit_names(selection)), "prompts"
    if units == 1 or view.bound.check.pooled:
        units, name = units * _size(view, selection), "samples"
    if units < 2:
        return "It cannot hold: one value has no error bar.", False
    spread, unseen = float(student(np.ones(()), units, alpha)), float(never_drawn(units, alpha))
    return f"no margin under {spread:.2g} SD between {name}, or under {unseen:.0%} of the values' size", True


def _detects(runner: CheckRunner, bound: ClaimCheck) -> tuple[str, bool]:
    check, alpha, view = bound.check, runner.schedule(bound).alpha, _Ideal(runner.store, bound, LAST_LOOK)
    if isinstance(check, SaeCheck):
        return check.detects(view, alpha)
    if few := too_few_directions(view, alpha):
        return few, False
    numbers = [metric for metric in check.metrics().values() if not bound.claim.registry[metric].is_rate]
    if numbers and check.stops_early:
        return _numeric_margin(view, alpha)
    if check.effect is None:
        return "no effect size", True
    if (best := _holding(view, alpha)) is None:
        return _too_small(view, alpha), False
    if not check.effect_is_gap:
        return f"a {check.effect} of {best}", True
    view.centred = True
    return f"a {check.effect} of {best} from 0%; {_holding(view, alpha) or 'none'} around 50%", True


@dataclass
class _Work:
    """What some checks want from the model."""

    samples: list[tuple[Cell, int]] = field(default_factory=list)
    texts: list[tuple[object, list[Query]]] = field(default_factory=list)  # each cell's key, with a metric's queries

    def cost(self, store: Store) -> Cost:
        counts, missing = [count for _, count in largest(self.samples)], store.runtime.generation.missing(self.samples)
        tokens = sum(len(request.indices) * request.cell.sampling.max_new_tokens for request in missing)
        cached = sum(counts) - sum(len(each.indices) for each in missing)
        return Cost(len(counts), sum(counts), cached, tokens, *self._reading(store))

    def _reading(self, store: Store) -> tuple[int, int, int]:
        asked = [(cell, query) for cell, queries in self.texts for query in queries]
        is_cached = Reader(store.runtime.backend).cached([query for _, query in asked])
        missing = [each for each, is_known in zip(asked, is_cached, strict=True) if not is_known]
        lengths = {(query.kind, query.passage.key): len(query.passage.tokens) for _, query in missing}
        cells = len({cell for cell, _ in self.texts})
        return cells, cells - len({cell for cell, _ in missing}), sum(lengths.values())


def _planned(runner: CheckRunner, bound: ClaimCheck) -> tuple[Planned, _Work]:
    store = runner.store
    view, work, stored, sources = View(store, bound, LAST_LOOK), _Work(), set(), set()
    view.notes()
    require_distinct_cells(view)
    for need in view.needs():
        if store.is_recorded(need.sweep) or store.mode == "lock":
            stored |= {(need.sweep, point) for point in need.points}
            sources.add("lock" if store.locked(need) else "recorded")
            continue
        sources.add("live")
        source = store.source(need.sweep)
        if isinstance(source, LiveSweep):
            work.samples += source.wanted(need.points, need.size)
        else:
            work.texts += [(source.key(point), own) for point, own in store.queries_by_cell(need).items()]
    cost = work.cost(store) if work.samples or work.texts else Cost(cells=len(stored))
    return Planned(check_id(bound), "+".join(sorted(sources)) or "-", cost, *_detects(runner, bound)), work


def plan(runner: CheckRunner, checks: Sequence[ClaimCheck]) -> tuple[list[Planned], Cost]:
    """Each check's plan, and the cost of the model's work for all, with a cell that several share counted once."""
    planned, everything = [], _Work()

    def refuse(bound: ClaimCheck, error: BaseException) -> None:
        planned.append(Planned(check_id(bound), "error", Cost(), cause_of(error), possible=False))

    for bound in checks:
        with contained(f"planning {bound.lock_key}", partial(refuse, bound)):
            own, work = _planned(runner, bound)
            planned.append(own)
            everything.samples += work.samples
            everything.texts += work.texts
    return planned, everything.cost(runner.store)
