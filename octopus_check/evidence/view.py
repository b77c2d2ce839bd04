"""The evidence as one check sees it at one look."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from octopus_check.checks.base import Conditions, Picked, RankingQuery, Selection
from octopus_check.checks.guard import guarded_arms
from octopus_check.common.digests import digest
from octopus_check.evidence.edits import sae_of, variance_explained
from octopus_check.evidence.inputs import File
from octopus_check.evidence.live import local_folders
from octopus_check.evidence.lock import LockedFact
from octopus_check.evidence.origin import untidy_prompts
from octopus_check.evidence.pools import Pooled
from octopus_check.evidence.revisions import ranking_revision
from octopus_check.evidence.store import Found, Need, Store
from octopus_check.evidence.units import Units
from octopus_check.metrics.base import MetricRegistry
from octopus_check.parsing.closed import Invalid
from octopus_check.parsing.settings import Setup
from octopus_check.stats.arms import Arm
from octopus_check.studies.claims import ClaimCheck
from octopus_check.studies.conditions import settings_by_excuse
from octopus_check.studies.rounds import size_at


class View:
    def __init__(self, store: Store, bound: ClaimCheck, look: int) -> None:
        self.store, self.bound, self.claim, self.look = store, bound, bound.claim, look
        self.units = Units(store, bound, look)
        self.sources: set[str] = set()
        self.fact: LockedFact | None = None
        self.variance_explained: dict[str, float] = {}  # by each SAE that a ranking encoded with
        self._found: dict[tuple[object, ...], Found] = {}
        self._arms: dict[tuple[object, ...], Arm] = {}

    @property
    def registry(self) -> MetricRegistry:
        return self.claim.registry

    def pick(self, selection: Selection) -> Picked:
        return self.claim.pick(selection)

    def overlap(self, first: Selection, second: Selection) -> bool:
        return self.claim.overlap(first, second)

    def stated(self, selection: Selection) -> Conditions:
        return self.claim.stated(selection)

    def strata(self, selection: Selection) -> dict[str, int]:
        """The prompts that this look reads, in a fixed order: one id for all spellings, with the number of its set."""
        return {unit.name: unit.stratum for unit in self.units.read(selection)}

    def need(self, selection: Selection, metric: str) -> Need:
        sweep = self.claim.sweep_of(selection)
        prompts = sorted(each for unit in self.units.read(selection) for each in unit.spellings)
        points = sweep.points(self.pick(selection).coefficients, prompts)
        return Need(self.claim, sweep, metric, tuple(points), size_at(sweep, self.look))

    def needs(self) -> list[Need]:
        check = self.bound.check
        metrics = dict.fromkeys(check.metrics().values())
        needs = [self.need(selection, metric) for selection in check.selections().values() for metric in metrics]
        # Loading refuses this too, but cannot see into published prompt files.
        for one, other in itertools.combinations(needs, 2):
            if (one.sweep, one.metric) == (other.sweep, other.metric) and set(one.points) & set(other.points):
                raise Invalid("the two selections share cells; narrow them with `at` or `prompts`")
        return needs + [self.need(arm, check.coherence) for arm in guarded_arms(check, self)]

    def found(self, selection: Selection, metric: str) -> Found:
        if (key := (selection.sweep, selection.at, selection.prompts, metric)) not in self._found:
            found = self._found[key] = self.store.find(self.need(selection, metric))
            self.sources.add("lock" if found.locked else found.origin.evidence)
        return self._found[key]

    def arm(self, selection: Selection, metric: str) -> Arm:
        if (key := (selection.sweep, selection.at, selection.prompts, metric)) not in self._arms:
            tallies, picked = self.found(selection, metric).tallies, self.pick(selection)
            cells = [
                [unit.tally(tallies, picked.coefficients, direction) for direction in range(picked.directions or 1)]
                for unit in self.units.read(selection)
            ]
            strata, origin = self.strata(selection), self.registry[metric].origin
            self._arms[key] = Arm.of(cells, list(strata), list(strata.values()), bool(picked.directions), origin)
        return self._arms[key]

    def is_recorded(self, selection: Selection) -> bool:
        return self.store.is_recorded(self.claim.sweep_of(selection))

    def conditions(self, selection: Selection) -> Conditions:
        sweep, chosen = self.claim.sweep_of(selection), self.pick(selection).coefficients
        origin = self.store.origin(self.claim, sweep)
        norms = origin.norms and tuple(origin.norms[sweep.coefficients.index(at)] for at in chosen)
        site = sweep.site(chosen) + ", in residual norms" * origin.norms_are_relative
        settings = settings_by_excuse(origin.model, origin.sampling)
        prompts = tuple(sorted(each for unit in self.units.listed(selection) for each in unit.spellings))
        return Conditions(prompts, settings, norms, origin.norm_is_guess, site, origin.layers)

    def _fact(self, parts: tuple[object, ...], setups: list[Setup], recorded: bool, compute: Callable[[], Any]) -> Any:
        if self.fact is None:
            wanted = LockedFact(
                fingerprint=digest(*parts), folders=local_folders(setups, self.store.runtime), value=None
            )
            locked = self.store.locked_fact(self.claim, self.bound.name, wanted, recorded)
            self.fact = locked or wanted.model_copy(update={"value": compute()})
            self.sources.add("lock" if locked else "live" if setups else "recorded")
        return self.fact.value

    def cosines(self, features: Sequence[int]) -> list[float]:
        setup, runtime = Setup().model_copy(update={"sae": self.claim.setup.sae}), self.store.runtime

        def compute() -> list[float]:
            directions = [runtime.backend.direction(sae_of(setup, runtime), feature) for feature in features]
            return [round(float(one @ other), 6) for one, other in itertools.combinations(directions, 2)]

        return list(self._fact(("cosines", setup.sae and setup.sae.name, features), [setup], False, compute))

    def figures(self, summary: File, paths: Sequence[str]) -> list[float]:
        inputs = self.store.inputs
        parts = ("figures", inputs.text_digest(summary), paths)
        return list(self._fact(parts, [], True, lambda: inputs.figures(summary, list(paths))))

    def pooled(self, query: RankingQuery) -> Pooled:
        target, control = (self.store.samples(self.need(each, query.metric)) for each in (query.target, query.control))
        hits = self.store.meter(self.claim, target + control).values(query.metric)
        return Pooled.of(target, hits[: len(target)], control, hits[len(target) :])

    def ranking(self, query: RankingQuery) -> dict[str, Any]:
        sweeps = [self.claim.sweep_of(selection) for selection in (query.target, query.control)]
        setup = sweeps[0].setup

        def compute() -> dict[str, Any]:
            from octopus_check.stats.ranking import summarise

            fit = variance_explained(setup, self.store.runtime)
            prompts = self.store.prompts(sweeps[0]) | self.store.prompts(sweeps[1])
            pools = self.pooled(query).encoded(setup, prompts, query.by_sample, self.store.runtime)
            for feature in query.also:
                self.store.runtime.backend.require_feature(sae_of(setup, self.store.runtime), feature)
            summary = summarise(pools, query.top, list(query.also), query.resamples, query.permutations, setup.seed)
            return summary | {"variance_explained": fit}

        parts = (
            "ranking",
            ranking_revision(setup),
            [(self.store.fingerprint(sweep), sorted(self.store.recorded_files(sweep).values())) for sweep in sweeps],
            [self.need(selection, query.metric).points for selection in (query.target, query.control)],
            self.registry.fingerprint(query.metric),
            (query.by_sample, query.top, query.also, query.resamples, query.permutations),
            *(text for sweep in sweeps for text in untidy_prompts(sweep)),
        )
        ranking = dict(self._fact(parts, [setup], all(map(self.store.is_recorded, sweeps)), compute))
        self.variance_explained = ranking.get("variance_explained", {})  # `diff` reads format-1 rankings too
        return ranking
