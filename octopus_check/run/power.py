"""What a check could detect at its planned size, before anything is generated."""

import copy

import numpy as np

from octopus_check.checks.protocols import Power
from octopus_check.checks.selections import Selection
from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.rounds import LAST_LOOK, size_at, sweeps_of
from octopus_check.claims.scope import room_to_sample
from octopus_check.claims.signatures import stated_decoding
from octopus_check.evidence.store import Store
from octopus_check.evidence.units import nature_of
from octopus_check.evidence.view import View
from octopus_check.run.advice import GREEDY_FILLINGS, source_of_prompts, too_few_directions, too_few_features
from octopus_check.run.prompt_texts import control_name, plural, unit_name
from octopus_check.stats.arms import Arm
from octopus_check.stats.intervals import never_drawn, student
from octopus_check.stats.statements import format_value

EFFECTS = np.linspace(0, 1, 401)
PROMPT_COUNTS = (5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 100, 160, 240, 320, 500, 1000)
SAMPLE_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)


class _Ideal(View):
    """Many effect sizes at once, each seen exactly and alike on all prompts, and in all features."""

    effects = EFFECTS
    centred = False  # whether a gap lies around 50%, or starts from 0%
    prompts = 0  # if set, as though each selection had at least this many
    cell_size = 0  # likewise, for each cell

    def arm(self, selection: Selection, metric: str) -> Arm:
        picked, prompts = self.pick(selection), tuple(self.unit_names(selection))
        prompts += tuple(f"{prompts[0]} {number}" for number in range(len(prompts), self.prompts))
        role, doses = self._role(selection)
        place = doses.index(picked.coefficients[0]) / max(len(doses) - 1, 1)
        rate = self.claim_check.check.ideal(role, place, self.effects)[metric]
        if self.centred and np.ndim(rate):
            rate = rate + (1 - self.effects) / 2
        directions = 0 if picked.population and self.claim_check.check.share_of_features else picked.directions
        shape = (len(self.effects), len(prompts), directions or 1)
        mean = np.broadcast_to(np.asarray(rate, dtype=float).reshape(-1, 1, 1), shape)
        size = max(_size(self, selection), self.cell_size)
        n = np.full(shape[1:], float(size * (1 if selection.choose else len(picked.coefficients))))
        is_rate, nature = self.registry[metric].is_rate, nature_of(self.claim.sweep_of(selection))
        features = tuple(range(directions)) if picked.population else ()
        return Arm(mean, np.zeros_like(n), n, n, prompts, is_rate, bool(directions), nature=nature, features=features)

    def at_best(self) -> "_Ideal":
        best = copy.copy(self)
        best.effects = EFFECTS[-1:]
        return best

    def why_too_small(self, alpha: float) -> str | None:
        return None if _holding(self, alpha) else _too_small(copy.copy(self), alpha)

    def _role(self, part: Selection) -> tuple[str, tuple[float, ...]]:
        """The key and the coefficients of the check's selection that this is part of."""
        return next(
            (role, self.pick(whole).coefficients)
            for role, whole in self.claim_check.check.selections().items()
            if (whole.sweep, whole.prompts, whole.metric) == (part.sweep, part.prompts, part.metric)
            and set(self.pick(part).coefficients) <= set(self.pick(whole).coefficients)
        )


def _size(view: View, selection: Selection) -> int:
    sweep = view.claim.sweep_of(selection)
    if not sweep.generates:
        return 1
    if size := size_at(sweep, LAST_LOOK):
        return size
    return min(
        tally.n for tally in view.found(selection, view.claim_check.check.metrics_of(selection)[0]).tallies.values()
    )


def _holding(view: _Ideal, alpha: float) -> str | None:
    holding = view.effects[np.broadcast_to(view.claim_check.check.statement(view).shown(alpha), view.effects.shape)]
    if not len(holding):
        return None
    low, high = (format_value(end, True, view.claim_check.check.effect_is_gap) for end in (holding[0], holding[-1]))
    return f"{low} or more" if holding[-1] == 1 else f"{high} or less" if holding[0] == 0 else f"{low} to {high}"


def _too_small(view: _Ideal, alpha: float) -> str:
    cannot, units = "It cannot hold at this size, whatever the samples show.", plural(unit_name(view))
    view.effects = EFFECTS[::10]
    if view.claim_check.check.is_census:
        if all(stated_decoding(sweep).is_greedy for sweep in sweeps_of(view.claim_check)):
            return f"{cannot} {GREEDY_FILLINGS}"
        for view.cell_size in SAMPLE_COUNTS:
            if _holding(view, alpha):
                return f"{cannot} It takes about {view.cell_size} samples a cell at the least."
        return f"{cannot} Add samples, or claim less."
    source, room = source_of_prompts(view), room_to_sample(view.claim_check)
    now = min(len(view.unit_names(each)) for each in view.claim_check.check.selections().values())
    for view.prompts in PROMPT_COUNTS:
        if room and view.prompts > room * now:
            return f"{cannot} {source}"
        if _holding(view, alpha):
            return f"{cannot} It takes about {view.prompts} {units} at the least." + f" {source}" * bool(source)
    return f"{cannot} Add samples, {units} or {control_name(view)}."


def _numeric_margin(view: View, alpha: float) -> Power:
    check = view.claim_check.check
    selection, natures = next(iter(check.selections().values())), set(map(nature_of, sweeps_of(view.claim_check)))
    units, name = len(view.unit_names(selection)), plural(unit_name(view))
    if check.pooled:
        if natures == {"exact"}:
            return Power("any margin beyond rounding, on these very prompts")
        units, name = units * _size(view, selection), "samples"
    if units < 2:
        remedy = "" if check.pooled else " For a claim about that one alone, write `unit: sample`."
        unit = "value" if check.pooled else unit_name(view)
        return Power(f"It cannot hold: one {unit} has no error bar.{remedy}", can_hold=False)
    spread, unseen = float(student(np.ones(()), units, alpha)), float(never_drawn(units, alpha))
    is_paired = len({tuple(view.unit_names(each)) for each in check.selections().values()}) == 1
    scale = "the values' size"
    if check.pairs(view) and is_paired and "sampled" not in natures:
        scale = "the largest difference"
    return Power(f"no margin under {spread:.2g} SD between {name}, or under {unseen:.0%} of {scale}")


def power_of(store: Store, claim_check: ClaimCheck, alpha: float) -> Power:
    check, view = claim_check.check, _Ideal(store, claim_check, LAST_LOOK)
    if few := too_few_directions(view, alpha) or too_few_features(view, alpha):
        return Power(few, can_hold=False)
    if check.share_of_features and any(view.pick(each).drawn for each in check.selections().values()):
        alpha /= 2  # the other half is for the draw of features
    if own := check.power(view, alpha):
        return own
    if check.stops_early and not all(view.registry[metric].is_rate for _, metric in check.reads()):
        return _numeric_margin(view, alpha)
    if check.effect is None:
        return Power("no effect size")
    if (best := _holding(view, alpha)) is None:
        return Power(_too_small(view, alpha), can_hold=False)
    if not check.effect_is_gap:
        return Power(f"a {check.effect} of {best}")
    view.centred = True
    return Power(f"a {check.effect} of {best} from 0%; {_holding(view, alpha) or 'none'} around 50%")
