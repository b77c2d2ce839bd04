"""The model's own parts that an intervention takes: listed, all of a kind, one at a time, or at random."""

import copy
import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.components import placed
from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.claims.sweeps.positions import TokenChoice, span_of
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.core import limits
from octopus_check.core.data.components import KINDS, UNITS, Component
from octopus_check.core.data.geometry import Direction
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.requests import Edit, EditedPart
from octopus_check.core.data.samples import Member
from octopus_check.core.errors import ClaimError
from octopus_check.evidence.steering.places import width_at
from octopus_check.evidence.steering.placing import PlacedEdit
from octopus_check.modes.base import Directions

RANDOM_COMPONENTS = 10  # keeps this stream apart from any other use of the seed
TRIES = 100  # for each set that is drawn
Swaps = dict[Component, Component]
Listed = list[tuple[Component, TokenChoice | None]]  # each with its own positions, if it has any


class Anatomy:
    """The components that a model has."""

    def __init__(self, model: ModelSource, runtime: Runtime) -> None:
        self.model, self.runtime, self.layers = model, runtime, runtime.backend.facts(model).layers
        self.width = cache(partial(width_at, model=model, runtime=runtime))

    def unit_width(self, kind: str) -> int:
        return self.width(HookPoint(0, "z", 0)) if kind == "heads" else 1

    def units(self, kind: str) -> Sequence[int | None]:
        """Those of one block."""
        return range(self.width(Component(0, kind).hook) // self.unit_width(kind)) if kind in UNITS else [None]

    def named(self, name: str, layers: Sequence[int] | None = None) -> list[Component]:
        """One component, or all of a kind in these blocks."""
        if name not in KINDS:
            return [self._verified(Component.named(name))]
        blocks = [self._verified(Component(layer, name)) for layer in sorted(layers or range(self.layers))]
        return [block._replace(unit=unit) for block in blocks for unit in self.units(name)]

    def _verified(self, component: Component) -> Component:
        self.width(HookPoint(component.layer))
        self.width(component.hook)
        if component.unit is not None and component.unit not in (units := self.units(component.kind)):
            raise ClaimError(f"{component.name} is out of range: each block has {component.kind} 0 to {units[-1]}")
        return component

    def random_like(
        self, sets: Sequence[set[Component]], count: int, seed: int, layers: Sequence[int] | None = None
    ) -> list[tuple[int, Swaps]]:
        """Up to `count` different random sets, each like the next of `sets`, whose index it comes with.

        None is the only one of `sets`, but it may share parts with that. If those were left out, one strong part would
        let any set that holds it beat them all.
        """
        rng, drawn = np.random.default_rng([RANDOM_COMPONENTS, seed]), list[tuple[int, Swaps]]()
        seen = {frozenset(sets[0])} if len(sets) == 1 else set()
        for index, like in itertools.islice(itertools.cycle(enumerate(sets)), TRIES * count):
            swaps = self._swaps(like, layers, rng)
            if (others := frozenset(swaps.values())) not in seen and not _overlap(others):
                seen.add(others)
                drawn.append((index, swaps))
            if len(drawn) == count:
                break
        return drawn

    def _swaps(self, own: set[Component], layers: Sequence[int] | None, rng: np.random.Generator) -> Swaps:
        """Another of the same kind for each. Neurons stay in their block, but a block has too few of anything else."""
        swaps: Swaps = {}
        for (kind, layer), alike in itertools.groupby(sorted(own, key=lambda each: (_pool(each), each)), _pool):
            members, units = list(alike), self.units(kind)
            blocks = [layer] if layer >= 0 else sorted(layers or range(self.layers))
            for member, at in zip(members, rng.choice(len(blocks) * len(units), len(members), False), strict=True):
                swaps[member] = Component(blocks[at // len(units)], kind, units[at % len(units)])
        return swaps


def _overlap(components: Collection[Component]) -> bool:
    """Whether a whole place is among them with a part of it, or under two names."""
    wholes = Counter(each.hook for each in components if each.unit is None)
    return any(wholes[each.hook] > (each.unit is None) for each in components)


def _pool(component: Component) -> tuple[str, int]:
    return component.kind, component.layer if component.kind == "neurons" else -1


class ComponentEdits:
    """One intervention on components, resolved against a model."""

    sae = None

    def __init__(self, spec: Intervention, model: ModelSource, runtime: Runtime) -> None:
        self.spec, self.anatomy = spec, Anatomy(model, runtime)
        each = spec.each_component if isinstance(spec, SweepSpec) else None
        named = placed(each or spec.components or ())
        blocks = spec.layers
        own = [(part, where) for name, where in named for part in self.anatomy.named(name, blocks)]
        if each and len(own) > limits.DIRECTIONS:
            raise ClaimError(
                f"`each_component` has {len(own):,} here, over the limit of {limits.DIRECTIONS:,}. Give `layers`, or "
                "let `octopus-check attribute` find those that matter"
            )
        if outside := [part.name for part, _ in own if spec.complement and blocks and part.layer not in blocks]:
            raise ClaimError(f"{outside[0]} is not in `layers`, which the complement is taken from")
        self.listed: list[Listed] = [[part] for part in own] if each else [own]  # for each direction
        self.members: tuple[Member, ...] = tuple(part.name for part, _ in own) if each else ()
        edits = [self.edits(1, index) for index in range(len(self.listed))]
        if not all(edits):
            raise ClaimError("steering would not take effect: the complement is empty, as all of its kind is spared")
        self.hooks = sorted({each.edit.hook for own in edits for each in own})

    @property
    def sets(self) -> list[set[Component]]:
        return [{part for part, _ in own} for own in self.listed]

    def at_random(self, count: int, seed: int) -> "ComponentEdits":
        """The same edit on up to `count` random sets."""
        layers = self.spec.layers if self.spec.complement or self.members else None
        return self.swapped(self.anatomy.random_like(self.sets, count, seed, layers))

    def swapped(self, draws: Sequence[tuple[int, Swaps]]) -> "ComponentEdits":
        """With a direction for each draw."""
        random = copy.copy(self)
        random.listed = [[(swaps.get(part, part), at) for part, at in self.listed[index]] for index, swaps in draws]
        names = (name for own in random.listed for name in dict.fromkeys(part.name for part, _ in own))
        are_too_many = not self.members and set(self.spec.component_names).intersection(KINDS)
        random.members = () if are_too_many else tuple(names)
        return random

    def vectors_at(self, hook: HookPoint, index: int) -> list[Direction]:
        return []

    def edits(self, coefficient: float, index: int) -> list[PlacedEdit]:
        if not (coefficient or self.spec.how.acts_at_zero):
            return []
        if self.spec.complement:
            return self._complement(coefficient, self.listed[index])
        groups: dict[tuple[Component, TokenChoice], list[Component]] = {}
        for part, where in self.listed[index]:
            groups.setdefault((part._replace(unit=None), where or self.spec.positions), []).append(part)
        return [
            PlacedEdit(self._edit(block, parts, where, coefficient), self.spec, where)
            for (block, where), parts in groups.items()
        ]

    def _complement(self, coefficient: float, listed: Listed) -> list[PlacedEdit]:
        edits, where = [], self.spec.positions
        for kind in sorted({part.kind for part, _ in listed}):
            for block in (Component(layer, kind) for layer in sorted(self.spec.layers or range(self.anatomy.layers))):
                here = [(part.unit or 0, own) for part, own in listed if part._replace(unit=None) == block]
                whole = self._edit(block, [], where, coefficient)
                spared = tuple((unit, own or "all") for unit, own in here)
                edits += PlacedEdit(whole, self.spec, where, spared, len(self.anatomy.units(kind))).simplified()
        return edits

    def _edit(self, block: Component, parts: Sequence[Component], where: TokenChoice, size: float) -> Edit:
        """Of some of a block's heads or neurons, or with none of its whole place."""
        mode, hook, units = (
            self.spec.how,
            block.hook,
            tuple(sorted(part.unit for part in parts if part.unit is not None)),
        )
        if self.spec.scale == "residual":
            size *= self.anatomy.runtime.backend.residual_norm(self.anatomy.model, hook)
        blank = Edit(hook, mode.key, span_of(where))
        if mode.adds:
            return mode.edit(
                blank, size, Directions([np.isin(np.arange(self.anatomy.width(hook)), units).astype(float)], [1.0])
            )
        part = EditedPart(units, self.anatomy.unit_width(block.kind), complement=not units)
        return mode.edit(replace(blank, part=part), size, Directions([], []))
