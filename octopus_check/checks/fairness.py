"""Two arms may differ in what is steered. Any other difference must be declared."""

import math

from octopus_check.checks.base import Conditions
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.values import Text

NORM_TOLERANCE = 0.10
GUESSED_NORM_TOLERANCE = 0.25


class Differs(Closed):
    """Intended differences between two selections. Each value is the reason, which reports print."""

    prompts: Text | None = None
    """They have different prompts."""
    max_new_tokens: Text | None = None
    """They have different token budgets."""
    sampling: Text | None = None
    """They have different sampling settings."""
    model: Text | None = None
    """They have different models, or prompt formats."""
    norm: Text | None = None
    """The random control has a different norm, layer, `mode` or `positions`."""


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
    return f"{'about ' * conditions.norm_is_guess}{sizes} ({conditions.site}{layers})"


def differences(first: Conditions, second: Conditions, random_control: bool) -> dict[str, str]:
    found = {}
    for key, one in first.settings.items():
        other = second.settings[key]
        if unequal := [name for name in one if name in other and one[name] != other[name]]:
            found[key] = ", ".join(
                f"{name + ' ' if name != key else ''}{one[name]} against {other[name]}" for name in unequal
            )
    if first.prompts and second.prompts and first.prompts != second.prompts:
        shared = len(set(first.prompts) & set(second.prompts))
        found["prompts"] = f"{len(first.prompts)} against {len(second.prompts)}, with {shared} in common"
    same_layers = first.layers == second.layers or not (first.layers and second.layers)
    if random_control and not (_same_norms(first, second) and first.site == second.site and same_layers):
        found["norm"] = f"{_norms(first)} against {_norms(second)}"
    return found


def assumed(first: Conditions, second: Conditions) -> list[str]:
    """A note on the settings that only one arm states, which therefore cannot be compared."""
    unstated = sorted(
        name for key in ("sampling", "max_new_tokens") for name in {*first.settings[key]} ^ {*second.settings[key]}
    )
    if ("id" in first.settings["model"]) != ("id" in second.settings["model"]):
        unstated.append("model")
    if not unstated:
        return []
    return [f"One arm does not state its {', '.join(unstated)}, so the arms are assumed to agree in that."]


def declared(found: dict[str, str], differs: Differs) -> list[str]:
    """A note for each difference, or an error if one has no reason."""
    if undeclared := [key for key in found if getattr(differs, key) is None]:
        listed = "; ".join(f"{key}: {found[key]}" for key in undeclared)
        wanted = ", ".join(f"{key}: REASON" for key in undeclared)
        hint = " (`match:` gives a random sweep another's norms)" if "norm" in undeclared else ""
        raise Invalid(
            f"the comparison is unfair, as its arms differ in {listed}. Make them agree{hint}, "
            f"or say why they differ with `differs: {{{wanted}}}`"
        )
    return [f"The arms differ in {key} ({how}): {getattr(differs, key)}" for key, how in found.items()]
