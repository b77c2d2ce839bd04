"""One difference: each arm adds one intervention to what both share. Any other difference must be declared."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache

from octopus_check.checks.base import Check
from octopus_check.checks.protocols import Scope
from octopus_check.checks.selections import Conditions, Pair, Selection
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.values import Text

NORM_TOLERANCE = 0.10
GUESSED_NORM_TOLERANCE = 0.25
SYSTEM = "system"  # among the differences: one that `differs: {prompt_format: ...}` excuses, and no other key
HINTS = {
    "norm": " (`match:` gives a sweep another's norms)",
    SYSTEM: " (a `system` prompt goes in both arms, or alone in one that is not steered)",
}


class Differs(Closed):
    """Intended differences between two selections. Each value is the reason, which reports print."""

    prompts: Text | None = None
    """They have different prompts."""
    max_new_tokens: Text | None = None
    """They have different token budgets."""
    sampling: Text | None = None
    """They have different sampling settings."""
    model: Text | None = None
    """They have different models, revisions or dtypes."""
    prompt_format: Text | None = None
    """They differ in `chat`, `bos` or another key of the prompt format, or in a `system` beside another change."""
    norm: Text | None = None
    """Two directions are added at different norms, or a control has another hook point, `mode` or `positions`."""


def has_control(scope: Scope, pair: Pair) -> bool:
    """Whether one arm is a random control for the other."""
    first, second = map(scope.pick, pair)
    return first.steered and second.steered and first.is_control != second.is_control


def _same_norms(first: Conditions, second: Conditions) -> bool:
    if first.norm_unit is None or first.norm_unit != second.norm_unit:
        return True  # they are compared again once the model or the recording is read
    if first.norms is None or second.norms is None:
        return first.norms is second.norms
    tolerance = GUESSED_NORM_TOLERANCE if first.norm_is_guess or second.norm_is_guess else NORM_TOLERANCE
    one, other = sorted(first.norms), sorted(second.norms)
    # A direction's sign means nothing for a random one, so -c and +c may stand against c alone, in equal shares.
    one, other = sorted(one * len(other)), sorted(other * len(one))
    return all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(one, other, strict=True))


def _norms(conditions: Conditions) -> str:
    sizes = "unknown" if conditions.norms is None else ", ".join(f"{norm:.4g}" for norm in conditions.norms)
    layers = f", layers {list(conditions.layers)}" if conditions.layers else ""
    if not all(name.endswith("hook_resid_post") for name in conditions.applied.hooks):
        layers = f", {', '.join(conditions.applied.hooks)}"
    return f"{'about ' * conditions.norm_is_guess}{sizes} ({conditions.site}{layers})"


def _same_hooks(first: Conditions, second: Conditions) -> bool:
    """One layer has several places, such as its MLP's output and its own."""
    one, other = first.applied.hooks, second.applied.hooks
    return one == other or not (one and other)


def _steer_alike(first: Conditions, second: Conditions) -> bool:
    same_layers = first.layers == second.layers or not (first.layers and second.layers)
    return _same_norms(first, second) and first.site == second.site and same_layers and _same_hooks(first, second)


def _are_rivals(first: Conditions, second: Conditions) -> bool:
    """Whether both steer, along different directions."""
    one, other = first.applied.directions, second.applied.directions
    return bool(one and other and one != other)


def _are_unrelated(first: Conditions, second: Conditions) -> bool:
    """Features that are steered together have a larger norm than one of them by design, so those are related."""
    return _are_rivals(first, second) and first.applied.directions.isdisjoint(second.applied.directions)


def _have_a_common_norm(first: Conditions, second: Conditions) -> bool:
    """Whether both add a vector of a known length in the same place, so that equal norms are equal doses."""
    same_layers = first.layers == second.layers and bool(first.layers or first.applied.sae == second.applied.sae)
    are_known = all(each.norms is not None and not each.norm_is_guess for each in (first, second))
    same_model = first.settings["model"].get("id") == second.settings["model"].get("id")
    return are_known and same_layers and same_model and first.site == second.site and _same_hooks(first, second)


def _setting_differences(first: Conditions, second: Conditions) -> dict[str, str]:
    found = {}
    for key, one in first.settings.items():
        other = second.settings[key]
        if unequal := [name for name in one if name in other and one[name] != other[name]]:
            found[key] = ", ".join(
                f"{name + ' ' if name != key else ''}{one[name]} against {other[name]}" for name in unequal
            )
    return found


def _steering_differences(first: Conditions, second: Conditions, random_control: bool) -> dict[str, str]:
    found = {}
    is_controlled = random_control and first.applied.edits and second.applied.edits
    are_unrelated = _are_unrelated(first, second)
    must_agree = is_controlled or (are_unrelated and _have_a_common_norm(first, second))
    if must_agree and not _steer_alike(first, second):
        found["norm"] = f"{_norms(first)} against {_norms(second)}"
    one, other = first.applied, second.applied
    has_both = any(each.edits and each.system for each in (one, other))
    if has_both and one.system != other.system and one.steering != other.steering:
        found[SYSTEM] = _systems(first, second)
    return found


def _systems(first: Conditions, second: Conditions) -> str:
    return f"{first.applied.system!r} against {second.applied.system!r}"


def _differences(first: Conditions, second: Conditions, random_control: bool) -> dict[str, str]:
    found = _steering_differences(first, second, random_control) | _setting_differences(first, second)
    if first.prompts and second.prompts and first.prompts != second.prompts:
        shared = len(set(first.prompts) & set(second.prompts))
        found["prompts"] = f"{len(first.prompts)} against {len(second.prompts)}, with {shared} in common"
    if first.applied.system != second.applied.system and "model" in found:  # another model is an intervention too
        found[SYSTEM] = _systems(first, second)
    return found


def assumptions(check: Check, scope: Scope, conditions: Callable[[Selection], Conditions]) -> Iterator[str]:
    """What cannot be compared, and is therefore taken to be fair."""
    for first, second in itertools.combinations(map(conditions, check.selections().values()), 2):
        yield from _unstated_settings(first, second)
        if getattr(check, "has_anchors", False):  # whose sizes and places differ by design
            yield from _unlike_modes(first, second)
            continue
        yield from _unlike_doses(first, second)
        if (first.norm_is_guess or second.norm_is_guess) and any(
            has_control(scope, each) for each in check.pairs(scope)
        ):
            yield "a recorded sweep states no `direction_norm`, so its features are taken to be orthogonal"


def _unstated_settings(first: Conditions, second: Conditions) -> list[str]:
    unstated = sorted(
        name for key in ("sampling", "max_new_tokens") for name in {*first.settings[key]} ^ {*second.settings[key]}
    )
    if ("id" in first.settings["model"]) != ("id" in second.settings["model"]):
        unstated.append("model")
    if not unstated:
        return []
    return [f"one arm does not state its {', '.join(unstated)}, so the arms are assumed to agree in that"]


def _unlike_modes(first: Conditions, second: Conditions) -> list[str]:
    one, other = sorted(each.site.partition(" at ")[0].removesuffix(",") for each in (first, second))
    if one == other or not (first.applied.edits and second.applied.edits):
        return []
    return [f"the arms steer in different modes, {one} and {other}, whose effects are taken to be comparable"]


def _unlike_doses(first: Conditions, second: Conditions) -> list[str]:
    """For directions that need no reason to differ in size or place, as a clamp and an added vector do."""
    has_control = first.applied.is_control != second.applied.is_control
    if not _are_rivals(first, second) or _steer_alike(first, second) or has_control:
        return []
    if _are_unrelated(first, second) and _have_a_common_norm(first, second):
        return []
    return [f"the arms differ in how they steer, not only in direction: norm {_norms(first)} against {_norms(second)}"]


def fair_differences(check: Check, scope: Scope, conditions: Callable[[Selection], Conditions]) -> dict[str, str]:
    """How a check's arms differ, by key of `differs`. It is asked on loading, and again once the evidence is open.

    A difference with no reason is an error. Another package's check may take no reasons, and then gets a remark.
    """
    conditions, found = cache(conditions), dict[str, str]()
    for pair in check.pairs(scope):
        own = _differences(conditions(pair[0]), conditions(pair[1]), has_control(scope, pair))
        by_design = check.differences_by_design(scope, pair)
        found = {key: how for key, how in own.items() if key not in by_design} | found
    if differs := reasons_of(check):
        _require_reasons(found, differs)
    return found


def reasons_of(check: Check) -> Differs | None:
    differs = getattr(check, "differs", None)
    return differs if isinstance(differs, Differs) else None


def _require_reasons(found: dict[str, str], differs: Differs) -> None:
    reasons = dict(differs) | {SYSTEM: differs.prompt_format}
    if undeclared := [key for key in found if reasons[key] is None]:
        listed = "; ".join(f"{key}: {found[key]}" for key in undeclared)
        wanted = ", ".join(dict.fromkeys(f"{'prompt_format' if key == SYSTEM else key}: REASON" for key in undeclared))
        hints = "".join(HINTS.get(key, "") for key in undeclared)
        raise Invalid(
            f"the comparison is unfair, as its arms differ in {listed}. Make them agree{hints}, "
            f"or say why they differ with `differs: {{{wanted}}}`"
        )
