"""What a check may ask of its claim, its evidence, its SAE, a plan and the page. Higher layers implement these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypedDict

from octopus_check.checks.selections import Conditions, ResolvedSelection, Selection
from octopus_check.core.data.contexts import Context
from octopus_check.core.data.samples import Member, Sample
from octopus_check.core.parsing.references import File, LocalFile, PublishedFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.settings import Setup
from octopus_check.core.parsing.values import Printed
from octopus_check.metrics.base import MetricRegistry
from octopus_check.stats.arms import Arm
from octopus_check.stats.labels import TestedLabels
from octopus_check.stats.matching import Background, Recurring

PrintedByDose = Mapping[float | None, Printed]  # the figure under None is of all coefficients together


class Fit(TypedDict):
    """Sums over the tokens of each text."""

    tokens: list[float]
    error: list[float]  # the squared distance from the reconstruction
    deviation: list[float]  # the squared distance from the mean over all the texts
    active: list[float]  # features


class Losses(TypedDict):
    """Negative log-likelihoods, summed over the predicted tokens of each text."""

    tokens: list[float]
    plain: list[float]
    spliced: list[float]  # with the SAE's reconstruction in place of the activations
    zeroed: list[float]  # with zeros in their place


class Lens(TypedDict):
    top: list[str]  # the first few tokens
    vocabulary: int  # its size
    ranks: dict[str, int]  # of the tokens asked for, and of the same with or without a space in front


class Near(TypedDict):
    feature: int
    cosine: float


class Counterparts(TypedDict):
    nearest: list[Near]  # in falling order
    named: float | None  # the cosine of the counterpart asked for
    background: Background
    differences: list[str]  # in where the two SAEs were trained


class Recurrence(TypedDict):
    counts: Recurring
    differences: list[str]


class SaeEvidence(Protocol):
    """`prompts` are names of prompt sets. With none, the texts are those of the bundled reference text."""

    def text_count(self, prompts: Sequence[str]) -> int:
        """The number of independent texts. It needs no model."""

    def fit(self, prompts: Sequence[str]) -> Fit: ...

    def losses(self, prompts: Sequence[str]) -> Losses: ...

    def lens(self, feature: int, tokens: Sequence[str]) -> Lens: ...

    def counterparts(self, feature: int, other: SaeSpec, named: int | None) -> Counterparts: ...

    def recurrence(self, other: SaeSpec, above: float) -> Recurrence:
        """How many features can be paired one to one with the other's, at a cosine above `above`."""


@dataclass(frozen=True)
class RankingQuery:
    target: Selection
    control: Selection
    metric: str
    by_sample: bool
    top: int
    also: tuple[int, ...]
    resamples: int
    permutations: int


@dataclass(frozen=True)
class LabelQuery:
    """Of one `member`, by its `label` or else its `metric`; or of the labels in `files`, which that metric reads."""

    member: Member | None
    label: str | None
    metric: str
    files: tuple[File, ...]
    sample: int
    neuronpedia: str | None
    texts: int
    seen_top: int
    suggested_by: tuple[str, ...]
    precision: bool


class Mistakes(NamedTuple):
    """Excerpts, with the worst first."""

    missed: list[Context]
    covered: list[Context]
    largest: float  # of the feature's activations


class LabelEvidence(Protocol):
    @property
    def is_reseeded(self) -> bool:
        """Whether `vary` or the run gave it another seed than its file's."""

    def tested(self, query: LabelQuery) -> TestedLabels: ...

    def mistakes(self, query: LabelQuery) -> Mistakes | None:
        """None from the lock, which holds no text of the corpus."""


class Scope(Protocol):
    """What is known of a claim before any evidence."""

    @property
    def registry(self) -> MetricRegistry: ...

    @property
    def setup(self) -> Setup:
        """The claim's own model, SAE and other settings."""

    def pick(self, selection: Selection) -> ResolvedSelection: ...

    def overlap(self, first: Selection, second: Selection) -> bool: ...

    def stated(self, selection: Selection) -> Conditions:
        """A selection's conditions, as far as the claim file states them."""


class Evidence(Scope, Protocol):
    """What a check can read, whether it comes from a model, a recording or the lock."""

    def arm(self, selection: Selection, metric: str) -> Arm:
        """The metric's tallies for each prompt and random direction of the selection."""

    def fact(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once and kept in the lock. Each `key` of a check has its own."""

    def samples(self, selection: Selection) -> list[Sample]:
        """For use in a fact's `compute`, since the lock holds no samples."""

    def values(self, selection: Selection, metric: str) -> list[float]:
        """The metric's value for each of `samples(selection)`."""

    def is_recorded(self, selection: Selection) -> bool: ...

    def conditions(self, selection: Selection) -> Conditions: ...

    @property
    def sae(self) -> SaeEvidence:
        """What is measured of the claim's SAE itself."""

    @property
    def labels(self) -> LabelEvidence:
        """How labels fit the claim's corpus."""

    def cosines(self, features: Sequence[int]) -> list[float]:
        """The cosine of each pair of decoder directions, in the order of `itertools.combinations`."""

    def figures(self, summary: LocalFile | PublishedFile, paths: Sequence[str]) -> list[float]: ...

    def ranking(self, query: RankingQuery) -> dict[str, Any]: ...


class Power(NamedTuple):
    """What a check could show at its planned size."""

    text: str
    can_hold: bool = True


class Design(Evidence, Protocol):
    """The evidence that a check would get if its claim were true, as its `ideal` describes that."""

    def at_best(self) -> "Design":
        """With the largest effect."""

    def why_too_small(self, alpha: float) -> str | None:
        """If the check could not hold on it, what it would take."""


class Plot(Protocol):
    """The charts of the HTML report. Each call adds one for the check, with the check's own intervals."""

    def levels(self, printed: PrintedByDose | None = None, coherent_below: float | None = None) -> None:
        """Its metrics by coefficient or condition."""

    def directions(self, above: float | None = None, below: float | None = None) -> None:
        """A dot for each random direction or feature, if it has several."""

    def prompts(self, above: float | None = None, below: float | None = None) -> None:
        """A dot for each prompt."""

    def spread(self) -> None:
        """A dot for each value of each of its selections."""

    def roc(self) -> None:
        """The ROC curve of each of its `pairs`."""

    def values(self, title: str, metric: str, values: Mapping[str, float], threshold: float, words: str) -> None:
        """Exact values by their labels. `words` say how they must stand to the threshold, which fills their `{}`."""

    def figures(self, label: str, metric: str, figures: Mapping[str, tuple[float, Printed]]) -> None:
        """Other people's values by coefficient, each beside its printed figure."""
