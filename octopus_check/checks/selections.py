"""The cells that a check selects: as they are written, resolved, and with the conditions that fairness compares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from octopus_check.core.parsing.closed import Closed
from octopus_check.core.parsing.values import Number, Several


class SelectionKeys(Closed):
    sweep: str | None = None
    """The sweep's name. It is optional if the claim has only one sweep."""
    at: Several[Number] | None = None
    """The coefficients to use. By default, all of the sweep's."""
    prompts: Several[str] | None = None
    """The prompt sets to use. By default, all of the sweep's."""


class Choose(Closed):
    """Choose one of a selection's coefficients on other prompts than those it is judged on. A bare value is `prompts`.

    Each feature of `each_feature`, and each random direction, gets its own. A broken coefficient is never chosen.
    """

    shorthand = "prompts"
    prompts: Several[str]
    """The prompt sets to choose on. The sweep must run them, and the check must not be judged on them."""
    metric: str | None = None
    """The metric to choose by. By default, the one that is judged."""
    best: Literal["highest", "lowest"] | None = None
    """Which value is best. By default `highest`, but `lowest` for a `rate` or `mean` with only `below`."""


class Selection(SelectionKeys):
    """Some coefficients and prompts of one sweep. A sweep's name alone selects all of it."""

    shorthand = "sweep"
    metric: str | None = None
    """In a comparison: this side's metric, in place of the check's. The two sides may then be the same cells."""
    choose: Choose | None = None
    """In a comparison: judge only the coefficient that does best on these other prompts."""

    def only(self, coefficient: float) -> "Selection":
        return self.model_copy(update={"at": (coefficient,), "choose": None})

    @property
    def candidates(self) -> "Selection":
        """The cells on which its coefficient is chosen."""
        assert self.choose is not None
        return self.model_copy(update={"prompts": self.choose.prompts, "choose": None})


Pair = tuple[Selection, Selection]


@dataclass(frozen=True)
class ResolvedSelection:
    """A selection with its sweep and coefficients resolved."""

    sweep: str
    coefficients: tuple[float, ...]  # in rising order
    label: str
    directions: int  # how many random directions, or features one at a time, the sweep has; otherwise 0
    steered: bool
    generates: bool = True  # whether there are completions: a sweep that reads has none, nor has every recording
    population: bool = False  # True if the directions are features that the claim is about, and not a control
    drawn: bool = False  # True if those features are a random sample of the SAE's
    exact: bool = False  # True if the sweep only reads, so that each cell has one exact value
    shows_damage: bool = True  # False for a recording of a sweep that reads, if it lacks the guard's column
    spares_few: bool = False  # True if it replaces all the parts of a kind, or all but some
    can_wreck: bool = True  # False for a patch that the guard of a sweep that reads has nothing to compare with
    member: str = "random direction"  # what each of its `directions` is

    @property
    def is_control(self) -> bool:
        return bool(self.directions) and not self.population


@dataclass(frozen=True)
class Applied:
    edits: bool = True  # False if it leaves the activations alone, as a baseline or a system prompt does
    directions: frozenset[object] = frozenset()  # each feature or vector that it steers along; empty if unknown
    is_control: bool = False  # whether those are drawn at random
    sae: str | None = None  # the name of the SAE that gives its layer
    steering: str = ""  # equal for arms whose edits are the same, dose and all
    system: str | None = None
    hooks: tuple[str, ...] = ()  # the names of the hook points that it steers; empty if unknown


@dataclass(frozen=True)
class Conditions:
    """What must agree between two arms for a comparison to be fair."""

    prompts: tuple[str, ...]  # empty if unknown
    settings: Mapping[str, Mapping[str, object]]  # the known ones, grouped by their key in `differs`
    norms: tuple[float, ...] | None  # of the perturbation at each coefficient, if it is a fixed vector
    norm_is_guess: bool
    site: str
    layers: tuple[int, ...]  # empty if unknown
    norm_unit: object = 1.0  # what `norms` are multiples of, or None if that is unknown
    applied: Applied = field(default_factory=Applied)
