"""What a check is, and how it describes itself to the run, `plan`, `diff` and the reports."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from octopus_check.checks.protocols import Design, Evidence, Plot, Power, Scope
from octopus_check.checks.selections import Pair, Selection, SelectionKeys
from octopus_check.core.data.remark import Remark
from octopus_check.core.data.table import Table
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.registry import Registry
from octopus_check.core.parsing.settings import BOOLEANS
from octopus_check.core.parsing.values import NUMERIC, Several, Share, Text, amount, is_percentage
from octopus_check.core.parsing.variations import Expectation, Vary
from octopus_check.metrics.base import Metric
from octopus_check.stats.effects import Effect
from octopus_check.stats.estimates import Level
from octopus_check.stats.statements import Statement

Verdict = Literal["holds", "refuted", "inconclusive", "error"]
Tag = Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_]*$")]
# The change to a key that makes a check harder to pass: to its value, to whether it is given, or to its list.
Stricter = Literal["higher", "lower", "higher or added", "lower or added", "added", "longer", "unpooled", "neither"]
RESTATE = "Test any restated claim on new data."
CHOSEN_ON_JUDGED = "a coefficient must be chosen on other prompts than those on which the check is judged"
CHOSEN_UNSTEERED = (
    "coefficient 0 steers nothing, so if it were chosen, the unsteered model would pass for the method. "
    "List the other coefficients with `at`"
)


class Check(Closed):
    """One pytest item. Claims name a registered subclass by its `key`; see docs/python.md."""

    key: ClassVar[str]
    # Whether `samples: {max: N}` may decide it on fewer samples. Only confidence limits allow for that; facts do not.
    stops_early: ClassVar[bool] = False
    guarded: ClassVar[bool] = True  # whether it must also be shown on the unbroken samples alone
    tests_coherence: ClassVar[bool] = False  # whether the share of broken text is a part of its own statement
    thresholds: ClassVar[tuple[str, ...]] = ()  # its keys that are in the units of its metric
    effect: ClassVar[str | None] = None  # the word that `plan` uses for the effect size, if `ideal` is defined
    effect_is_gap: ClassVar[bool] = True  # True if that size is a difference of rates, False if it is a rate
    selection_keys: ClassVar[tuple[str, ...]] = ()  # which of `metric` and `choose` its selections may have
    needs_values: ClassVar[bool] = False  # whether its arms of sampled numbers hold each sample's value
    stricter: ClassVar[Mapping[str, Stricter]] = {}  # for `diff --base`. It is not inherited, as a key's meaning is not
    rests_on: ClassVar[tuple[str, ...]] = ()  # the claim's settings that it is about, such as `sae`, with no sweep
    encodes: ClassVar[bool] = False  # whether the SAE encodes its selections' completions, or else its `prompt_sets`
    compares_figures: ClassVar[bool] = False  # whether it is about printed figures, and not about the model
    judges_each_prompt: ClassVar[bool] = False  # whether one prompt can refute it
    has_own_population: ClassVar[bool] = False  # whether its own `statement` is the one for `share_of_features`
    null_draws: ClassVar[str | None] = None  # what `least_alpha` depends on, if not on the members of a control
    robust_to: ClassVar[Literal["higher", "lower", "between"] | None] = None  # the doses that `challenge` may try

    name: Annotated[Text, Field(max_length=200)] | None = None
    """The check's name in the pytest id. By default, the kind of check and its metric."""
    confidence: Annotated[float, Field(ge=0.8, lt=1), BeforeValidator(amount), NUMERIC] = 0.95
    """The confidence level. The chance of a false `holds` is at most 1 minus this, as is that of a false `refuted`."""
    unit: Literal["prompt", "sample"] = "prompt"
    """The unit of analysis. `prompt` counts each prompt and each random direction once.
    `sample` treats all samples as independent, as the paper does, so the verdict is about these prompts only.
    Unset, a check that reads [every filling of a template](claims.md#templates) is judged so too."""
    share_of_features: Share | None = None
    """On a sweep with `each_feature` or `each_component`: the check must be true of more than this share of them,
    one by one. Without it, the check is about their average."""
    coherence: str = "degenerate"
    """The yes/no metric that flags broken text. The verdict must be the same without the samples that it flags.
    On a sweep that reads, the default is [the divergence on a fixed passage](rules.md#damage)."""
    allow_incoherent: Text | None = None
    """Why the claim is about broken text. The check is then judged whatever `coherence` flags."""
    expect: Literal["holds", "refuted", "inconclusive"] = "holds"
    """The expected verdict; any other fails the test. `refuted` and `inconclusive` need a `reason`, and pytest
    shows them as xfail."""
    reason: Text | None = None
    """Why that verdict is expected."""
    vary: Vary = ()
    """As the claim's `vary`, for this check alone. For a key that both have, this one counts."""
    expect_for: dict[str, Expectation] = Field(default_factory=dict)
    """The expected verdict of some variants, as in `{temperature=1.2: {expect: refuted, reason: TEXT}}`."""
    tags: Several[Tag] = ()
    """pytest markers, for `-m`."""
    live_only: bool = False
    """Run the check only with `--claims-evidence=live`. Other runs report it as not checked."""

    _percentages: tuple[str, ...] = PrivateAttr(())
    _is_census: bool = PrivateAttr(False)

    @model_validator(mode="wrap")
    @classmethod
    def _noting_percentages(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        check = validate(value)
        if isinstance(value, dict):
            check._percentages = tuple(key for key in cls.thresholds if is_percentage(value.get(key, 0)))
        return check

    @property
    def percentages(self) -> tuple[str, ...]:
        """Those of its `thresholds` that were written as one."""
        return self._percentages

    @model_validator(mode="after")
    def _expectation_has_a_reason(self) -> Self:
        if self.expect != "holds" and not self.reason:
            raise Invalid(f"`expect: {self.expect}` needs a `reason`", "expect")
        return self

    @model_validator(mode="after")
    def _allow_incoherent_is_a_reason(self) -> Self:
        if self.allow_incoherent and self.allow_incoherent.strip().lower() in BOOLEANS:
            raise Invalid("give the reason why the claim is about broken text, or leave this out", "allow_incoherent")
        return self

    @model_validator(mode="after")
    def _selections_have_usable_keys(self) -> Self:
        for role, selection in self.selections().items():
            place = [role] if role else []
            for key in ("metric", "choose"):
                if getattr(selection, key) and key not in self.selection_keys:
                    raise Invalid(f"a selection of `{self.key}` cannot have its own `{key}`", *place, key)
            if selection.choose and not selection.prompts:
                raise Invalid("name the other prompt sets, on which it is judged, with `prompts`", *place, "choose")
        if self.share_of_features and not (self.judges_features or self.has_own_population):
            raise Invalid(f"`{self.key}` cannot be judged feature by feature", "share_of_features")
        return self

    @property
    def judges_features(self) -> bool:
        """Whether its statement rests on arms alone, so that it can be made of each feature at once."""
        return self.stops_early

    @property
    def rests_on_limits(self) -> bool:
        """Whether confidence limits decide it, and no fact."""
        return self.judges_features

    @property
    def pooled(self) -> bool:
        """Whether its verdict is about the very prompts that it reads."""
        return self.unit == "sample" or self.is_census

    @property
    def is_census(self) -> bool:
        """Whether it reads every filling of its templates and is about those alone, each with the same weight."""
        return self._is_census

    def as_census(self, is_census: bool) -> Self:
        check = self.model_copy()
        check._is_census = is_census
        return check

    @property
    def default_name(self) -> str:
        return "-".join([self.key, *list(self.metrics().values())[:1]])

    def selections(self) -> dict[str, Selection]:
        """The cells that it reads, by the key that names them. By default, its fields of type `Selection`."""
        fields = type(self).model_fields
        return {fields[name].alias or name: value for name, value in self if isinstance(value, Selection)}

    @property
    def prompt_sets(self) -> tuple[str, ...]:
        """Those whose texts it reads with no sweep."""
        return ()

    def metrics(self) -> dict[str, str]:
        """The metrics that it reads, by the key that names them."""
        return {}

    def metrics_of(self, selection: Selection) -> list[str]:
        """Those that it judges in one selection. By default, all."""
        return list(dict.fromkeys(self.metrics().values()))

    def reads(self) -> list[tuple[Selection, str]]:
        return [(each, metric) for each in self.selections().values() for metric in self.metrics_of(each)]

    def leading_reads(self) -> list[tuple[Selection, str]]:
        """Each selection with the first of its metrics."""
        return [(each, metric) for each in self.selections().values() for metric in self.metrics_of(each)[:1]]

    def pairs(self, scope: Scope) -> list[Pair]:
        """The selections that it sets against each other, which may differ in only one intervention."""
        return list(itertools.combinations(self.selections().values(), 2))

    def differences_by_design(self, scope: Scope, pair: Pair) -> set[str]:
        """The keys of `differs` for which this pair needs no reason."""
        return set()

    def tests_sufficiency(self, scope: Scope) -> bool:
        """Whether it asks how much is left when all but some parts are replaced, which is meant to do damage."""
        return False

    def choice_metric(self, selection: Selection) -> str:
        assert selection.choose is not None
        return selection.choose.metric or self.metrics_of(selection)[0]

    def own_metrics(self) -> dict[str, Metric]:
        """Metrics that it defines for itself."""
        return {}

    def verify(self, scope: Scope) -> None:
        """Raise `Invalid` if the check does not fit its claim. It is called on loading, before any evidence."""

    def least_alpha(self, scope: Scope) -> float:
        """The smallest error rate at which it could hold."""
        return 0.0

    def statement(self, evidence: Evidence) -> Statement:
        """What must be shown for the check to hold. Showing its opposite refutes the check."""
        raise NotImplementedError

    def remarks(self, evidence: Evidence) -> list[Remark]:
        """What weakens its verdict, beyond what any check's may."""
        return []

    def notes(self, evidence: Evidence) -> list[str]:
        """What else is worth knowing of it."""
        return []

    def tables(self, evidence: Evidence, alpha: float) -> list[Table]:
        """Shown with its verdict, on a pass too."""
        return []

    def remedy(self, scope: Scope, effect: Effect) -> str | None:
        """What to do once it is refuted. `effect` is of the opposite statement: its `above` means too high."""
        return None

    def advice(self, evidence: Evidence, alpha: float) -> str | None:
        """What to do if it is inconclusive. By default, its tallies are projected onto a larger design."""
        return None

    def draw(self, plot: Plot, evidence: Evidence) -> None:
        """Chart what its verdict rests on."""
        plot.levels()
        plot.directions()

    def facts_agree(self, locked: Any, measured: Any) -> bool | None:
        """For an audit of the lock. By default, their numbers must be close."""
        return True if self.needs_values else None  # single samples move with rounding

    def power(self, design: Design, alpha: float) -> Power | None:
        """For `plan`. By default, the least size of `effect` at which it holds."""
        return None

    def ideal(self, role: str, place: float, effect: Any) -> dict[str, Any]:
        """For the power estimates of `plan`: each metric's rate if the claim is true with size `effect` (0 to 1).

        `role` is the key of a selection, and `place` runs from 0 at its lowest coefficient to 1 at its highest.
        """
        raise NotImplementedError

    def is_steered(self, scope: Scope) -> bool:
        return any(scope.pick(each).steered for each in self.selections().values())

    def level(self, evidence: Evidence, selection: Selection, metric: str) -> Level:
        """The metric's rate or mean in a selection, with confidence limits at the check's `unit`."""
        return Level(evidence.arm(selection, metric), self.pooled, f"{metric} {evidence.pick(selection).label}")


def _fault(kind: type[Check], key: str) -> str | None:
    if taken := [name for name in kind.model_fields if name in vars(Check) and name not in Check.model_fields]:
        return f"has a field `{taken[0]}`, which is a name of `Check`; rename it, and keep the key with `alias`"
    if unknown := set(kind.stricter.values()) - set(get_args(Stricter)):
        return f"has {min(unknown)!r} in `stricter`. Valid choices: {', '.join(get_args(Stricter))}"
    return "must define `statement`" if kind.statement is Check.statement else None


CHECKS = Registry("check", Check, "key", _fault)


class MetricCheck(Check):
    """A check of one metric."""

    metric: str
    """The metric, built in or defined under `metrics`."""

    def metrics(self) -> dict[str, str]:
        return {"metric": self.metric}


class OneSelection(SelectionKeys, MetricCheck):
    """A check of one metric in the cells that its own `sweep`, `at` and `prompts` select."""

    @property
    def selection(self) -> Selection:
        return Selection.model_construct(sweep=self.sweep, at=self.at, prompts=self.prompts)

    def selections(self) -> dict[str, Selection]:
        return {"": self.selection} | super().selections()  # the check's own keys select, so no key names it


def each_dose(scope: Scope, selection: Selection) -> list[Selection]:
    """The selection at each of its coefficients, in rising order. One that is chosen counts as one."""
    coefficients = scope.pick(selection).coefficients
    return (
        [selection.only(at) for at in coefficients] if len(coefficients) > 1 and not selection.choose else [selection]
    )


def verify_choices(check: Check, scope: Scope) -> None:
    for role, selection in check.selections().items():
        if selection.choose:
            place = [role, "choose"] if role else ["choose"]
            if len(scope.pick(selection).coefficients) < 2:
                raise Invalid("there is only one coefficient to choose from", *place)
            if scope.overlap(selection.candidates, selection):
                raise Invalid(CHOSEN_ON_JUDGED, *place)
            if not all(scope.stated(dose).applied.edits for dose in each_dose(scope, selection.candidates)):
                raise Invalid(CHOSEN_UNSTEERED, *place)


def are_of_the_answer(check: Check, scope: Scope) -> bool:
    """Whether more of each of its metrics means more of the right answer, which no damage brings about."""
    return all(scope.registry[metric].favours_the_answer for metric in check.metrics().values())


def require_rate(scope: Scope, metric: str, key: str) -> None:
    if not scope.registry[metric].is_rate:
        raise Invalid(f"this needs a yes/no metric, and {metric!r} is a number", key)


def require_share(value: float | None, key: str) -> None:
    if value is not None and not 0 <= value <= 1:
        raise Invalid(f"a rate lies between 0 and 1; for a percentage write {value:g}%", key)
