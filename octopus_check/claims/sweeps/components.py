"""A model's own parts as they are written, and which of them can stand together."""

import itertools
import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator

from octopus_check.claims.sweeps.positions import TokenChoice, WrittenTokens
from octopus_check.core.data.components import KINDS, Component, is_stream, kind_of
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.values import Several

OF_ATTENTION = ("heads", "z", "attn_raw", "attn_out")  # the other kinds that have a complement are of the MLP
NUMBERED = re.compile(r"[0-9]+\.[0-9]+")


def _name(value: Any) -> str:
    text = str(value).strip()
    if NUMBERED.fullmatch(text):
        raise ValueError(f"write the head {text} as L{text.replace('.', 'H')}, since 10.1 and 10.10 are one number")
    return text.lower() if text.lower() in KINDS else Component.named(text).name


def _in_order(name: str) -> tuple[object, ...]:
    return (-1, name) if name in KINDS else Component.named(name)


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    named = [Component.named(name) for name in names if name not in KINDS]
    for component in named:
        if component.kind in names:
            raise ValueError(f"{component.name} is one of the `{component.kind}`, and would count as two")
    if len({(each.hook, each.unit) for each in named}) < len(named):
        raise ValueError("a block's resid_pre is the resid_post of the block before, and would count as two")
    return names


ComponentName = Annotated[str, BeforeValidator(_name)]
ComponentNames = Annotated[Several[ComponentName], AfterValidator(_distinct)]


class ComponentGroup(Closed):
    """Some components with positions of their own, as the parts of a circuit have."""

    components: ComponentNames
    """Their names."""
    positions: WrittenTokens
    """The tokens at which they are listed."""


def _name_or_group(value: Any) -> str | ComponentGroup:
    return ComponentGroup.model_validate(value) if isinstance(value, dict | ComponentGroup) else _name(value)


def _sorted(listed: tuple[str | ComponentGroup, ...]) -> tuple[str | ComponentGroup, ...]:
    """So that the order in which they were typed changes no fingerprint and no random draw."""
    names = _distinct(tuple(sorted((each for each in listed if isinstance(each, str)), key=_in_order)))
    groups = [
        each.model_copy(update={"components": tuple(sorted(each.components, key=_in_order))})
        for each in listed
        if isinstance(each, ComponentGroup)
    ]
    return (*names, *sorted(groups, key=ComponentGroup.model_dump_json))


def _dumped(item: str | ComponentGroup) -> Any:
    return item if isinstance(item, str) else item.model_dump(mode="json")


NameOrGroup = Annotated[
    str | ComponentGroup,
    PlainValidator(_name_or_group, json_schema_input_type=str | ComponentGroup),
    PlainSerializer(_dumped),
]
Components = Annotated[Several[NameOrGroup], AfterValidator(_sorted)]


def placed(listed: Iterable[str | ComponentGroup]) -> list[tuple[str, TokenChoice | None]]:
    """Each name, with its own positions if it has any."""
    return [
        each
        for item in listed
        for each in ([(item, None)] if isinstance(item, str) else [(name, item.positions) for name in item.components])
    ]


def verify_complement(names: Iterable[str]) -> None:
    """What is spared as one kind must not be replaced as another."""
    kinds = set(map(kind_of, names))
    if any(map(is_stream, kinds)):
        raise Invalid("the residual stream carries all the parts, so it has no complement", "complement")
    for one, other in itertools.combinations(sorted(kinds), 2):
        if (one in OF_ATTENTION) == (other in OF_ATTENTION):
            raise Invalid(f"`{one}` and `{other}` overlap, so each would undo the sparing of the other", "complement")
