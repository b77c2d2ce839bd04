"""Which way a change to a check's terms goes. What no rule here knows to be stricter or cosmetic is listed."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

from octopus_check.checks.base import Check, Stricter
from octopus_check.core.parsing.providers import providers_of
from octopus_check.review.trees import Keys, PromptList

Strictness = Literal["easier", "unknown", "stricter", "cosmetic"]


class Ruling(NamedTuple):
    effect: Strictness
    why: str = ""


Rule = Callable[[Any, Any], Ruling]
UNKNOWN, STRICTER, COSMETIC = Ruling("unknown"), Ruling("stricter"), Ruling("cosmetic")
CENSUS = "every filling"  # the unit of a check that reads its templates whole


def _are_numbers(*values: object) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _higher(before: Any, after: Any) -> Ruling:
    """For a threshold that is stricter the higher it is."""
    if not _are_numbers(before, after):
        return UNKNOWN
    return STRICTER if after > before else Ruling("easier", "lowered")


def _lower(before: Any, after: Any) -> Ruling:
    if not _are_numbers(before, after):
        return UNKNOWN
    return STRICTER if after < before else Ruling("easier", "raised")


def _optional(rule: Rule) -> Rule:
    """For a condition that a check may have or not."""

    def ruling(before: Any, after: Any) -> Ruling:
        if before is None:
            return STRICTER
        return Ruling("easier", "a condition is dropped") if after is None else rule(before, after)

    return ruling


def _each_must_hold(before: Any, after: Any) -> Ruling:
    if not all(isinstance(each, Collection) and not isinstance(each, str) for each in (before, after)):
        return UNKNOWN
    if set(before) - set(after):
        return Ruling("easier", "some are dropped")
    return STRICTER if set(after) - set(before) else COSMETIC


def _pooling(before: Any, after: Any) -> Ruling:
    return Ruling("easier", "only the average must hold") if after else STRICTER


def _waiver(before: Any, after: Any) -> Ruling:
    if before is None:
        return Ruling("easier", "a waiver")
    return STRICTER if after is None else COSMETIC


def _switch(why: str, lenient: object, other_way: Ruling = UNKNOWN) -> Rule:
    def ruling(before: Any, after: Any) -> Ruling:
        if after == lenient:
            return Ruling("easier", why)
        return other_way if before == lenient else UNKNOWN

    return ruling


def _unit(before: Any, after: Any) -> Ruling:
    if after == CENSUS:
        return Ruling("easier", "the verdict is about the template's fillings only")
    return Ruling("easier", "samples count as independent") if after == "sample" else UNKNOWN


def _always(why: str) -> Rule:
    return lambda _before, _after: Ruling("easier", why)


def _fewer(what: str) -> Rule:
    """More is not stricter: easy prompts dilute hard ones, and another dose is another chance of a peak."""

    def ruling(before: Any, after: Any) -> Ruling:
        if isinstance(before, PromptList) and isinstance(after, PromptList):
            before, after = before.texts, after.texts
        if isinstance(before, frozenset | tuple) and isinstance(after, frozenset | tuple) and set(before) - set(after):
            return Ruling("easier", f"{'fewer' if len(after) < len(before) else 'other'} {what}")
        return Ruling("easier", f"fewer {what}") if _are_numbers(before, after) and after < before else UNKNOWN

    return ruling


def _expectation(before: Any, after: Any) -> Ruling:
    return UNKNOWN if after == "holds" else Ruling("easier", "it passes without holding")


def _family(before: Any, after: Any) -> Ruling:
    ruling = _higher(before, after)
    return Ruling("easier", "fewer checks share the error rate") if ruling.effect == "easier" else ruling


def _unknown(before: Any, after: Any) -> Ruling:
    return UNKNOWN


# For the keys that a check lists in `stricter`, where `*` stands for any one key.
RULES: dict[Stricter, Rule | None] = {
    "higher": _higher,
    "lower": _lower,
    "higher or added": _optional(_higher),
    "lower or added": _optional(_lower),
    "added": _optional(_unknown),
    "longer": _each_must_hold,
    "unpooled": _pooling,
    "neither": None,
}
OF_EVERY_CHECK: dict[str, Rule] = {"confidence": _higher, "share_of_features": _higher, "correction": _family}

# By the last keys of a place in the terms, in any check or sweep.
ANYWHERE: dict[str, Rule] = {
    "check.expect": _expectation,
    "check.unit": _unit,
    "check.live_only": _switch("it no longer runs from the lock", True, STRICTER),
    "check.coherence": _always("another detector of broken text"),
    "check.allow_incoherent": _waiver,
    "check.differs": _waiver,
    "check.differs.*": _waiver,
    "sae.other_model": _waiver,
    "other.other_model": _waiver,
    "sae.allow_unfit": _waiver,
    "ignore.*": lambda before, after: UNKNOWN if after is None else _waiver(before, after),
    "allow_biased": _waiver,
    "missing": _switch("a waiver", "drop", STRICTER),
    "seed": _always("another seed"),
    "at": _fewer("doses"),
    "prompts.": _fewer("prompts"),
    "slots.*": _fewer("values"),
    "samples.*": _fewer("samples"),
    "random": _fewer("directions"),
    "random_features": _fewer("directions"),
    "random_components": _fewer("random sets"),
    "each_feature.*": _fewer("features"),
    "each_component": _fewer("components"),
}
FREE_FORM = {"chat", "set", "where", "columns", "values", "fields", "slots", "fitted on"}  # users choose their keys
SECTIONS = {
    "metrics": Ruling("easier", "a metric is redefined"),
    "tags": Ruling("easier", "`-m` may no longer select it"),
    "role": Ruling("unknown", "it counts differently in its claim's finding"),
    "pytest": Ruling("unknown", "pytest's settings can deselect a check"),
    "package": Ruling("unknown", "the code of its check, metric or mode"),
}


def _ends_with(keys: Keys, pattern: str) -> bool:
    parts = pattern.split(".")
    head, tail = keys[: -len(parts)], keys[-len(parts) :]
    if len(tail) < len(parts) or FREE_FORM.intersection(head):
        return False
    return all(part in ("*", key) for part, key in zip(parts, tail, strict=True))


def _declared(check: Check) -> dict[str, Rule | None]:
    return {key: RULES.get(way) for key, way in vars(type(check)).get("stricter", {}).items()}


def _statement_rule(rules: Mapping[str, Rule | None], keys: Keys) -> Rule | None:
    own = keys[1:] if keys[0] == "check" else keys
    return next((rule for key, rule in rules.items() if len(own) == key.count(".") + 1 and _ends_with(own, key)), None)


def _ruling(check: Check, keys: Keys, before: Any, after: Any) -> Ruling:
    if keys[0] == "metrics" and len(keys) == 2:  # the key that names the metric has changed too, and is listed
        return COSMETIC
    if keys[0] in SECTIONS:
        return SECTIONS[keys[0]]
    if keys == ("check", "above") and getattr(check, "choose", None) and None in (before, after):
        return UNKNOWN  # it also decides whether the highest or the lowest dose is chosen
    if rule := _statement_rule(OF_EVERY_CHECK | _declared(check), keys):
        return rule(before, after) if check.expect == "holds" else Ruling("unknown", f"it expects {check.expect}")
    rule = next((rule for pattern, rule in ANYWHERE.items() if _ends_with(keys, pattern)), _unknown)
    return rule(before, after)


def ruling_on(check: Check, keys: Keys, before: Any, after: Any) -> Ruling:
    """`check` is the later of the two. Another package may give a key that it does not declare its own meaning."""
    ruling = _ruling(check, keys, before, after)
    is_declared = keys[0] == "check" and _statement_rule(_declared(check), keys)
    if providers_of(type(check)) and not is_declared and ruling.effect in ("stricter", "cosmetic"):
        return UNKNOWN
    return UNKNOWN if ruling == STRICTER and check.expect != "holds" else ruling
