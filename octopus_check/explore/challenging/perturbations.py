"""The settings that a check may fairly be tried under. A change that would defeat any such check is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from octopus_check.checks.base import Check
from octopus_check.checks.fairness import has_control
from octopus_check.checks.guard import discounts_broken_text
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.prompts.rewordings import REWORDINGS
from octopus_check.claims.rounds import modes_of, sweeps_of

STRONGER, WEAKER = (1.25, 1.5), (0.75, 0.5)  # times the stated dose, mildest first
SAMPLING = (("temperature", 0.3), ("temperature", 0.6), ("temperature", 1.2), ("top_p", 1.0))
REWORDED = {
    "lowercase": "in lower case",
    "uppercase": "in upper case",
    "typo": "with a typing slip",
    "polite": "after a courtesy",
    "distraction": "after a distraction",
}


@dataclass(frozen=True)
class Perturbation:
    """One way to differ from the check as it is written, or several together."""

    words: tuple[str, ...] = ()
    rewording: str | None = None
    doses: Mapping[float, float] = field(default_factory=dict)
    sampling: Mapping[str, float] = field(default_factory=dict)

    def together_with(self, other: "Perturbation") -> "Perturbation":
        return replace(
            self,
            words=self.words + other.words,
            rewording=self.rewording or other.rewording,
            doses={**self.doses, **other.doses},
            sampling={**self.sampling, **other.sampling},
        )


def rewordings() -> list[Perturbation]:
    return [Perturbation((REWORDED.get(name, name),), rewording=name) for name in REWORDINGS]


def doses(claim_check: ClaimCheck) -> list[Perturbation]:
    """An effect must survive a higher dose, and harmlessness a lower one. Any other check keeps to its own range."""
    check, claim = claim_check.check, claim_check.claim
    if any(selection.choose for selection in check.selections().values()):
        return []
    modes = modes_of(claim_check)
    only_adds = bool(modes) and all(mode.adds for mode in modes)
    fades = bool(modes) and not any(mode.acts_at_zero for mode in modes)
    if check.robust_to == "higher" and only_adds and _is_against_a_baseline(claim_check, check):
        # Without a guard, a dose that wrecks the model would count.
        return _scaled(claim_check, STRONGER) if discounts_broken_text(check, claim) else []
    if check.robust_to == "lower" and fades and _is_against_a_baseline(claim_check, check):
        return _scaled(claim_check, WEAKER)
    if check.robust_to == "between" and modes and not getattr(check, "pool", False):
        return _between(claim.pick(*check.selections().values()).coefficients)
    return []


def _is_against_a_baseline(claim_check: ClaimCheck, check: Check) -> bool:
    first, second = check.selections().values()
    is_one_steered = claim_check.claim.pick(first).steered != claim_check.claim.pick(second).steered
    return is_one_steered or has_control(claim_check.claim, (first, second))


def _scaled(claim_check: ClaimCheck, factors: Sequence[float]) -> list[Perturbation]:
    stated = {
        at for sweep in sweeps_of(claim_check) for at in (*sweep.coefficients, *(sweep.steering.coefficients or ()))
    }
    return [
        Perturbation((f"at {factor:g} times the dose",), doses={at: _rounded(at * factor) for at in stated})
        for factor in factors
        if any(stated)
    ]


def _between(coefficients: Sequence[float]) -> list[Perturbation]:
    """Between 0 and a dose there are doses that do nothing, so that gap is left alone."""
    moved = {low: _rounded((low + high) / 2) for low, high in pairwise(coefficients) if low * high > 0}
    words = f"at the doses in between ({', '.join(f'{at:g}' for at in moved.values())})"
    return [Perturbation((words,), doses=moved)] if moved else []


def _rounded(dose: float) -> float:
    return float(f"{dose:.6g}")


def sampling(claim_check: ClaimCheck, stated: Sequence[Mapping[str, float]]) -> list[Perturbation]:
    """`stated` has each sweep's settings. Hotter sampling breaks any text, so only a guarded check gets it."""
    if not stated[0] or any(each != stated[0] for each in stated):
        return []
    own, may_rise = stated[0], discounts_broken_text(claim_check.check, claim_check.claim)
    steps = {(key, value): value - own.get(key, 1.0) for key, value in SAMPLING}
    fair = [each for each, step in steps.items() if step < 0 or (step > 0 and may_rise)]
    if own.get("temperature") == 0:  # nothing else bears on greedy decoding
        fair = [(key, value) for key, value in fair if key == "temperature"]
    mildest_first = sorted(fair, key=lambda each: abs(steps[each]))
    return [Perturbation((f"at {key} {value:g}",), sampling={key: value}) for key, value in mildest_first]
