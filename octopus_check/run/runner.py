"""Judges checks in rounds, and keeps what each one read for the lock and the reports."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.loading import Loader
from octopus_check.claims.rounds import MOST_ROUNDS, Schedule, schedule, sweeps_of
from octopus_check.claims.scope import units_for
from octopus_check.claims.signatures import has_new_samples
from octopus_check.core.errors import ClaimError, contained, traceback_text, without_key
from octopus_check.core.options import RERUN_IN_LOCK
from octopus_check.evidence.needs import Need
from octopus_check.evidence.rules.new_samples import require_own_samples
from octopus_check.evidence.rules.one_difference import differences, require_no_reading_back
from octopus_check.evidence.rules.one_input import require_first_word_measured, require_first_word_reached
from octopus_check.evidence.rules.shared_samples import require_distinct_cells, require_distinct_samples
from octopus_check.evidence.store import Store
from octopus_check.evidence.view import View
from octopus_check.run import judging, locking
from octopus_check.run.advice import next_step
from octopus_check.run.auditing import audit
from octopus_check.run.results import Result

logger = logging.getLogger(__name__)


class CheckRunner:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.options = runtime, runtime.options
        self.loader, self.store = Loader(self.options), Store(runtime)
        self.views: dict[ClaimCheck, list[View]] = {}  # each look that a check has taken
        self._results: dict[ClaimCheck, Result] = {}
        self._lock_faults: dict[ClaimCheck, str] = {}  # the tallies of these checks are sound, but their lock is not
        self._updating = False

    def refresh(self) -> None:
        self.runtime.refresh()
        self.loader, self.store = Loader(self.options), Store(self.runtime)
        if self._updating:
            self.begin_update()

    def runs(self, claim_check: ClaimCheck) -> bool:
        """A run on new samples leaves out the checks that would get none."""
        if self.options.seed is not None and not has_new_samples(claim_check):
            return False
        return not claim_check.check.live_only or self.options.evidence == "live"

    def schedule(self, claim_check: ClaimCheck) -> Schedule:
        units_of = units_for(claim_check, partial(self.store.prompt_units, claim_check.claim))
        return schedule(claim_check, self.loader.family_size(claim_check.claim), units_of)

    def judge(self, checks: Sequence[ClaimCheck], *, advise: bool = True) -> list[Result]:
        """Judge checks together, in rounds: a round generates what all undecided checks need for their next look."""
        for round_number in range(MOST_ROUNDS):
            needs: list[Need] = []
            for claim_check in checks:
                self._attempt(claim_check, partial(self._next_look, round_number, needs))
            self.store.fetch(needs)
            for claim_check in checks:
                self._attempt(claim_check, partial(self._look, advise=advise))
        return [self._result(claim_check) for claim_check in checks]

    def _result(self, claim_check: ClaimCheck) -> Result:
        result = self._results[claim_check]
        if claim_check not in self._lock_faults:
            return result
        grounds = [self._lock_faults[claim_check]]
        if "lock" not in result.evidence:
            grounds.append(f"On the fresh tallies, the verdict is: {result.verdict}.")
        return result.model_copy(update={"verdict": "error", "grounds": grounds, "advice": None})

    def _attempt(self, claim_check: ClaimCheck, step: Callable[[ClaimCheck], None]) -> None:
        if claim_check not in self._results:
            with contained(claim_check.lock_key, partial(self._fail, claim_check)):
                step(claim_check)

    def _fail(self, claim_check: ClaimCheck, error: BaseException) -> None:
        """Whatever it is, it is this check's error and must not stop the others."""
        result = self._results[claim_check] = judging.outline(claim_check, "error")
        result.grounds = [judging.cause_of(error)]
        result.traceback = traceback_text(error) if self.options.traceback else None
        self.views.pop(claim_check, None)
        logger.info("%s: error: %s", claim_check.lock_key, without_key(result.grounds[0]))

    def _next_look(self, round_number: int, needs: list[Need], claim_check: ClaimCheck) -> None:
        view = View(self.store, claim_check, self.schedule(claim_check).looks[round_number])
        self.views.setdefault(claim_check, []).append(view)
        differences(view)  # refuses an unfair comparison before anything is generated for it
        require_no_reading_back(self.store, claim_check)
        require_first_word_reached(view)
        require_distinct_cells(view)
        require_own_samples(self.store, claim_check)
        view.choose_doses()
        needs += view.needs()

    def _look(self, claim_check: ClaimCheck, advise: bool) -> None:
        view, planned = self.views[claim_check][-1], self.schedule(claim_check)
        require_distinct_samples(view)
        require_first_word_measured(view)
        verdict, statement = judging.verdict_of(view, planned.alpha)
        if verdict == "inconclusive" and claim_check.check.is_census:
            # Limits that pair the prompts may be the narrower.
            paired = judging.verdict_of(by_prompt := view.by_prompt(), planned.alpha)
            if paired[0] != "inconclusive":
                view, (verdict, statement) = by_prompt, paired
        logger.info("%s: %s at look %d, alpha %.3g", claim_check.lock_key, verdict, view.look, planned.alpha)
        if verdict != "inconclusive" or view.look == planned.looks[-1]:
            result = judging.explain(view, planned, verdict, statement)
            result.advice = next_step(view, planned, result, statement) if advise else None
            self._results[claim_check] = result
            try:
                audit(self.views[claim_check], self._updating)
            except ClaimError as error:
                self._lock_faults[claim_check] = str(error)

    def begin_update(self) -> None:
        """Measure all that is judged from now on, so that no entry of a lock is copied into the next."""
        if self.options.evidence == "lock":
            raise ClaimError("the lock cannot be updated from itself; leave out --claims-evidence=lock")
        if self.options.seed is not None:
            raise ClaimError(RERUN_IN_LOCK)
        self._updating = True
        if self.store.mode == "auto":
            self.store.mode = "recorded"

    def _measure_again(self) -> list[str]:
        """Judge the checks so far on fresh tallies, and return the errors that only this shows."""
        checks = [claim_check for claim_check in self.views if claim_check in self._results]
        reported = set(self._lock_faults)
        for claim_check in checks:
            del self.views[claim_check], self._results[claim_check]
            self._lock_faults.pop(claim_check, None)
        self.begin_update()
        results = zip(checks, self.judge(checks, advise=False), strict=True)
        return [
            f"{result.id}: {' '.join(result.grounds)}"
            for claim_check, result in results
            if result.verdict == "error" and claim_check not in reported
        ]

    def update_locks(self) -> list[Path]:
        """Write fresh tallies of all checks judged so far into their studies' locks, and return those."""
        is_measured = self._updating and all(own[0].store.mode != "auto" for own in self.views.values())
        errors = [] if is_measured else self._measure_again()
        # The lock stands for a sweep's recording, so samples that were generated in its place stay out.
        looks = [
            own
            for claim_check, own in self.views.items()
            if claim_check in self._results
            and not any(s.spec.recorded and not self.store.is_recorded(s) for s in sweeps_of(claim_check))
        ]
        written = locking.update_locks(looks, self.loader, self.options.cache)
        self.store = Store(self.runtime)  # the old one has read the locks that were just replaced
        self._updating = False
        if errors:
            raise ClaimError("\n".join(errors))
        return written
