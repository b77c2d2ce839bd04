"""The Python API, over which the pytest plugin and the command line are thin shells."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from octopus_check.backend.runtime import Runtime
from octopus_check.checks.base import Selection
from octopus_check.common.errors import ClaimError
from octopus_check.common.files import shown
from octopus_check.common.options import Options
from octopus_check.datatypes.samples import Point, Sample
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.sharing import require_distinct_cells, require_distinct_samples
from octopus_check.evidence.store import Need, Store
from octopus_check.evidence.view import View
from octopus_check.parsing.closed import Invalid
from octopus_check.run import judging, locking
from octopus_check.run.advice import advice_for
from octopus_check.run.auditing import audit
from octopus_check.run.results import Report, Result
from octopus_check.studies.claims import Claim, ClaimCheck
from octopus_check.studies.loading import Loader
from octopus_check.studies.rounds import LAST_LOOK, MOST_ROUNDS, Schedule, schedule, sweeps_of

Where = str | os.PathLike[str]
PACKAGES = ("octopus-check", "torch", "transformers", "sae-lens", "spacy", "numpy", "scipy")


def absolute(path: Where) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (resolving links could take a claim out of its study)


class Session:
    """Judges claims. It loads a model once, and only if the cache lacks some sample."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()
        self.loader, self.runtime = Loader(), Runtime(self.options)
        self.store = Store(self.runtime)
        self.views: dict[ClaimCheck, list[View]] = {}  # each look that a check has taken
        self._results: dict[ClaimCheck, Result] = {}
        self._lock_faults: dict[ClaimCheck, str] = {}  # the tallies of these checks are sound, but their lock is not
        self._updating = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.runtime.close()

    def refresh(self) -> None:
        """Read all files again, so that a long-lived session never judges what has since been edited."""
        self.runtime.refresh()
        self.loader, self.store = Loader(), Store(self.runtime)
        if self._updating:
            self.begin_update()

    def claims(self, *paths: Where) -> tuple[list[Claim], list[Result]]:
        """The valid claims at or below the paths, and an `error` for each invalid file."""
        found: dict[Path, Claim | ClaimError] = {}
        for path in map(absolute, paths):
            if not (own := dict(self.loader.claims(path))):
                cause = "holds no claims: they are YAML files in or below a folder with an octopus.yaml"
                raise ClaimError(f"{shown(path)} {cause if path.exists() else 'does not exist'}")
            found |= own
        broken = [judging.broken_file(path, str(each)) for path, each in found.items() if isinstance(each, ClaimError)]
        return [each for each in found.values() if isinstance(each, Claim)], broken

    def runs(self, bound: ClaimCheck) -> bool:
        return not bound.check.live_only or self.options.evidence == "live"

    def run(self, *paths: Where, updating: bool = False) -> Report:
        """Judge every check at or below the paths. `updating` says that `update_locks` follows."""
        self.refresh()
        if updating:
            self.begin_update()
        claims, broken = self.claims(*paths)
        checks = [bound for claim in claims for bound in claim.checks]
        not_checked = [judging.check_id(bound) for bound in checks if not self.runs(bound)]
        return self.report([*broken, *self.judge(list(filter(self.runs, checks)))], not_checked)

    def report(self, results: Sequence[Result], not_checked: Sequence[str] = ()) -> Report:
        spent = self.runtime.generation.spent
        return Report(
            generated_samples=spent.samples,
            generated_tokens=spent.tokens,
            generation_seconds=round(spent.seconds, 3),
            checks=list(results),
            not_checked=list(not_checked),
            versions={name: each.version for name in PACKAGES for each in metadata.distributions(name=name)},
        )

    def schedule(self, bound: ClaimCheck) -> Schedule:
        return schedule(bound, self.loader.family_size(bound.claim), partial(self.store.prompt_units, bound.claim))

    def judge(self, checks: Sequence[ClaimCheck], *, advise: bool = True) -> list[Result]:
        """Judge checks together, in rounds: a round generates what all undecided checks need for their next look."""
        for round_number in range(MOST_ROUNDS):
            needs: list[Need] = []
            for bound in checks:
                self._attempt(bound, partial(self._next_look, round_number, needs))
            self.store.fetch(needs)
            for bound in checks:
                self._attempt(bound, partial(self._look, advise=advise))
        return [self._result(bound) for bound in checks]

    def _result(self, bound: ClaimCheck) -> Result:
        result = self._results[bound]
        if bound not in self._lock_faults:
            return result
        grounds = [self._lock_faults[bound]]
        if "lock" not in result.evidence:
            grounds.append(f"On the fresh tallies, the verdict is: {result.verdict}.")
        return result.model_copy(update={"verdict": "error", "grounds": grounds, "advice": None})

    def _attempt(self, bound: ClaimCheck, step: Callable[[ClaimCheck], None]) -> None:
        if bound in self._results:
            return
        try:
            step(bound)
        except Exception as error:  # whatever it is, it is this check's error and must not stop the others
            known = isinstance(error, ClaimError | Invalid)
            self._results[bound] = judging.outline(bound, "error")
            self._results[bound].grounds = [str(error) if known else f"unexpected {type(error).__name__}: {error}"]
            self.views.pop(bound, None)

    def _next_look(self, round_number: int, needs: list[Need], bound: ClaimCheck) -> None:
        view = View(self.store, bound, self.schedule(bound).looks[round_number])
        self.views.setdefault(bound, []).append(view)
        bound.check.notes(view)  # refuses an unfair comparison before anything is generated for it
        require_distinct_cells(view)
        needs += view.needs()

    def _look(self, bound: ClaimCheck, advise: bool) -> None:
        view, planned = self.views[bound][-1], self.schedule(bound)
        require_distinct_samples(view)
        verdict, statement = judging.verdict_of(view, planned.alpha)
        if verdict != "inconclusive" or view.look == planned.looks[-1]:
            result = judging.explain(view, planned, verdict, statement)
            result.advice = advice_for(view, planned) if advise and verdict == "inconclusive" else None
            self._results[bound] = result
            try:
                audit(self.views[bound], self._updating)
            except ClaimError as error:
                self._lock_faults[bound] = str(error)

    def begin_update(self) -> None:
        """Measure all that is judged from now on, so that no entry of a lock is copied into the next."""
        if self.options.evidence == "lock":
            raise ClaimError("the lock cannot be updated from itself; leave out --claims-evidence=lock")
        self._updating = True
        if self.store.mode == "auto":
            self.store.mode = "recorded"

    def _measure_again(self) -> list[str]:
        """Judge the checks so far on fresh tallies, and return the errors that only this shows."""
        checks = [bound for bound in self.views if bound in self._results]
        reported = set(self._lock_faults)
        for bound in checks:
            del self.views[bound], self._results[bound]
            self._lock_faults.pop(bound, None)
        self.begin_update()
        results = zip(checks, self.judge(checks, advise=False), strict=True)
        return [
            f"{result.id}: {' '.join(result.grounds)}"
            for bound, result in results
            if result.verdict == "error" and bound not in reported
        ]

    def update_locks(self) -> list[Path]:
        """Write fresh tallies of all checks judged so far into their studies' locks, and return those."""
        is_measured = self._updating and all(own[0].store.mode != "auto" for own in self.views.values())
        errors = [] if is_measured else self._measure_again()
        # The lock stands for a sweep's recording, so samples that were generated in its place stay out.
        views = [
            view
            for bound, own in self.views.items()
            for view in own
            if bound in self._results
            and not any(s.spec.recorded and not self.store.is_recorded(s) for s in sweeps_of(bound))
        ]
        written = locking.update_locks(views, self.loader, self.options.cache)
        self.store, self._updating = (
            Store(self.runtime),
            False,
        )  # the old one has read the locks that were just replaced
        if errors:
            raise ClaimError("\n".join(errors))
        return written

    def sweep(self, study: Where, **keys: Any) -> dict[float, list[Sample]]:
        """Samples by coefficient. `keys` are a sweep's, under the settings of the `study` folder."""
        self.refresh()
        need = self.whole(self.loader.lone_sweep(absolute(study), keys), "sweep")
        by_coefficient: dict[float, list[Sample]] = {}
        for point, samples in self.samples(need).items():
            by_coefficient.setdefault(point.coefficient, []).extend(samples)
        return by_coefficient

    def whole(self, claim: Claim, sweep: str) -> Need:
        """Every sample of a claim's sweep."""
        return View(self.store, claim.checks[0], LAST_LOOK).need(Selection(sweep=sweep), "loops")

    def samples(self, need: Need) -> dict[Point, list[Sample]]:
        """The samples themselves, which the lock does not hold."""
        source = self.store.source(need.sweep)
        if isinstance(source, LiveSweep):
            self.runtime.generation.fill(source.wanted(need.points, need.size))
        return {point: source.samples(point, need.size) for point in need.points}
