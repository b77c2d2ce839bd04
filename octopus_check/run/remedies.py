"""What to do next about a refuted check, by its kind and by the effect that refuted it."""

import shlex
from collections.abc import Callable

from octopus_check.checks.guard import damage_side
from octopus_check.evidence.view import View
from octopus_check.run.effects import Effect, value_on
from octopus_check.run.results import Result

RESTATE = "Test any restated claim on new data."
STEER_LESS = "Steer less, or leave the broken coefficients out with `at`."
BY_KIND = {
    "for_all": "The counterexample is kept, and tried first next time. Widen the bound, or claim it of fewer prompts.",
    "orthogonal": "These directions overlap, so steering one moves the other. Drop one, or treat them as one feature.",
    "ranks": "Other features mark these samples better. `octopus-check discover` lists those that do.",
    "promotes": "Check each token's leading space and case. `octopus-check inspect` lists what the feature promotes.",
    "matches": "Check that `other` is an SAE of the same layer. The feature may be split among several there.",
    "reconstructs": "Check that the SAE was trained on this model and hook point, and on text of this kind and format.",
}


def remedy_for(view: View, result: Result) -> str:
    check = view.bound.check
    effect = next((each for each in result.effects if each.estimate is not None), None)
    sentences = [_diagnosis(view, result, effect)]
    if any(picked.generates or picked.exact for picked in map(view.pick, check.selections().values())):
        sentences.append(f"To read the samples: octopus-check show {shlex.quote(result.id)}")
    if check.expect != "refuted":
        sentences.append("If the refutation is the finding, keep it with `expect: refuted` and a `reason`.")
    return "\n".join(sentences)


def _diagnosis(view: View, result: Result, effect: Effect | None) -> str:
    if result.features is not None:
        holding = len(result.features["holds"])
        return f"It holds for only {holding} of the features. Look at those that refute it, or claim less. {RESTATE}"
    if result.check in ("reproduces", "reported"):
        return _figures(result)
    if result.check in BY_KIND:
        return BY_KIND[result.check]
    if effect is None:
        return f"Check that the evidence above measures what `{result.check}` is meant to, or claim less. {RESTATE}"
    return BY_EFFECT.get(result.check, _range)(view, effect)


def _figures(result: Result) -> str:
    if result.role == "aside" and result.passed:  # as an import's placeholder is
        return "The data gives another figure, as expected. It does not count for or against the claim."
    if any(effect.printed for effect in result.effects):
        what = "`path`" if result.check == "reported" else "the metric and the prompts"
        return f"Check the figure against its source, and {what} against the authors'. If all agree, it is a misprint."
    return "These are not the figure's own samples. Compare the model, prompt format and sampling with the authors'."


def _at(effect: Effect, value: float | None) -> str:
    return value_on(effect.scale, value)


def _range(view: View, effect: Effect) -> str:
    """The effect is that of the opposite statement, so `above` says that the value is too high."""
    is_too_high = effect.above is not None
    bound = f"at least {_at(effect, effect.low)}" if is_too_high else f"at most {_at(effect, effect.high)}"
    check = view.bound.check
    is_steered = any(view.pick(each).steered for each in check.selections().values())
    is_damage = any(damage_side(view.registry, metric) > 0 for metric in check.metrics().values())
    if is_too_high and is_steered and is_damage:
        return f"{effect.label} is {bound}, so steering damages the text. {STEER_LESS}"
    lever = "another coefficient" if is_steered else "a narrower set of prompts"
    return f"{effect.label} is {bound}. Try {lever}, or claim no more than that. {RESTATE}"


def _exceeds(view: View, effect: Effect) -> str:
    check = view.bound.check
    if check.given("times") and effect.below == 0:
        return f"The ratio is under `times`. Leave `times` out to test whether `of` is the higher at all. {RESTATE}"
    if effect.high is not None and effect.high < 0:
        return (
            "The effect runs the other way. Check that `of` and `over` are not swapped, and the sign of each "
            f"coefficient. {RESTATE}"
        )
    size = "There is an effect, but it is" if effect.low is not None and effect.low > 0 else "Any effect is"
    is_steered = any(view.pick(each).steered for each in check.selections().values())
    lever = "Try a stronger coefficient, or claim" if is_steered else "Claim"
    return f"{size} at most {_at(effect, effect.high)}, which is less than `by`. {lever} a smaller one. {RESTATE}"


def _equivalent(view: View, effect: Effect) -> str:
    higher, least = ("of", effect.low) if effect.above is not None else ("to", -(effect.high or 0))
    return (
        f"`{higher}` is the higher by at least {_at(effect, least)}, which is more than `within`. "
        f"Find what else differs between the two, or state the difference with `exceeds`. {RESTATE}"
    )


def _separates(view: View, effect: Effect) -> str:
    if effect.high is not None and effect.high < 0.5:
        return "The metric is higher in `from` than in `of`. Check that the two are not swapped."
    return (
        f"The AUROC is at most {_at(effect, effect.high)}. Look at the lowest values of `of` and the highest of "
        "`from`: they show what the metric misses, and what else it responds to."
    )


def _monotonic(view: View, effect: Effect) -> str:
    if effect.above is not None:
        return (
            f"The curve reverses: {effect.label} is {_at(effect, effect.estimate)}. Check `direction`, narrow `at` "
            f"to the coefficients before the turn, or test the turn with `non_monotonic`. {RESTATE}"
        )
    return "It changes by less than `tolerance` from end to end. Check `direction`, or widen the coefficients."


def _non_monotonic(view: View, effect: Effect) -> str:
    if effect.above is not None:
        return (
            f"The text is not coherent throughout: {effect.label} is {_at(effect, effect.estimate)}. "
            "Try coefficients nearer to 0, or test with `breakdown` whether the fall is only broken text."
        )
    return _no_peak()


def _breakdown(view: View, effect: Effect) -> str:
    if effect.above is not None:
        return "There is an inverted U where most text is coherent. Test it with `non_monotonic`."
    return _no_peak()


def _no_peak() -> str:
    return "No coefficient is a peak with a drop on each side. Widen the coefficients, or test it with `monotonic`."


def _cluster(view: View, effect: Effect) -> str:
    fault = "is too common in the controls" if effect.above is not None else "is too rare in the target"
    return f"{effect.label} {fault}. Leave that lemma out; `octopus-check discover` suggests others. {RESTATE}"


BY_EFFECT: dict[str, Callable[[View, Effect], str]] = {
    "exceeds": _exceeds,
    "equivalent": _equivalent,
    "separates": _separates,
    "monotonic": _monotonic,
    "non_monotonic": _non_monotonic,
    "breakdown": _breakdown,
    "cluster": _cluster,
}
