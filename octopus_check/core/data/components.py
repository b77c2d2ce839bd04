"""A model's own parts by name: a head `L9H9`, a neuron `L3N1605`, or a whole place `L8.mlp_out`."""

import re
from typing import NamedTuple

from octopus_check.core.data.hook_points import WITHIN_LAYER, HookPoint

UNITS = {"heads": ("H", "z"), "neurons": ("N", "mlp_post")}  # each kind's letter, and the place that it is a part of
KINDS = (*UNITS, *WITHIN_LAYER)
NAME = re.compile(rf"l([0-9]{{1,9}})(?:\.?([hn])([0-9]{{1,9}})|\.({'|'.join(WITHIN_LAYER)}))")


class Component(NamedTuple):
    layer: int
    kind: str
    unit: int | None = None  # which head or neuron

    @classmethod
    def named(cls, name: str) -> "Component":
        if not (found := NAME.fullmatch(name.lower())):
            raise ValueError(
                f"{name!r} is no component. Write a head as L9H9, a neuron as L3N1605, and a whole place as "
                f"L8.mlp_out, or name all of a kind: {', '.join(KINDS)}"
            )
        layer, letter, unit, place = found.groups()
        return cls(int(layer), place) if place else cls(int(layer), "heads" if letter == "h" else "neurons", int(unit))

    @property
    def name(self) -> str:
        return f"L{self.layer}.{self.kind}" if self.unit is None else f"L{self.layer}{UNITS[self.kind][0]}{self.unit}"

    @property
    def hook(self) -> HookPoint:
        return HookPoint.at(self.layer, place_of(self.kind))


def place_of(kind: str) -> str:
    return UNITS[kind][1] if kind in UNITS else kind


def kind_of(name: str) -> str:
    """Of a component's name, or of a name for all of a kind."""
    return name if name in KINDS else Component.named(name).kind


def is_stream(kind: str) -> bool:
    """The residual stream is no part beside others: all that the model has computed passes through it."""
    return kind.startswith("resid_")
