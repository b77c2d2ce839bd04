"""What a metric is, and the registry of those that a claim can name."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from octopus_check.backend.services import MetricServices
from octopus_check.common import limits
from octopus_check.common.digests import digest
from octopus_check.common.errors import unknown
from octopus_check.datatypes.samples import Sample
from octopus_check.parsing.closed import Closed, Invalid
from octopus_check.parsing.settings import ModelSpec

Span = tuple[int, int]
KINDS: dict[str, type["Metric"]] = {}  # by the key that marks a definition of that kind
BUILT_IN: dict[str, type["Metric"]] = {}


class Dependencies(BaseModel):
    """What a metric's values rested on besides its definition: files, packages and weights, each with its version."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    versions: dict[str, str] = {}
    complete: bool = True  # False where it may have rested on more


class Metric(Closed):
    """A value for each sample. A subclass that sets `key` or `built_in` joins the language, schema and reference."""

    key: ClassVar[str | None] = None
    built_in: ClassVar[str | None] = None
    revision: ClassVar[int] = 1  # raised whenever the code would measure some text differently; locks go stale
    batched: ClassVar[bool] = False  # whether it is cached, and cheaper for all of a run's samples at once
    members_are_rates: ClassVar[bool] = False
    origin: ClassVar[float] = 0.0  # the value of a number that means "none", from which its limits are scaled

    reads: Literal["answer", "thinking"] = "answer"
    """The part of a reasoning model's reply that it measures."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: object) -> None:
        if key := vars(cls).get("key"):
            KINDS[key] = cls
        if name := vars(cls).get("built_in"):
            BUILT_IN[name] = cls

    @property
    def is_rate(self) -> bool:
        """Whether each value is yes or no."""
        return True

    def members(self) -> Sequence["Metric | str"]:
        return ()

    def identity(self) -> object:
        """All that decides its values, other than its members."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def models(self) -> Sequence[ModelSpec]:
        """The models of its own that it runs. Their weights count in the lock."""
        return ()

    def is_opaque(self) -> bool:
        """Whether its values rest on something that cannot be identified, such as a server."""
        return False

    def is_self_contained(self) -> bool:
        """Whether its definition alone decides its values."""
        return not self.is_opaque() and all(model.is_pinned for model in self.models())

    def place(self) -> Hashable:
        """Tells apart equal definitions that name different files."""
        return tuple(model.location for model in self.models())

    def dependencies(self, services: MetricServices) -> Dependencies:
        """Of the values that it has given in this run."""
        versions = {model.id.name: services.model_version(model) for model in self.models() if not model.is_pinned}
        return Dependencies(versions=versions, complete=not self.is_opaque())

    def version_of(self, dependency: str, services: MetricServices) -> str | None:
        """Its present version, or None if that cannot be told with no download and no consent."""
        return next(
            (services.local_model_version(model) for model in self.models() if model.id.name == dependency), None
        )

    def note(self) -> str | None:
        """What a reader of a verdict must know about it."""
        return None

    def measure(self, samples: Sequence[Sample], meter: "Meter") -> Sequence[float]:
        raise NotImplementedError

    def spans(self, samples: Sequence[Sample], meter: "Meter") -> Sequence[list[Span]]:
        """The parts of each text that it reacts to."""
        return [[] for _ in samples]


class MetricRegistry:
    """Metrics by name: a study's own, over the built-in ones."""

    def __init__(self, defined: Mapping[str, Metric]) -> None:
        self.defined = defined
        self._built_in: dict[str, Metric] = {}
        self._fingerprints: dict[int, str] = {}

    def __getitem__(self, metric: Metric | str) -> Metric:
        if isinstance(metric, Metric):
            return metric
        if metric in self.defined:
            return self.defined[metric]
        if metric not in BUILT_IN:
            raise Invalid(unknown("metric", metric, {*self.defined, *BUILT_IN}))
        if metric not in self._built_in:
            self._built_in[metric] = BUILT_IN[metric].model_validate({"builtin": metric})
        return self._built_in[metric]

    def fingerprint(self, name: Metric | str, within: tuple[int, ...] = ()) -> str:
        """Also refuses a metric whose members are unknown, circular or not yes/no."""
        metric = self[name]
        if id(metric) in within or len(within) > limits.METRIC_DEPTH:
            raise Invalid(f"metric {name!r} is defined in terms of itself, or over {limits.METRIC_DEPTH} levels deep")
        if id(metric) not in self._fingerprints:
            if any(self[member].is_rate != metric.members_are_rates for member in metric.members()):
                raise Invalid(
                    f"`{metric.key}` takes {'yes/no' if metric.members_are_rates else 'numeric'} metrics only"
                )
            members = [self.fingerprint(member, (*within, id(metric))) for member in metric.members()]
            kind = metric.key or metric.built_in
            part = [] if metric.reads == "answer" else [metric.reads]
            self._fingerprints[id(metric)] = digest(kind, metric.revision, metric.identity(), members, *part)
        return self._fingerprints[id(metric)]

    def key(self, name: Metric | str) -> Hashable:
        """Equal for metrics that give the same values in this run."""
        return self.fingerprint(name), frozenset(leaf.place() for leaf in self.leaves(name))

    def leaves(self, name: Metric | str, of_answer: bool = False) -> list[Metric]:
        """The distinct metrics without members that `name` rests on, or only those that it applies to the answer."""
        found, waiting = {}, [self[name]]
        while waiting:
            metric = waiting.pop()
            if id(metric) not in found and not (of_answer and metric.reads == "thinking"):
                found[id(metric)] = metric
                waiting += [self[member] for member in metric.members()]
        return [metric for metric in found.values() if not metric.members()]


@dataclass
class Meter:
    """Measures one list of samples, with each metric once however many others use it."""

    registry: MetricRegistry
    services: MetricServices
    samples: Sequence[Sample]

    def __post_init__(self) -> None:
        self._values: dict[Hashable, Sequence[float]] = {}

    def values(self, name: Metric | str) -> Sequence[float]:
        metric, key = self.registry[name], self.registry.key(name)
        if key not in self._values:
            meter = self._of_thinking if metric.reads == "thinking" else self
            self._values[key] = metric.measure(meter.samples, meter)
        return self._values[key]

    @cached_property
    def _of_thinking(self) -> "Meter":
        return Meter(self.registry, self.services, [sample.of_thinking() for sample in self.samples])

    def spans(self, name: str) -> list[list[Span]]:
        found = [leaf.spans(self.samples, self) for leaf in self.registry.leaves(name, of_answer=True)]
        return [sorted(span for spans in found for span in spans[index]) for index in range(len(self.samples))]
