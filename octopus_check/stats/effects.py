"""The effects that a verdict rests on, each with the limits that decided it."""

from pydantic import BaseModel

from octopus_check.stats.estimates import Gap, Quantity
from octopus_check.stats.members import noun_of
from octopus_check.stats.shares import ShareOfFeatures
from octopus_check.stats.statements import Beyond, FigureMatch, Scale, Statement, finite, format_value, scale_of
from octopus_check.stats.statements import value_on as value_on


class Effect(BaseModel):
    """A statement that has no estimate, such as a `Fact`, gives only `text`."""

    text: str  # all of it, in one line
    label: str | None = None
    estimate: float | None = None
    scale: Scale | None = None  # rates and points are given as shares of 1
    low: float | None = None  # absent where there is no limit
    high: float | None = None
    alpha: float | None = None  # the truth is beyond each limit with at most this probability
    above: float | None = None  # the thresholds that it was tested against
    below: float | None = None
    printed: str | None = None  # a published figure that the data behind it contradicts
    recomputed: str | None = None
    last_digit: bool | None = None  # whether it is only rounded the other way

    def shown(self, value: float | None) -> str:
        """A value on its scale, as reports write it."""
        return value_on(self.scale, value)


def effects_of(statement: Statement, alpha: float, on_broken_text: bool = False) -> list[Effect]:
    """One for each quantity in the statement's grounds. The two ends of a range are one effect."""
    groups: dict[object, list[tuple[Statement, float]]] = {}
    for part, own_alpha in statement.basis(alpha):
        key = (id(part.quantity), own_alpha) if isinstance(part, Beyond) else id(part)
        groups.setdefault(key, []).append((part, own_alpha))
    # A shape may test one quantity against one threshold at several error rates.
    by_question = {
        _question(group, effect): effect for group in groups.values() for effect in _effects(group, on_broken_text)
    }
    return list(by_question.values())


def _question(group: list[tuple[Statement, float]], effect: Effect) -> object:
    if effect.alpha is None:
        return effect.text
    outcomes = (bool(part.shown(alpha)) for part, alpha in group)
    return effect.label, effect.estimate, effect.above, effect.below, *outcomes


def _effects(group: list[tuple[Statement, float]], on_broken_text: bool) -> list[Effect]:
    part, alpha = group[0]
    if isinstance(part, Beyond):
        return [_bounded([each for each, _ in group if isinstance(each, Beyond)], alpha, on_broken_text)]
    if isinstance(part, ShareOfFeatures):
        return [_share(part, alpha)]
    if isinstance(part, FigureMatch) and not part.matches:
        return [
            Effect(
                text=part.text,
                label=part.label,
                printed=part.printed,
                recomputed=part.found,
                last_digit=part.last_digit,
            )
        ]
    return [Effect(text=line) for line in part.grounds(alpha)]


def _bounded(tests: list[Beyond], alpha: float, on_broken_text: bool) -> Effect:
    first, quantity = tests[0], tests[0].quantity
    scale, estimate = scale_of(quantity), finite(quantity.estimate)
    low, high = map(finite, first.limits(alpha))
    limits = ", ".join(value_on(scale, end).removesuffix(" points") for end in (low, high))
    outcome = "on broken text" if on_broken_text else " and ".join(_outcome(test, alpha, scale) for test in tests)
    thresholds = {test.side: test.threshold for test in tests}
    return Effect(
        text=f"{_subject(quantity)} is {value_on(scale, estimate)} [{limits}], {outcome}",
        label=quantity.label,
        estimate=estimate,
        scale=scale,
        low=low,
        high=high,
        alpha=alpha / first.tails,
        above=thresholds.get(1),
        below=thresholds.get(-1),
    )


def _subject(quantity: Quantity) -> str:
    """A difference comes after the two values that it is between."""
    if not (isinstance(quantity, Gap) and quantity.contrast):
        return quantity.label
    values = (format_value(float(level.estimate), level.is_rate) for level in (quantity.first, quantity.second))
    margin = "the difference" if quantity.times == 1 else f"the margin over {quantity.times:g} times the latter"
    return f"{quantity.contrast.stating(*values)}; {margin}"


def _outcome(test: Beyond, alpha: float, scale: Scale) -> str:
    verb = "shown" if test.shown(alpha) else "not shown"
    return f"{verb} {'above' if test.side > 0 else 'below'} {value_on(scale, test.threshold)}"


def _share(statement: ShareOfFeatures, alpha: float) -> Effect:
    outcomes, count = statement.outcomes(alpha), len(statement.features)
    holding = len(outcomes.pop("holds"))
    others = ", ".join(f"{len(features)} {outcome}" for outcome, features in outcomes.items() if features)
    rest, noun = f" ({others})" if others else "", noun_of(statement.features)
    return Effect(
        text=f"it holds for {holding} of {count} {noun}s{rest}, {statement.grounds(alpha)[0]}",
        label=f"the share of {noun}s for which it holds",
        estimate=holding / count,
        scale="rate",
        above=statement.share if statement.side > 0 else None,
        below=statement.share if statement.side < 0 else None,
    )
