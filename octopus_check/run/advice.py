"""What would decide an inconclusive check: the same tallies, projected onto a larger design."""

import math

from octopus_check.checks.base import Selection
from octopus_check.evidence.view import View
from octopus_check.stats.arms import Arm, Lever
from octopus_check.stats.logic import decide

FACTORS = (2, 3, 4, 6, 8, 16, 32)
MOST_CELLS = 50_000  # in a projected arm


class Projection(View):
    def __init__(self, view: View, growth: dict[Lever, int]) -> None:
        vars(self).update(vars(view))
        self.growth = growth

    def arm(self, selection: Selection, metric: str) -> Arm:
        arm = super().arm(selection, metric)
        for lever, factor in self.growth.items():
            arm = arm.grown(lever, factor)
        return arm


def _least_factor(view: View, levers: tuple[Lever, ...], cells: int, alpha: float) -> tuple[int, str] | None:
    def verdict(factor: int) -> str | None:
        holds, refuted = decide(view.bound.check.statement(Projection(view, dict.fromkeys(levers, factor))), alpha)
        return "show it" if holds else "refute it" if refuted else None

    growing = sum(lever != "samples" for lever in levers)
    factors = [factor for factor in FACTORS if cells * factor**growing <= MOST_CELLS] or [FACTORS[0]]
    if not verdict(factors[-1]):
        return None
    return next((factor, outcome) for factor in factors if (outcome := verdict(factor)))


def too_few_directions(view: View, alpha: float) -> str | None:
    if (least := view.bound.check.least_alpha(view)) <= alpha + 1e-12:
        return None
    draws = "random directions" if view.bound.check.stops_early else "permutations"
    return f"It cannot hold with fewer than {math.ceil(1 / alpha - 1e-9) - 1} {draws}; it has {round(1 / least) - 1}."


def what_would_decide(view: View, alpha: float) -> str:
    check = view.bound.check
    arms = [view.arm(each, metric) for each in check.selections().values() for metric in check.metrics().values()]
    if view.fact is not None:
        return "More prompts in both selections, or more resamples or permutations, may decide it."
    if not any(arm.is_rate or arm.variance.any() or arm.mean.std() for arm in arms):
        return "The values never vary, which gives no error bar. More samples may, or a yes/no metric."
    present: dict[Lever, int] = {
        "samples": int(min(arm.n.min() for arm in arms))
        // min(len(view.pick(each).coefficients) for each in check.selections().values())
    }
    if (prompts := max(len(arm.prompts) for arm in arms)) > 1:
        present["prompts"] = prompts
    if any(arm.random for arm in arms):
        present["directions"] = max(arm.directions for arm in arms)
    sentences = []
    if any(arm.independent.sum() < arm.n.sum() / 2 for arm in arms):
        sentences.append("Most samples are repeats, so raise the temperature or add prompts rather than samples.")
    sentences += filter(None, [too_few_directions(view, alpha)])
    return " ".join([*sentences, _projected(view, present, max(arm.n.size for arm in arms), alpha)])


def _projected(view: View, present: dict[Lever, int], cells: int, alpha: float) -> str:
    def describe(levers: tuple[Lever, ...], factor: int, outcome: str) -> str:
        sizes = (
            f"{present[lever] * factor} {lever}{' a cell' * (lever == 'samples')} (now {present[lever]})"
            for lever in levers
        )
        return f"about {' and '.join(sizes)} would {outcome}"

    alone = {lever: _least_factor(view, (lever,), cells, alpha) for lever in present}
    ways = [describe((lever,), *found) for lever, found in alone.items() if found]
    if not ways and len(present) > 1 and (together := _least_factor(view, tuple(present), cells, alpha)):
        ways = [describe(tuple(present), *together)]
    if not ways:
        return (
            "No likely number of samples, prompts or directions would decide it: the estimate is too near the "
            "threshold, or rests on one prompt. To show that there is no difference, state a margin."
        )
    useless = " or ".join(lever for lever, found in alone.items() if not found)
    return f"If the estimates stay as they are, {'; '.join(ways)}.{f' More {useless} alone would not.' * bool(useless)}"
