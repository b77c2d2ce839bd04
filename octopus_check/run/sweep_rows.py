"""A sweep as a table: one row for each sample, with its place in the sweep and its metrics' values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from octopus_check.claims.prompts.pairs import fields_with_source
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Sample
from octopus_check.core.display import html_block, html_table, html_text
from octopus_check.core.errors import ClaimError, contained
from octopus_check.core.parsing.closed import Invalid
from octopus_check.core.parsing.python_values import listed
from octopus_check.core.parsing.records import column_name
from octopus_check.evidence.recordings.blanks import blank_test, is_textless, without_blanks
from octopus_check.evidence.recordings.completions import STAND_IN_COLUMN
from octopus_check.evidence.recordings.independence import DERIVED_PROMPTS
from octopus_check.evidence.recordings.recorded_steering import NO_BOS_COLUMN, SELF_DESCRIPTION, SILENT_COLUMN
from octopus_check.evidence.recordings.recording import NUMERIC_COLUMNS
from octopus_check.evidence.recordings.rows import is_blank_number
from octopus_check.evidence.recordings.tables import FORMAT_COLUMN, FORMULA_START
from octopus_check.evidence.sweep_evidence import SweepEvidence
from octopus_check.metrics.base import MetricRegistry
from octopus_check.metrics.model.numeric import Column, column_value, columns_read
from octopus_check.metrics.text.user_code import Python
from octopus_check.run.examples import shortened
from octopus_check.run.judging import cause_of

SampleRow = dict[str, Any]
MetricChoice = Sequence[str] | str | bool | None  # names, all or none; None is those that need only the text
PLACE_COLUMNS = ("prompt", "prompt_set", "coefficient", "direction_idx", "sample_idx", "completion", "thinking")
ANSWER_COLUMNS = ("expected_answer", "other_answers", "foils")
READ_BY_DEFAULT = ("answer_logprob", "answer_margin", "correct", "activation", "loss")  # where a sweep can give them
EXPORT_COLUMNS = (
    "steered",
    "perturbation_norm",
    "revision",
    "seed",
    "system",
    STAND_IN_COLUMN,
    NO_BOS_COLUMN,
    SILENT_COLUMN,
    FORMAT_COLUMN,
    *SELF_DESCRIPTION,
)
SHOWN_ROWS = 3  # at each coefficient


@dataclass(eq=False, repr=False)
class SweepResult:
    """Iterating gives the rows, so `pandas.DataFrame(result)` works. `result[0.4]` has the samples at 0.4."""

    by_coefficient: dict[float, list[Sample]] = field(default_factory=dict)
    rows: list[SampleRow] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)  # one for each row
    metrics: list[str] = field(default_factory=list)  # the columns that hold metrics' values
    unmeasured: dict[str, str] = field(default_factory=dict)  # the study's other metrics, each with the reason

    def __iter__(self) -> Iterator[SampleRow]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, coefficient: float) -> bool:
        return self._nearest(coefficient) is not None

    def __getitem__(self, coefficient: float) -> list[Sample]:
        nearest = self._nearest(coefficient)
        if nearest is None:
            raise KeyError(f"no coefficient {coefficient!r} among {self.keys()}; for the rows, use `.rows`")
        return self.by_coefficient[nearest]

    def _nearest(self, coefficient: object) -> float | None:
        """`np.linspace` gives 0.19999999999999998, which people look up as 0.2."""
        if not isinstance(coefficient, Real):
            return None
        nearest = min(self.by_coefficient, key=lambda at: abs(at - float(coefficient)))
        return nearest if math.isclose(nearest, coefficient, rel_tol=1e-6, abs_tol=1e-12) else None

    def keys(self) -> list[float]:
        return list(self.by_coefficient)

    def values(self) -> list[list[Sample]]:
        return list(self.by_coefficient.values())

    def items(self) -> list[tuple[float, list[Sample]]]:
        return list(self.by_coefficient.items())

    def __repr__(self) -> str:
        return f"<SweepResult: {len(self)} samples at {self.keys()}, with {', '.join(self.metrics) or 'no metrics'}>"

    def _repr_html_(self) -> str:
        means = [["coefficient", "samples", *self.metrics]]
        places = ("coefficient", "direction_idx", "feature", "prompt", "completion", *ANSWER_COLUMNS[:1])
        columns = [*(name for name in places if any(name in row for row in self.rows)), *self.metrics]
        examples = [columns]
        for at in self.by_coefficient:
            rows = [row for row in self.rows if row["coefficient"] == at]
            own = [_mean(rows, name) for name in self.metrics]
            means.append([f"{at:g}", str(len(rows)), *map(_shown, own)])
            spread = rows[:: math.ceil(len(rows) / SHOWN_ROWS)]
            examples += [[_shown(row.get(name, "")) for name in columns] for row in spread]
        return html_block(
            f"{len(self)} samples",
            html_table(means, "Means"),
            html_table(examples, f"{len(examples) - 1} of the rows"),
            *(html_text(f"Not measured: {name} ({why})") for name, why in self.unmeasured.items()),
        )


def _mean(rows: Sequence[SampleRow], name: str) -> float:
    values = [row[name] for row in rows if row[name] is not None]
    return sum(values) / len(values) if values else math.nan


def _shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else shortened(str(value))


def sweep_result(evidence: SweepEvidence, sweep: Sweep, metrics: MetricChoice, also: Sequence[str] = ()) -> SweepResult:
    """`also` are metrics to treat as the study's own."""
    offered = _offered(evidence, sweep, also)
    chosen = _chosen(sweep, offered, metrics)  # first, so that a misspelt name costs no generation
    for name in chosen:
        evidence.require_measurable(sweep, name)
    result = _unmeasured_rows(evidence, sweep)
    for name in offered if metrics is None else chosen:
        if metrics is not None:
            _add_metric(result, evidence, sweep, name)
        elif name in chosen:
            with contained(f"measuring {name!r}", partial(_note_fault, result, name)):
                _add_metric(result, evidence, sweep, name)
        else:
            result.unmeasured[name] = "it runs a model or the study's code; name it in `metrics`"
    return result


def _note_fault(result: SweepResult, name: str, error: BaseException) -> None:
    result.unmeasured[name] = cause_of(error)


def _offered(evidence: SweepEvidence, sweep: Sweep, also: Sequence[str]) -> list[str]:
    """The study's own metrics and the usual built-in ones, less those that are for the other kind of sweep."""
    names = dict.fromkeys([*sweep.registry.defined, *also, *(["degenerate"] if sweep.generates else READ_BY_DEFAULT)])
    return [name for name in names if evidence.is_measurable(sweep, name)]


def _chosen(sweep: Sweep, offered: list[str], metrics: MetricChoice) -> list[str]:
    registry = sweep.registry
    if metrics is None:
        return [name for name in offered if _is_at_hand(sweep, name)]
    if isinstance(metrics, bool):
        return offered if metrics else []
    names = list(dict.fromkeys(map(str, listed(metrics))))
    try:
        for name in names:
            registry.fingerprint(name)
    except Invalid as error:
        raise ClaimError(str(error)) from error
    return names


def _is_at_hand(sweep: Sweep, name: str) -> bool:
    """Whether it needs only the text, or else the very pass that a sweep that reads is for."""
    leaves = [leaf for leaf in sweep.registry.leaves(name) if sweep.generates or not leaf.sees_the_intervention]
    return not any(leaf.batched or leaf.models() or leaf.is_opaque() or isinstance(leaf, Python) for leaf in leaves)


def _unmeasured_rows(evidence: SweepEvidence, sweep: Sweep) -> SweepResult:
    cells, result = evidence.samples(sweep), SweepResult()
    for point, samples in cells.items():
        result.by_coefficient.setdefault(point.coefficient, []).extend(samples)
    # Rows follow the prompts as they were written.
    sets = {prompt.id: name for name, own in sweep.prompts.items() for prompt in evidence.inputs.prompts(own)}
    for point in sweep.points(sweep.coefficients, list(sets)):
        for index, sample in enumerate(cells[point]):
            place = sample.prompt, sets[point.prompt], point.coefficient, point.direction, index
            completion = None if is_textless(sample) or not sweep.generates else sample.text
            values = zip(PLACE_COLUMNS, (*place, completion, sample.thinking), strict=True)
            row = {name: value for name, value in values if value is not None}
            result.rows.append(row | sample_columns(evidence, sweep, sample))
            result.samples.append(sample)
    return result


def sample_columns(evidence: SweepEvidence, sweep: Sweep, sample: Sample) -> SampleRow:
    """All but its place and its metrics."""
    row = _details(evidence, sweep, sample) | {column: sample.columns[column] for column in sweep.spec.id_columns}
    measured = [name for name in NUMERIC_COLUMNS if not is_blank_number(sample.columns.get(name))]
    return row | {name: column_value(sample, name) for name in measured}


def _details(evidence: SweepEvidence, sweep: Sweep, sample: Sample) -> SampleRow:
    """A prompt's fields are prefixed, so that no recording takes one for a setting or a metric."""
    prompt = evidence.services_of(sweep).prompt(sample)
    row: SampleRow = {"feature": sample.feature, "expected_answer": prompt.answer, "foils": list(prompt.foils) or None}
    row["other_answers"] = list(prompt.other_answers) or None
    row |= {f"field_{name}": value for name, value in fields_with_source(prompt).items()}
    row |= {"template": prompt.as_written.template, "rewording": prompt.rewording}
    return {name: value for name, value in row.items() if value is not None}


def _add_metric(result: SweepResult, evidence: SweepEvidence, sweep: Sweep, name: str) -> None:
    is_blank = blank_test(sweep, name)
    [kept] = without_blanks(sweep, name, [result.samples])
    values = iter(evidence.values(sweep, name, kept))
    column, kind = column_for(name, sweep.registry, result.metrics), bool if sweep.registry[name].is_rate else float
    for row, sample in zip(result.rows, result.samples, strict=True):
        row[column] = None if is_blank(sample) else kind(next(values))
    result.metrics.append(column)


def column_for(name: str, registry: MetricRegistry, earlier: Sequence[str]) -> str:
    """Its own name, unless `recorded:` would read that column as something else, or a spreadsheet would run it."""
    metric = registry[name]
    read = columns_read([leaf for each in registry.defined for leaf in registry.leaves(each)]) | set(NUMERIC_COLUMNS)
    if metric.built_in == name or (isinstance(metric, Column) and column_name(metric.column) == column_name(name)):
        read.discard(column_name(name))
    taken = {*PLACE_COLUMNS, *ANSWER_COLUMNS, *EXPORT_COLUMNS, *DERIVED_PROMPTS, *read, *map(column_name, earlier)}
    column = name
    while column_name(column) in taken or FORMULA_START.match(column):
        column = f"metric_{column}"
    return column
