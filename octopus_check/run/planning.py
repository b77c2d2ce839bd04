"""What a run would cost, and what each check could detect, before anything is generated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from octopus_check.backend.generation import largest
from octopus_check.backend.queries import Query, Reader
from octopus_check.common.tracing import contained
from octopus_check.datatypes.requests import Cell
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.searching import search_needs
from octopus_check.evidence.sharing import require_distinct_cells
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.run.judging import cause_of, check_id
from octopus_check.run.power import detects
from octopus_check.run.runner import CheckRunner
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.rounds import LAST_LOOK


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
    for need in view.needs() + search_needs(view, runner.schedule(bound).alpha):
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
    power = detects(store, bound, runner.schedule(bound).alpha)
    return Planned(check_id(bound), "+".join(sorted(sources)) or "-", cost, *power), work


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
