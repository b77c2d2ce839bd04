"""What a metric is, and the registry of those that a claim can name."""

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from octopus_check.backend.queries import Query
from octopus_check.backend.services import MetricServices, SweepTraits
from octopus_check.core import limits
from octopus_check.core.data.encoded_text import Span as Span
from octopus_check.core.data.samples import Prompt, Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.providers import credit, foreign_code, key_of, provenance, providers_of
from octopus_check.core.parsing.registry import Registry
from octopus_check.core.parsing.settings import ModelSpec
from octopus_check.core.parsing.values import Number


class Dependencies(BaseModel):
    """The files, packages and weights that a metric used, each with its version."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    versions: dict[str, str] = {}
    complete: bool = True  # False if it may have used something that is not listed


class Metric(Closed):
    """A value for each sample. Claims name a registered subclass by `key` or `built_in`; see docs/python.md."""

    key: ClassVar[str | None] = None  # the field that marks a definition of this kind under `metrics`
    built_in: ClassVar[str | None] = None  # the name under which claims use it with no definition
    revision: ClassVar[int] = 1  # raise it whenever the code would measure some text differently, so locks go stale
    batched: ClassVar[bool] = False  # True if it caches its values, and is cheaper on all of a run's samples at once
    sees_the_intervention: ClassVar[bool] = False  # True if steering can change it where no text is generated
    members_are_rates: ClassVar[bool | None] = False  # None if they may be of either kind
    measures_damage: ClassVar[bool] = False  # True if the farther it lies from its origin, the more harm was done
    favours_the_answer: ClassVar[bool] = False  # whether a higher value means more of the prompt's right answer
    origin: ClassVar[float] = 0.0  # the value that means "no effect"; a number's confidence limits scale from it

    reads: Literal["answer", "thinking"] = "answer"
    """The part of a reasoning model's reply to measure: `answer` or `thinking`."""
    cap: Number | tuple[Number, Number] | None = None
    """For a number: a higher value counts as this one, and verdicts are about the capped values. `[LOW, HIGH]` caps
    both sides. Without it, each verdict takes its caps from the values that were seen."""

    @model_validator(mode="after")
    def _caps_a_number(self) -> Self:
        if self.cap is not None and self.is_rate:
            raise Invalid("only a number can be capped, and this metric says yes or no", "cap")
        if self.cap is not None and self.caps[1] <= (self.caps[0] if isinstance(self.cap, tuple) else 0):
            raise Invalid("give a value above 0, or `[LOW, HIGH]` with the lowest first", "cap")
        return self

    @property
    def caps(self) -> tuple[float, float]:
        return self.cap if isinstance(self.cap, tuple) else (-math.inf, math.inf if self.cap is None else self.cap)

    @property
    def is_rate(self) -> bool:
        """Whether each value is yes or no."""
        return True

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest value it can take, with `math.inf` for an open end. None where that is unknown."""
        return None

    def bounds_from(self, members: Sequence[tuple[float, float] | None]) -> tuple[float, float] | None:
        """Its bounds, where they follow from its members'."""
        return None

    def recorded_column(self, generates: bool) -> str:
        """The column that it reads in the recording of a sweep that generates, or of one that reads."""
        return "completion"

    def unmet(self, sweep: SweepTraits) -> str | None:
        """Why the sweep cannot give it, as the end of a sentence that starts with "it"."""
        return None

    def unmet_by_prompt(self, prompt: Prompt, sweep: SweepTraits) -> str | None:
        """The same for one of the sweep's prompts."""
        return None

    def queries(self, samples: Sequence[Sample], services: MetricServices) -> list[list[Query]]:
        """What it will ask of the model's passes for each sample, so that a run can batch that and plan it."""
        return [[] for _ in samples]

    def members(self) -> Sequence["Metric | str"]:
        """The metrics whose values it reads, as names or definitions."""
        return ()

    @property
    def is_leaf(self) -> bool:
        """Whether it reads the samples, and not only its members' values. A provider's metric may do both."""
        return not self.members() or bool(providers_of(type(self)))

    def identity(self) -> object:
        """The settings that determine its values, for its fingerprint. Members are counted separately."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def models(self) -> Sequence[ModelSpec]:
        """The models that it runs, such as a judge. The lock records the versions of their weights."""
        return ()

    def is_opaque(self) -> bool:
        """Whether its values depend on something with no version, such as a server."""
        return False

    def is_self_contained(self) -> bool:
        """Whether its definition alone decides its values."""
        return not self.is_opaque() and all(model.is_pinned for model in self.models())

    def place(self) -> Hashable:
        """Tells apart equal definitions that name different files."""
        return tuple(model.location for model in self.models())

    def dependencies(self, services: MetricServices) -> Dependencies:
        """What it has used so far in this run."""
        versions = {model.id.name: services.model_version(model) for model in self.models() if not model.is_pinned}
        return Dependencies(versions=versions, complete=not self.is_opaque())

    def version_of(self, dependency: str, services: MetricServices) -> str | None:
        """A dependency's present version, or None if finding it would need a download or consent."""
        return next(
            (services.local_model_version(model) for model in self.models() if model.id.name == dependency), None
        )

    def note(self) -> str | None:
        """A remark that reports print with each verdict that uses it."""
        return None

    def measure(self, samples: Sequence[Sample], meter: "Meter") -> Sequence[float]:
        """One value for each sample, in order."""
        raise NotImplementedError

    def spans(self, samples: Sequence[Sample], meter: "Meter") -> Sequence[list[Span]]:
        """The (start, end) offsets that reports highlight in each text."""
        return [[] for _ in samples]


def _lacks_key_field(kind: type[Metric], key: str) -> str | None:
    if key in ("builtin", *Metric.valid_keys()):
        return "takes a key that is reserved"
    return None if key in kind.valid_keys() else f"needs a field named `{key}`"


def _lacks_builtin_field(kind: type[Metric], name: str) -> str | None:
    field = kind.model_fields.get("builtin")
    if field and get_args(field.annotation) == (name,):
        return None
    return f'needs the field `builtin: Literal["{name}"]`'


KINDS = Registry("metric", Metric, "key", _lacks_key_field)  # those that a study defines, with parameters
BUILT_IN = Registry("built-in metric", Metric, "built_in", _lacks_builtin_field)


def checked_value(value: object, is_rate: bool, subject: str, hint: str) -> float:
    """A value from other people's code. `hint` says how they declare a numeric metric."""
    if not isinstance(value, numbers.Real | np.bool_) or not math.isfinite(value):
        raise ClaimError(f"{subject} returned {value!r}, not True, False or a finite number")
    if is_rate and float(value) not in (0, 1):
        raise ClaimError(f"{subject} returned {value!r}, not True or False; did you mean `{hint}`?")
    return float(value)


class MetricRegistry:
    """Metrics by name. A study's own definitions take precedence over the built-in ones."""

    def __init__(self, defined: Mapping[str, Metric]) -> None:
        self.defined = defined
        self._built_in: dict[str, Metric] = {}
        self._derived: dict[str, Metric] = {}
        self._fingerprints: dict[int, tuple[Metric, str]] = {}  # by id; holding the metric keeps its id unique
        self._bounds: dict[str, tuple[float, float] | None] = {}

    def __getitem__(self, metric: Metric | str) -> Metric:
        if isinstance(metric, Metric):
            return metric
        if metric in self.defined:
            return self.defined[metric]
        if metric in self._derived:
            return self._derived[metric]
        if metric not in BUILT_IN:
            raise Invalid(unknown("metric", metric, {*self.defined, *BUILT_IN}))
        if metric not in self._built_in:
            self._built_in[metric] = BUILT_IN[metric].model_validate({"builtin": metric})
        return self._built_in[metric]

    def derived(self, name: str, metric: Metric) -> str:
        """Adds a metric that no study wrote, such as a guard's, under a name that the study has not taken."""
        while name in self.defined:
            name += "'"
        self._derived.setdefault(name, metric)
        return name

    def fingerprint(self, name: Metric | str, within: tuple[int, ...] = ()) -> str:
        """Identifies a definition in the lock. It raises if members are unknown, circular or of the wrong type."""
        metric = self[name]
        if id(metric) in within or len(within) > limits.METRIC_DEPTH:
            raise Invalid(f"metric {name!r} is defined in terms of itself, or over {limits.METRIC_DEPTH} levels deep")
        if id(metric) not in self._fingerprints:
            if any(metric.members_are_rates not in (None, self[member].is_rate) for member in metric.members()):
                raise Invalid(
                    f"`{metric.key}` takes {'yes/no' if metric.members_are_rates else 'numeric'} metrics only"
                )
            members = [self.fingerprint(member, (*within, id(metric))) for member in metric.members()]
            kind = metric.key or metric.built_in
            part = [each for each in (metric.reads, metric.cap) if each not in ("answer", None)]
            fingerprint = digest(kind, metric.revision, metric.identity(), members, *part, *provenance(type(metric)))
            self._fingerprints[id(metric)] = metric, fingerprint
        return self._fingerprints[id(metric)][1]

    def bounds(self, name: Metric | str) -> tuple[float, float] | None:
        """A metric's own, or those that its members give it, within its `cap`."""
        metric = self[name]
        if (key := self.fingerprint(metric)) not in self._bounds:  # members may be shared, at every level
            own = metric.bounds or metric.bounds_from([self.bounds(each) for each in metric.members()])
            if metric.cap is not None:
                low, high = np.clip(own or (-math.inf, math.inf), *metric.caps).tolist()
                own = low, high
            self._bounds[key] = own
        return self._bounds[key]

    def key(self, name: Metric | str) -> Hashable:
        """Equal for metrics that give the same values in this run."""
        return self.fingerprint(name), frozenset(leaf.place() for leaf in self.leaves(name))

    def reads_thinking(self, name: Metric | str) -> bool:
        return any(metric.reads == "thinking" for metric in self.parts(name))

    def leaves(self, name: Metric | str, of_answer: bool = False) -> list[Metric]:
        """The metrics within `name` that read samples. `of_answer` leaves out those that read the thinking."""
        return [metric for metric in self.parts(name, of_answer) if metric.is_leaf]

    def parts(self, name: Metric | str, of_answer: bool = False) -> list[Metric]:
        found, waiting = {}, [self[name]]
        while waiting:
            metric = waiting.pop()
            if id(metric) not in found and not (of_answer and metric.reads == "thinking"):
                found[id(metric)] = metric
                waiting += [self[member] for member in metric.members()]
        return list(found.values())


@dataclass
class Meter:
    """Measures one list of samples. Each metric is computed once, however many others use it."""

    registry: MetricRegistry
    services: MetricServices
    samples: Sequence[Sample]

    def __post_init__(self) -> None:
        self._values: dict[Hashable, Sequence[float]] = {}
        self._allowed: Sequence[Metric | str] | None = None  # for a provider's metric, its members

    def values(self, name: Metric | str) -> Sequence[float]:
        """A metric's value for each sample."""
        if self._allowed is not None and name not in self._allowed:
            # Only members count in a fingerprint, so a change to any other metric would leave the lock looking fresh.
            raise ClaimError(f"{name!r} is not one of its `members`")
        metric, key = self.registry[name], self.registry.key(name)
        if key not in self._values:
            meter = self._of_thinking if metric.reads == "thinking" else self
            values = meter._measure(metric)
            self._values[key] = values if metric.cap is None else np.clip(values, *metric.caps).tolist()
        return self._values[key]

    def prompt(self, sample: Sample) -> Prompt:
        """The sample's prompt, with its answer, foils and fields."""
        return self.services.prompt(sample)

    def _measure(self, metric: Metric) -> Sequence[float]:
        meter = copy(self)  # shares the values measured so far
        if not providers_of(type(metric)):
            meter._allowed = None
            return metric.measure(self.samples, meter)
        meter._allowed = metric.members()
        subject = f"the metric `{key_of(type(metric))}` of {credit(type(metric))}"
        with foreign_code(subject):
            values = list(metric.measure(tuple(self.samples), meter))
        if len(values) != len(self.samples):
            raise ClaimError(f"{subject} returned {len(values)} values for {len(self.samples)} samples")
        return [checked_value(value, metric.is_rate, subject, "is_rate") for value in values]

    @cached_property
    def _of_thinking(self) -> "Meter":
        return Meter(self.registry, self.services, [sample.of_thinking() for sample in self.samples])

    def spans(self, name: str) -> list[list[Span]]:
        found = [leaf.spans(self.samples, self) for leaf in self.registry.leaves(name, of_answer=True)]
        return [sorted(span for spans in found for span in spans[index]) for index in range(len(self.samples))]
