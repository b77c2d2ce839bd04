"""Tallies of cells, and the arms that checks compare."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from octopus_check.core.data.samples import Member

Array = NDArray[np.float64]
Truth = NDArray[np.bool_]
Lever = Literal["samples", "prompts", "directions"]
# Where values come from: sampled completions, the rows of a table of other units than prompts, or reading.
Nature = Literal["sampled", "tabulated", "exact"]
HEADROOM = 4  # with less, real counts that are rarely large (of lines, or of questions) gave over 5% false verdicts
SPARSE = 8  # where fewer prompts carry the values, the farthest says little of the next, and the headroom grows
UNBOUNDED = (-math.inf, math.inf)
DIGITS = 10  # tallies are rounded once, so that a lock gives the same verdict as the samples


@dataclass(frozen=True)
class Tally:
    """One metric in one cell. `independent` is `n` less the repeats that are not fresh evidence."""

    n: int
    independent: int
    mean: float
    variance: float = 0.0
    k: int | None = None  # for a rate

    @classmethod
    @lru_cache(maxsize=4096)  # a table has thousands of cells, and two different tallies
    def of_hits(cls, k: int, n: int, independent: int) -> "Tally":
        return cls(n, independent, k / n, 0.0, k)

    @classmethod
    def of(cls, values: Sequence[float], independent: int, is_rate: bool) -> "Tally":
        if is_rate:
            return cls.of_hits(int(sum(values)), len(values), independent)
        ordered = np.sort(values)  # so that rounding does not depend on the order
        variance = ordered.var(ddof=1) if ordered[0] != ordered[-1] else 0.0
        return cls(len(values), independent, float(f"{ordered.mean():.{DIGITS}g}"), float(f"{variance:.{DIGITS}g}"))

    @classmethod
    def pooled(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        n, independent = sum(each.n for each in tallies), sum(each.independent for each in tallies)
        if tallies[0].k is not None:
            return cls.of_hits(sum(each.k or 0 for each in tallies), n, independent)
        mean = sum(each.n * each.mean for each in tallies) / n
        squares = sum((each.n - 1) * each.variance + each.n * (each.mean - mean) ** 2 for each in tallies)
        return cls(n, independent, mean, squares / (n - 1))


def effective_size(tallies: Sequence[Tally]) -> int:
    """The independent samples that their pooled mean is worth: a cell of few weighs as much as one of many."""
    return round(sum(each.n for each in tallies) ** 2 / sum(each.n**2 / each.independent for each in tallies))


@dataclass(frozen=True, eq=False)
class Arm:
    """One metric over a selection, as arrays [..., prompts, directions]."""

    mean: Array
    variance: Array
    n: Array
    independent: Array
    prompts: tuple[str, ...]
    is_rate: bool
    random: bool = False  # whether its directions stand for others like them: random ones, or features
    origin: float = 0.0  # the value of a number that means "none": 0 for a length, and 1 for a ratio
    attainable: Array | None = None  # a value that the number is known to take elsewhere
    carried_elsewhere: Array | float = 0.0  # the `carriers` of another arm of the same metric
    bounds: tuple[float, float] | None = None  # of a number, where they are known. An open end is infinite
    nature: Nature = "sampled"
    features: tuple[Member, ...] = ()  # of each direction, in a population of features or components
    shares_samples: bool = False  # whether all directions have the same samples, as features do when unsteered
    broken: Truth | None = None  # for each feature, if any is
    lost: frozenset[str] = frozenset()  # the prompts that are left out, as they have no value
    lost_directions: frozenset[int] = frozenset()  # the places of the random directions that are left out likewise
    present: Truth | None = None  # for each cell, if the gaps of some were filled
    values: Array | None = None  # [..., prompts, directions, samples], padded with NaN, where a check needs them
    is_coarse: bool = False  # whether exact values come from 16-bit arithmetic, whose errors prompts can share
    is_floored: bool = False  # whether the lower end of `bounds` is only assumed, as no value was seen below it
    # What takes its place in a lower limit and in an upper one, if not itself. None for a limit that it cannot give.
    stand_ins: "tuple[Arm | None, Arm | None] | None" = None

    @classmethod
    def of(
        cls,
        cells: Sequence[Sequence[Tally]],
        prompts: Sequence[str],
        random: bool,
        origin: float = 0.0,
    ) -> "Arm":
        numbers = [each for row in cells for t in row for each in (t.mean, t.variance, t.n, t.independent)]
        table = np.array(numbers, dtype=float).reshape(len(cells), -1, 4)
        mean, variance, n, independent = np.moveaxis(table, -1, 0)
        is_rate = cells[0][0].k is not None
        return cls(mean, variance, n, independent, tuple(prompts), is_rate, random, origin)

    @property
    def directions(self) -> int:
        return int(self.mean.shape[-1])

    @property
    def seen(self) -> Truth:
        return np.ones(self.mean.shape, bool) if self.present is None else self.present

    @cached_property
    def by_prompt(self) -> Array:
        return np.asarray(self.mean.mean(-1))

    @cached_property
    def by_direction(self) -> Array:
        return np.asarray(self.mean.mean(-2))

    @cached_property
    def estimate(self) -> Array:
        """Every prompt and direction weighs the same, however many samples it has."""
        return np.asarray(self.by_prompt.mean(-1))

    @cached_property
    def pooled(self) -> Array:
        return np.asarray(total(self.mean * self.n) / total(self.n))

    @cached_property
    def pooled_size(self) -> Array:
        """The number of independent samples that `pooled` is worth. A cell of repeats weighs more than it tells."""
        copies = self.directions if self.shares_samples else 1
        return np.asarray(total(self.n) ** 2 / total(self.n**2 / self.independent) / copies)

    @property
    def is_exact(self) -> bool:
        return self.nature == "exact"

    @property
    def range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.is_rate else self.bounds or UNBOUNDED

    @property
    def is_bounded(self) -> bool:
        """Whether both ends of its range are known, so that its limits need assume nothing else."""
        return all(map(math.isfinite, self.range))

    @cached_property
    def varies(self) -> NDArray[np.bool_]:
        """Numbers that never vary give no error bar, which is not an error bar of zero."""
        return np.asarray(self.is_bounded | (self.variance.any((-2, -1)) | (np.ptp(self.mean, axis=(-2, -1)) > 0)))

    def bound(self, side: int) -> Array:
        """What no prompt or direction passes. Where that is unknown: the origin, or HEADROOM times the farthest."""
        if math.isfinite(end := self.range[side > 0]):
            return np.asarray(end)
        seen = np.concatenate([self.by_prompt, self.by_direction, self.typical[..., None]], axis=-1)
        farthest = HEADROOM * self.sparseness * np.maximum((side * (seen - self.origin)).max(-1), 0)
        if self.bounds:  # it is known to be open on this side, even if no value has crossed the origin yet
            farthest = np.maximum(farthest, np.abs(seen - self.origin).max(-1))
        if self.attainable is not None:
            farthest = np.maximum(farthest, self.sparseness * side * (self.attainable - self.origin))
        return np.asarray(self.origin + side * farthest)

    def cap(self, side: int) -> Array | None:
        """Its bound, if values can lie beyond it. A limit on that side is then about the values capped there."""
        is_known = math.isfinite(self.range[side > 0]) and not (side < 0 and self.is_floored)
        return None if is_known else self.bound(side)

    def toward(self, side: int) -> "Arm | None":
        return self if self.stand_ins is None else self.stand_ins[side > 0]

    @cached_property
    def carriers(self) -> Array:
        return carriers(self.by_prompt - self.origin)

    @property
    def sparseness(self) -> Array | float:
        """What widens the bounds of values that were not sampled, if only a few prompts have sizeable ones."""
        return 1.0 if self.nature == "sampled" else sparseness(np.maximum(self.carriers, self.carried_elsewhere))

    @cached_property
    def typical(self) -> Array:
        """The mean with each sample weighed by its size. Of a count that is mostly 0, it is the size of the rest."""
        squares = total((self.n - 1) * self.variance + self.n * (self.mean - self.origin) ** 2)
        one_sign = self.has_long_tail(1) | self.has_long_tail(-1)
        size = np.where(one_sign, total(self.n * (self.mean - self.origin)), 1)
        return np.where(one_sign, self.origin + squares / size, self.estimate)

    def has_long_tail(self, side: int) -> NDArray[np.bool_]:
        """Values on one side of the origin can have a long tail away from it, which few of them rarely show."""
        return np.asarray((side * (self.mean - self.origin) >= 0).all((-2, -1)) & (self.estimate != self.origin))

    def is_paired_with(self, other: "Arm") -> bool:
        return self.prompts == other.prompts

    def shares_prompts_with(self, other: "Arm") -> bool:
        return not set(self.prompts).isdisjoint(other.prompts)

    def has_directions_of(self, other: "Arm") -> bool:
        """Whether the two can be paired by direction. Equally many random ones can, even if they differ."""
        return self.random and other.random and (self.directions, self.features) == (other.directions, other.features)

    def _rearranged(self, rearrange: Callable[[Array], Array]) -> "Arm":
        """With the same change to each array's axes of prompts and directions."""
        values = None
        if self.values is not None:
            values = np.moveaxis(rearrange(np.moveaxis(self.values, -1, 0)), 0, -1)
        mean, variance, n, independent = map(rearrange, (self.mean, self.variance, self.n, self.independent))
        present = None if self.present is None else rearrange(self.present.astype(float)).astype(bool)
        return replace(self, mean=mean, variance=variance, n=n, independent=independent, values=values, present=present)

    def without(self, prompts: frozenset[str]) -> "Arm":
        if not prompts or prompts.isdisjoint(self.prompts):
            return self
        kept = [index for index, prompt in enumerate(self.prompts) if prompt not in prompts]
        arm = self._rearranged(lambda cells: cells[..., kept, :])
        return replace(arm, prompts=tuple(self.prompts[index] for index in kept), lost=self.lost | prompts)

    def with_directions(self, kept: Sequence[int]) -> "Arm":
        features = tuple(self.features[index] for index in kept) if self.features else ()
        broken = None if self.broken is None else self.broken[..., kept]
        return replace(self._rearranged(lambda cells: cells[..., kept]), features=features, broken=broken)

    def less_directions(self, places: frozenset[int]) -> "Arm":
        """`places` count the directions that are lost already."""
        if places <= self.lost_directions:
            return self
        own = sorted(set(range(self.directions + len(self.lost_directions))) - self.lost_directions)
        arm = self.with_directions([index for index, place in enumerate(own) if place not in places])
        return replace(arm, lost_directions=self.lost_directions | places)

    def with_features_sorted(self) -> "Arm":
        """So that two arms with the same features pair up, in whatever order they were listed."""
        return self.with_directions(np.argsort(self.features).tolist()) if self.features else self

    def by_feature(self) -> "Arm":
        """As [..., features, prompts, directions]: an arm for each feature. Any other arm is the same for them all."""
        if not self.features:
            return self._rearranged(lambda cells: cells[..., None, :, :])
        each = self._rearranged(lambda cells: np.swapaxes(cells, -1, -2)[..., None])
        return replace(each, random=False, features=(), shares_samples=False, broken=None)

    def evenly_weighed(self) -> "Arm":
        """So that `pooled` weighs all cells alike. None then counts for more samples than the smallest has."""
        n = np.full_like(self.n, self.n.min())
        arm = replace(self, n=n, independent=np.minimum(self.independent, n))
        if not self.stand_ins:
            return arm
        lower, upper = (each and each.evenly_weighed() for each in self.stand_ins)
        return replace(arm, stand_ins=(lower, upper))

    def at_worst(self, side: int) -> "Arm":
        """With each broken feature as far towards `side` as a value can be, or failing that as any feature is."""
        assert self.broken is not None
        worst = self.bound(side) if self.is_bounded else side * (side * self.mean).max(-1, keepdims=True)
        return replace(self, mean=np.where(self.broken[..., None, :], worst, self.mean), broken=None)

    def grown(self, lever: Lever, factor: int) -> "Arm":
        """As if there were `factor` times as much of `lever`, all behaving as what was seen."""
        if self.stand_ins:
            lower, upper = (each and each.grown(lever, factor) for each in self.stand_ins)
            return replace(replace(self, stand_ins=None).grown(lever, factor), stand_ins=(lower, upper))
        if lever == "samples":
            return replace(
                self, mean=self._less_noisy(factor), n=self.n * factor, independent=self.independent * factor
            )
        if len(self.prompts) == 1 if lever == "prompts" else not self.random:
            return self
        if lever == "prompts":
            return replace(self._rearranged(lambda cells: np.tile(cells, (factor, 1))), prompts=self.prompts * factor)
        broken = None if self.broken is None else np.tile(self.broken, factor)
        arm = self._rearranged(lambda cells: np.tile(cells, factor))
        return replace(arm, features=self.features * factor, broken=broken)

    def _less_noisy(self, factor: int) -> Array:
        """The cells' means, with the part of their spread that is sampling noise divided by `factor`."""
        if len(self.prompts) == 1:
            return self.mean
        sample_variance = (
            self.mean * (1 - self.mean) * self.n / np.maximum(self.n - 1, 1) if self.is_rate else self.variance
        )
        noise = (sample_variance / self.independent).mean(-2, keepdims=True)
        centre, spread = self.mean.mean(-2, keepdims=True), self.mean.var(-2, ddof=1, keepdims=True)
        share = np.minimum(noise / np.where(spread > 0, spread, 1), 1)
        return np.asarray(centre + (self.mean - centre) * np.sqrt(1 - share * (1 - 1 / factor)))


def carriers(values: Array) -> Array:
    """How many of the values [..., units] carry their total size: Kish's effective count, and at least 1."""
    squares = (values**2).sum(-1)
    return np.asarray(np.maximum(np.abs(values).sum(-1) ** 2 / np.where(squares > 0, squares, 1), 1))


def sparseness(count: Array) -> Array:
    return np.asarray(np.maximum(SPARSE / count, 1) ** 2)


def total(cells: Array) -> Array:
    return np.asarray(cells.sum((-2, -1)))
