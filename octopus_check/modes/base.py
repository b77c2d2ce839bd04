"""What a mode is, and what it may ask of a claim and of the engine. It computes on tensors without importing torch."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.geometry import Direction, cancel, orthonormal, rounded, unit
from octopus_check.core.data.requests import Edit, vectors_of
from octopus_check.core.data.samples import Prompt
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.providers import foreign_code
from octopus_check.core.parsing.registry import Registry

if TYPE_CHECKING:
    from torch import Tensor

ONE_AT_A_TIME = ("random", "random_features", "each_feature", "random_components", "each_component")
DIRECTION_KEYS = ("features", "vector", "components", "all_features", "error_term", *ONE_AT_A_TIME)
EditsByCondition = Sequence[Sequence[Edit]]
# What to add, from what an SAE would encode, the activations, and each row's condition. For a mode that encodes, the
# first two are [tokens, width], and otherwise [rows, positions, width].
BatchedChange = Callable[["Tensor", "Tensor", "Tensor"], "Tensor"]
DirectionsOf = Callable[[Edit], list[Direction]]  # an edit's vectors, or its features' decoder directions


@dataclass(frozen=True)
class Directions:
    """Those that are steered together. All have unit length, but for a vector that keeps its own."""

    vectors: list[Direction]
    weights: list[float]
    features: tuple[int, ...] = ()
    fitted_on: str = ""
    decoder_norms: Callable[[], list[float]] = list  # of its features. They may take the SAE's weights to find
    are_controls: bool = False  # random features, which stand for another sweep's one by one

    def total(self) -> Direction:
        terms = [weight * vector for weight, vector in zip(self.weights, self.vectors, strict=True)]
        if cancel(terms):
            features = ", ".join(map(str, self.features))
            raise ClaimError(f"steering would not take effect: with these weights, features {features} cancel")
        return sum(terms, np.zeros_like(terms[0]))


class InterventionKeys(Protocol):
    """An intervention as it is written."""

    @property
    def features(self) -> Mapping[int, float] | None: ...

    @property
    def has_features(self) -> bool: ...

    @property
    def has_components(self) -> bool: ...

    @property
    def takes_of_sae(self) -> bool: ...

    @property
    def scale(self) -> str: ...

    def given(self, *names: str) -> list[str]: ...


class Encoder(Protocol):
    """An SAE, in the engine."""

    @property
    def feature_count(self) -> int: ...

    def reconstruct(self, inputs: "Tensor") -> "Tensor": ...

    def target(self, outputs: "Tensor") -> "Tensor": ...

    def contribution(self, inputs: "Tensor", weights: "Tensor") -> "Tensor": ...

    def clamping_change(self, residual: "Tensor", held: "Tensor", levels: "Tensor") -> "Tensor": ...


@dataclass(frozen=True)
class EditSite:
    """Where in the engine some edits act."""

    width: int
    tensor: Callable[[NDArray[Any]], "Tensor"]  # an array, on the model's device
    sae: Encoder | None


class Mode(Closed):
    """A way to change activations. Claims name a registered subclass by its `key`; see docs/python.md."""

    key: ClassVar[str]
    adds: ClassVar[bool] = False  # whether its change is a fixed vector, which has a norm and reaches every token
    acts_at_zero: ClassVar[bool] = False  # whether a dose of 0 is an intervention, and not the baseline
    encodes: ClassVar[bool] = False  # whether the SAE encodes each token for it
    replaces: ClassVar[bool] = False  # whether it gives any part of the activations other values
    takes_neurons: ClassVar[bool] = False  # whether it means something for neurons, if for no other components
    has_direction: ClassVar[bool] = True
    takes_scale: ClassVar[bool] = False  # whether `scale` and features' weights may multiply its dose
    may_be_silent: ClassVar[bool] = True  # whether it can act along one feature, and do nothing along another
    idle: ClassVar[str] = "it left the activations as they were"  # what it means if it changed nothing

    def change(self, states: "Tensor", vectors: "Tensor", size: float) -> "Tensor":
        """What to add to the activations [tokens, width], each row from its own. `vectors` is [directions, width]."""
        raise NotImplementedError

    def on_prompt(self, edit: Edit, prompt: Prompt, tokens: Sequence[str]) -> Edit:
        """The edit for one prompt, whose tokens have these texts."""
        return edit

    @property
    def depends_on_prompt(self) -> bool:
        return type(self).on_prompt is not Mode.on_prompt

    def verify(self, keys: InterventionKeys) -> None:
        """Raise `Invalid` for keys that mean nothing in this mode."""
        if not self.takes_scale and (keys.scale != "absolute" or set((keys.features or {}).values()) - {1}):
            raise Invalid(f"with `{self.key}` the coefficient is a share, so it takes no scale or weights", "mode")

    def edit(self, blank: Edit, size: float, along: Directions) -> Edit:
        """The edit of one dose. `blank` has only its place.

        A file's vector loses its length, which no norm would compare between arms.
        """
        rows = [weight * unit(each, "a direction") for weight, each in zip(along.weights, along.vectors, strict=True)]
        return _along(replace(blank, levels=(size,)), np.array(rows), along)

    def matching(self, other: Edit, sign: float, theirs: Directions, along: Directions) -> Edit:
        """For `match`: as strong as the `other` edit, which is along `theirs` at a coefficient of this sign.

        How the mode combines directions is unknown, so the control's must have the same lengths and angles.
        """
        rows = vectors_of([other])
        if len(along.vectors) != len(rows) or (len(rows) > 1 and along.features):
            raise ClaimError(
                f"in `mode: {self.key}`, only `random` can match several directions. Any other sweep with `match` "
                "must steer one direction, as must the sweep that it matches"
            )
        basis = orthonormal(rows)
        coordinates = np.vectorize(rounded)((np.array(rows)[:, None] * basis).sum(-1).round(9))
        own = np.sign(along.weights[0]) * orthonormal(along.vectors)[: len(basis)]
        return _along(other, (coordinates[..., None] * own).sum(1), along)

    def verify_beside(self, edit: Edit, other: Edit, directions_of: DirectionsOf) -> None:
        """For two edits on the same tokens at one hook point, of which neither `adds`. Their changes are summed."""
        raise ClaimError(
            f"`mode: {self.key}` and `mode: {other.mode}` both act {edit.hook}, and the sum of their changes would be "
            "neither. Keep one of the two"
        )

    def together(self, edits: Sequence[Edit]) -> list[Edit]:
        """A cell's edits in this mode, such that the sum of their changes does what each of them says."""
        return list(edits)

    def batched(self, edits: EditsByCondition, target: EditSite) -> BatchedChange:
        """`change`, for all conditions in a batch. Our own modes look theirs up in tables, which is faster."""
        doses = [(row, target.tensor(edit.vectors), edit.levels[0]) for row, own in enumerate(edits) for edit in own]
        self._verify_by_row(*doses[0][1:], target)

        def change(_inputs: "Tensor", states: "Tensor", condition: "Tensor") -> "Tensor":
            total = states.new_zeros(states.shape)
            for row, vectors, size in doses:
                own = self._changed(states.flatten(0, 1), vectors, size).reshape(states.shape)
                total += own.where((condition == row)[:, None, None], 0)
            return total

        return change

    def _changed(self, states: "Tensor", vectors: "Tensor", size: float) -> "Tensor":
        with foreign_code(f"`mode: {self.key}`"):
            return self.change(states.clone(), vectors.clone(), size).expand(states.shape)

    def _verify_by_row(self, vectors: "Tensor", size: float, site: EditSite) -> None:
        """A value that depended on what shares its batch would differ from run to run, and be cached all the same."""
        noise = np.random.default_rng(0).standard_normal((6, site.width)) * np.logspace(-1, 3, 6)[:, None]
        states = site.tensor(noise.astype(np.float32))
        for row, together in zip(states, self._changed(states, vectors, size), strict=True):
            alone = self._changed(row[None], vectors, size)[0]
            if (alone - together).norm() > 0.01 * max(alone.norm(), 0.01 * row.norm()):
                raise ClaimError(
                    f"the `change` of `mode: {self.key}` gives a token another result alone than among others. "
                    "Each row must depend on its own alone, as with `norm(dim=-1, keepdim=True)`, and not be random"
                )


def _along(edit: Edit, rows: Direction, along: Directions) -> Edit:
    fitted_on = along.fitted_on and digest(along.fitted_on, rounded(float(np.linalg.norm(rows))))
    return replace(edit, vectors=rows.astype(np.float32), fitted_on=fitted_on)


def _lacks_change(kind: type[Mode], key: str) -> str | None:
    return "must define `change`" if (kind.change, kind.batched) == (Mode.change, Mode.batched) else None


MODES = Registry("mode", Mode, "key", _lacks_change)


@cache
def mode_named(key: str) -> Mode:
    return MODES[key]()


def are_uniform(edits: Iterable[Edit]) -> bool:
    """Whether their change is the same at every token that they may act on, the first one included."""
    return all(mode_named(edit.mode).adds and edit.tokens is None for edit in edits)


def combined(edits: Sequence[Edit], directions_of: DirectionsOf) -> tuple[Edit, ...]:
    """The edits of one cell. The engine sums their changes, so none may cancel or count twice."""
    following = [edit for edit in edits if not mode_named(edit.mode).adds]
    for edit, other in itertools.permutations(following, 2):
        if edit.meets(other):
            mode_named(edit.mode).verify_beside(edit, other, directions_of)
    keys = sorted({edit.mode for edit in edits}, key=lambda key: (not mode_named(key).adds, key))
    return tuple(each for key in keys for each in mode_named(key).together([e for e in edits if e.mode == key]))
