"""What a run would cost, and what each check could detect, before anything is generated."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from octopus_check.backend import generation_config
from octopus_check.backend.generation import largest
from octopus_check.backend.planning_runtime import NeedsModel, PlanningRuntime
from octopus_check.backend.queries import QueryReader
from octopus_check.backend.texts import Texts
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.rounds import LAST_LOOK
from octopus_check.claims.sweeps.spec import NEW_TOKENS
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.requests import Cell
from octopus_check.core.data.samples import Point
from octopus_check.core.errors import contained
from octopus_check.evidence.needs import Need
from octopus_check.evidence.rules.one_difference import differences
from octopus_check.evidence.rules.shared_samples import require_distinct_cells
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.run.judging import cause_of, check_id
from octopus_check.run.power import power_of
from octopus_check.run.runner import CheckRunner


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
    provisional: bool = False  # some directions are yet to be fitted or drawn, so only a run can compare their norms


@dataclass
class _Work:
    """What some checks want from the model."""

    samples: list[tuple[Cell, int]] = field(default_factory=list)
    texts: set[object] = field(default_factory=set)  # cells of sweeps that read
    unread: set[object] = field(default_factory=set)  # those of them that the cache cannot answer
    passes: dict[object, int] = field(default_factory=dict)  # the tokens of each passage that is still to be read

    # The samples and tokens of cells whose steering is not known before the model has run, so that none is cached:
    later_samples: dict[tuple[Sweep, Point], tuple[int, int]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def include(self, other: "_Work") -> None:
        self.samples += other.samples
        self.texts |= other.texts
        self.unread |= other.unread
        self.passes |= other.passes
        for cell, size in other.later_samples.items():
            self.later_samples[cell] = max(size, self.later_samples.get(cell, size))

    def cost(self, store: Store) -> Cost:
        counts, missing = [count for _, count in largest(self.samples)], store.runtime.generation.missing(self.samples)
        tokens = sum(len(request.indices) * request.cell.sampling.max_new_tokens for request in missing)
        cached = sum(counts) - sum(len(each.indices) for each in missing)
        counts += [samples for samples, _ in self.later_samples.values()]
        tokens += sum(own for _, own in self.later_samples.values())
        reading = len(self.texts), len(self.texts - self.unread), sum(self.passes.values())
        return Cost(len(counts), sum(counts), cached, tokens, *reading)


def _reading(store: Store, need: Need) -> _Work:
    source, by_point = store.source(need.sweep), store.queries_by_cell(need)
    cells = {point: source.key(point) for point in by_point}
    asked = [(cells[point], query) for point, queries in by_point.items() for query in queries]
    is_cached = QueryReader(store.runtime.backend).cached([query for _, query in asked])
    missing = [each for each, is_known in zip(asked, is_cached, strict=True) if not is_known]
    passes: dict[object, int] = {(query.kind, query.passage.key): len(query.passage.tokens) for _, query in missing}
    return _Work(texts=set(cells.values()), unread={cell for cell, _ in missing}, passes=passes)


def _work_for(store: Store, need: Need) -> _Work:
    try:
        source = store.source(need.sweep)
        return _reading(store, need) if source.is_read else _Work(samples=source.wanted(need.points, need.size))
    except NeedsModel:
        return _later_work(store, need)


def _later_work(store: Store, need: Need) -> _Work:
    sweep, backend = need.sweep, store.runtime.backend
    assert sweep.setup.model is not None
    model, prompts = store.runtime.sources.model_of(sweep.setup.model), store.prompts(sweep)
    if sweep.spec.samples:
        samples = need.size or sweep.spec.samples.most
        tokens = samples * generation_config.resolve(sweep.setup.sampling, model, backend, NEW_TOKENS).max_new_tokens
        return _Work(later_samples={(sweep, point): (samples, tokens) for point in need.points})
    texts = Texts(backend, model, sweep.setup, sweep.system).encoded(list(prompts.values()))
    lengths = {
        prompt: sum(text.prompt_length + len(each) for each in text.continuations)
        for prompt, text in zip(prompts, texts, strict=True)
    }
    cells: set[object] = {(sweep, point) for point in need.points}
    passes: dict[object, int] = {(sweep, point, need.metric): lengths[point.prompt] for point in need.points}
    return _Work(texts=cells, unread=cells, passes=passes)


def _is_verified(view: View) -> bool:
    """An unfair comparison is refused, if that can be told yet."""
    try:
        differences(view)
    except NeedsModel:
        return False
    return True


def _planned(store: Store, claim_check: ClaimCheck, alpha: float) -> tuple[Planned, _Work]:
    view, work, stored, sources = View(store, claim_check, LAST_LOOK), _Work(), set(), set()
    is_verified = _is_verified(view)
    require_distinct_cells(view)
    for need in view.needs() + view.search_needs(alpha):
        if store.is_recorded(need.sweep) or store.mode == "lock":
            stored |= {(need.sweep, point) for point in need.points}
            sources.add("lock" if store.locked(need) else "recorded")
        else:
            sources.add("live")
            work.include(store.once(("work", need), partial(_work_for, store, need)))
    cost, evidence = work.cost(store) if work else Cost(cells=len(stored)), "+".join(sorted(sources)) or "-"
    return Planned(check_id(claim_check), evidence, cost, *power_of(store, claim_check, alpha), not is_verified), work


def plan(runner: CheckRunner, checks: Sequence[ClaimCheck]) -> tuple[list[Planned], Cost]:
    """Each check's plan, and the cost of the model's work for all, with a cell that several share counted once."""
    planned, everything = [], _Work()

    def refuse(claim_check: ClaimCheck, error: BaseException) -> None:
        planned.append(Planned(check_id(claim_check), "error", Cost(), cause_of(error), possible=False))

    with closing(PlanningRuntime(runner.runtime)) as runtime:
        store = Store(runtime)
        store.mode = runner.store.mode
        for claim_check in checks:
            with contained(f"planning {claim_check.lock_key}", partial(refuse, claim_check)):
                alpha = runner.schedule(claim_check).alpha
                try:
                    own, work = _planned(store, claim_check, alpha)
                except NeedsModel:  # a search whose very size depends on a fitted direction
                    own, work = _planned(runner.store, claim_check, alpha)
                planned.append(own)
                everything.include(work)
        return planned, everything.cost(store)
