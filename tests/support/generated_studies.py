"""Hypothesis strategies for studies of any registered check. A check's keys are drawn from their declared types."""

import typing
from dataclasses import dataclass, field
from types import NoneType

from hypothesis import strategies as st
from pydantic import ValidationError

from octopus_check.checks.base import CHECKS, Check
from octopus_check.checks.comparisons import Comparison
from octopus_check.checks.recovers import Recovers
from octopus_check.checks.selections import Selection, SelectionKeys
from tests.support.studies import MANY

JUDGED, OTHER = MANY[:16], MANY[16:32]
FEATURES, DIRECTIONS = [3, 5, 7], 19
PAIRED = [kind for kind, own in CHECKS.items() if issubclass(own, Comparison | Recovers)]  # by prompt
SHARES = (-0.5, 0.1, 0.5, 1.0)  # the thresholds of `recovers`, which are not in its metric's units
# For the required keys whose types do not say what a usable value is.
EXAMPLES = {"lemmas": ["ocean"], "values": {"all": "0.5"}, "feature": 3, "features": [3, 5]}
SETTLED = {*Check.model_fields, *SelectionKeys.model_fields, "metric", "differs", "choose", "resamples", "permutations"}


def roles_of(kind):
    """The keys of its selections. An empty one stands for the check's own `sweep`, `at` and `prompts`."""
    fields = CHECKS[kind].model_fields
    named = [info.alias or name for name, info in fields.items() if info.annotation is Selection]
    return named or [""] * ("sweep" in fields)


OF_SWEEPS = [kind for kind in CHECKS if roles_of(kind)]


def _types(annotation):
    if typing.get_origin(annotation) is typing.Literal or not typing.get_args(annotation):
        return [annotation]
    arguments = typing.get_args(annotation)[: 1 if typing.get_origin(annotation) is typing.Annotated else None]
    return [each for argument in arguments if argument is not NoneType for each in _types(argument)]


def _values(name, info, thresholds):
    if name in EXAMPLES:
        return st.just(EXAMPLES[name])
    [kind] = _types(info.annotation)
    if typing.get_origin(kind) is typing.Literal:
        return st.sampled_from(typing.get_args(kind))
    by_type = {float: st.sampled_from(thresholds), int: st.just(5), bool: st.booleans()}
    assert kind in by_type, f"add a usable value of the key `{name}` to EXAMPLES"
    return by_type[kind]


def _own_keys(kind, thresholds):
    fields = {
        info.alias or name: (info.is_required(), _values(name, info, thresholds))
        for name, info in CHECKS[kind].model_fields.items()
        if name not in SETTLED and info.annotation is not Selection
    }
    required, optional = ({key: own for key, (must, own) in fields.items() if must == each} for each in (True, False))
    return st.fixed_dictionaries(required, optional=optional)


@dataclass
class Design:
    """A check and its sweeps, with no word on where their samples come from."""

    kind: str
    keys: dict
    sweeps: dict
    metric: str | None
    selecting: set = field(default_factory=set)

    @property
    def check(self):
        return {self.kind: self.keys}


def _is_valid(kind, keys):
    try:
        CHECKS[kind].model_validate(keys)
    except ValidationError:
        return False
    return True


@st.composite
def designs(draw, kind, metrics, samples=4, doses=(1, 2, 3)):
    """`metrics` gives, for each name, some thresholds in its units."""
    own, roles = CHECKS[kind], roles_of(kind)
    metric = draw(st.sampled_from(list(metrics))) if "metric" in own.model_fields else None
    possible = {
        "rounds": samples > 1,
        "choose": "choose" in own.selection_keys,
        "each_feature": True,
        "share_of_features": own.model_construct().judges_features,
        "control": issubclass(own, Comparison),
        "pooled": kind != "for_all",
    }
    is_steered = "resamples" not in own.model_fields and "permutations" not in own.model_fields
    choices = [name for name, can in possible.items() if can and (is_steered or name == "pooled")]
    selecting = draw(st.sets(st.sampled_from(choices), max_size=3))
    keys = {"metric": metric} if metric else {}
    keys |= {"unit": "sample"} if "pooled" in selecting else {}
    keys |= {"share_of_features": 0.5} if "share_of_features" in selecting else {}
    keys |= {"coherence": "degenerate"} if own.model_fields["coherence"].default != "degenerate" else {}
    sweeps = {}
    for place, role in enumerate(roles):
        name, is_first = f"s{place}", place == 0
        sweep = {"prompts": ["judged"], "samples": {"max": samples} if "rounds" in selecting else samples}
        selection = {"sweep": name, "prompts": "judged"}
        if is_first and is_steered:
            is_population = selecting & {"each_feature", "share_of_features"}
            sweep |= {"each_feature": FEATURES} if is_population else {"features": FEATURES[:1]}
            sweep["coefficients"] = list(doses if hasattr(own, "fewest_coefficients") else doses[:2])
            if "choose" in selecting:
                sweep["prompts"], selection["choose"] = ["judged", "other"], "other"
        elif "control" in selecting:
            sweep |= {"random": DIRECTIONS, "match": "s0", "samples": 1}
            if "choose" in selecting:
                sweep["prompts"], selection["choose"] = ["judged", "other"], "other"
        elif role == "to" and own is Recovers:  # unsteered, it would be the same cells as `from`
            sweep |= {"features": FEATURES[1:2], "coefficients": [doses[-1]]}
        elif not is_first and kind not in PAIRED:
            sweep["prompts"], selection["prompts"] = ["other"], "other"
        sweeps[name] = sweep
        keys |= {role: selection} if role else selection
    if len(roles) == 2 and is_steered and draw(st.booleans()):
        keys[roles[0]], keys[roles[1]] = keys[roles[1]], keys[roles[0]]
    thresholds = SHARES if own is Recovers else metrics[metric] if metric else (0.2, 0.4)
    keys |= draw(_own_keys(kind, thresholds).filter(lambda more: _is_valid(kind, keys | more)))
    return Design(kind, keys, sweeps, metric, selecting)
