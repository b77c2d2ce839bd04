"""`recovers`: how much of the difference between two selections a third one shows."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from octopus_check.checks.base import RESTATE, MetricCheck, each_dose
from octopus_check.checks.fairness import Differs
from octopus_check.checks.protocols import Design, Evidence, Power, Scope
from octopus_check.checks.ranges import BOUNDS, require_range
from octopus_check.checks.selections import Pair, Selection
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.values import Amount, amount, is_percentage
from octopus_check.stats.effects import Effect
from octopus_check.stats.recovery import Recovery, RecoveryBeyond
from octopus_check.stats.statements import All, Statement

SAME_PROMPTS = "`of`, `from` and `to` are paired by prompt, so they must have the same prompts"


class Recovers(MetricCheck):
    """The share of the way from one selection to another that a third goes: (`of` - `from`) / (`to` - `from`).

    The three are paired by prompt. It is inconclusive unless `from` and `to` are shown to differ.
    """

    key = "recovers"
    stops_early = True
    effect, effect_is_gap = "share (if `from` is at 0% and `to` at 100%)", False
    stricter = BOUNDS
    of: Selection
    """The selection that is judged. The claim must hold at each of its coefficients."""
    from_: Selection = Field(alias="from")
    """The selection that counts as 0%. It has one coefficient, and no random directions or population."""
    to: Selection
    """The selection that counts as 100%, likewise. Its metric may be lower than that of `from`."""
    above: Amount | None = None
    """The lower bound, such as `50%`. It may be negative or over 100%."""
    below: Amount | None = None
    """The upper bound."""
    differs: Differs = Field(default_factory=Differs)
    """A reason for each difference between the selections other than steering. Their prompts cannot differ."""

    @field_validator("above", "below", mode="before")
    @classmethod
    def _is_a_share(cls, value: Any) -> Any:
        if value is not None and not is_percentage(value) and abs(share := amount(value)) > 1:
            raise ValueError(
                f"for a percentage write {share:g}%, or for {share:g} times the whole way {100 * share:g}%"
            )
        return value

    @model_validator(mode="after")
    def _is_a_paired_range(self) -> Self:
        require_range(self.above, self.below)
        if self.differs.prompts:
            raise Invalid(SAME_PROMPTS, "differs", "prompts")
        return self

    @property
    def has_anchors(self) -> bool:
        """For fairness: `from` and `to` are steered in other places, and by other amounts, than `of`."""
        return True

    def differences_by_design(self, scope: Scope, pair: Pair) -> set[str]:
        return {"norm"}

    def tests_sufficiency(self, scope: Scope) -> bool:
        return self.below is None and not scope.pick(self.to).steered

    def verify(self, scope: Scope) -> None:
        for role, anchor in (("from", self.from_), ("to", self.to)):
            picked = scope.pick(anchor)
            if picked.directions:
                raise Invalid("this must be one condition, so give it a sweep that has no directions to vary", role)
            if len(picked.coefficients) > 1:
                raise Invalid("this must be one condition, so select one coefficient with `at`", role)
        if any(scope.overlap(*pair) for pair in self.pairs(scope)):
            raise Invalid("two of the selections share cells; narrow them with `sweep` or `at`", "of")
        if len({scope.stated(each).prompts for each in self.selections().values()} - {()}) > 1:
            raise Invalid(SAME_PROMPTS, "of")

    def _recoveries(self, evidence: Evidence) -> list[Recovery]:
        start, end = (self.level(evidence, each, self.metric) for each in (self.from_, self.to))
        way = f"from that {evidence.pick(self.from_).label} to that {evidence.pick(self.to).label}"
        levels = (self.level(evidence, dose, self.metric) for dose in each_dose(evidence, self.of))
        return [Recovery(level, start, end, f"{level.label}, as a share of the way {way},") for level in levels]

    def statement(self, evidence: Evidence) -> Statement:
        ends = [(side, end) for side, end in ((1, self.above), (-1, self.below)) if end is not None]
        return All(RecoveryBeyond(each, side, end) for each in self._recoveries(evidence) for side, end in ends)

    def advice(self, evidence: Evidence, alpha: float) -> str | None:
        recovery = self._recoveries(evidence)[0]
        if recovery.start.has_one_unit or not (weakness := recovery.weakness(alpha)):
            return None
        more = ", or add samples" * (not recovery.start.arm.is_exact) if self.pooled else ", or add prompts"
        return (
            f"A share has no limits while {weakness}. Choose a `from` and a `to` that differ more{more}. "
            "To state the effect in the metric's own units, use `exceeds`."
        )

    def remedy(self, scope: Scope, effect: Effect) -> str:
        if effect.above is not None:
            return f"`of` goes at least {effect.shown(effect.low)} of the way. Claim no less than that. {RESTATE}"
        if effect.high is not None and effect.high < 0:
            return f"`of` moves away from `to`. Check that `from` and `to` are not swapped, and any signs. {RESTATE}"
        return (
            f"`of` goes at most {effect.shown(effect.high)} of the way. Intervene on more, or claim no more than that. "
            f"{RESTATE}"
        )

    def power(self, design: Design, alpha: float) -> Power | None:
        """A share outside the range that `ideal` covers could still be shown, unless no denominator can be."""
        if not design.registry[self.metric].is_rate or self.statement(design).shown(alpha).any():
            return None
        has_denominator = self._recoveries(design)[0].sign(alpha).all()
        return Power("no share between 0% and 100% at this size") if has_denominator else None

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        return {self.metric: effect if role == "of" else float(role == "to")}
