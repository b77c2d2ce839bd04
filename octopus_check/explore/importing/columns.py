"""Which columns seem to be doses, metrics, names of units and conditions."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, get_args

from octopus_check.claims.sweeps.interventions import Intervention
from octopus_check.core import limits
from octopus_check.core.data.requests import Positions
from octopus_check.evidence.recordings.column_roles import (
    DESIGN_NAME,
    INDEX_NAME,
    holds_prose,
    is_yes_or_no,
    like_doses,
    with_words,
)
from octopus_check.evidence.recordings.recorded_steering import SELF_DESCRIPTION
from octopus_check.evidence.recordings.rows import Row, as_name, as_number, column_names, is_blank, is_blank_number
from octopus_check.evidence.recordings.tables import FORMAT_COLUMN

MetricKind = Literal["rate", "number"]
SCORE_NAME = with_words(
    "scores?|acc[a-z]*|auc|auroc|f1|loss|rating|grade|ppl|perplexity|success|correct|prob[a-z]*|logits?|reward|kl|rate"
)
NAMING_NAME = with_words("id|idx|index|layer|features?|latent|neuron|head|k|seed|size|width|step|dataset|task|concept")
VALIDATION_NAME = with_words("val|valid|validation|dev")
BETTER = {
    "highest": re.compile("acc|accuracy|balanced|auc|auroc|auprc|f1|precision|recall|mcc|r2|reward|success|correct"),
    "lowest": re.compile("loss|logloss|err|error|r?mse|mae|nll|ce|bce|ppl|perplexity|kl|brier|ece|wer|fvu"),
}
NEUTRAL_WORD = re.compile(r"val|valid|validation|dev|mean|avg|best|final|score|rate|log|roc|macro|micro|top\d*")
ROW_NUMBER_NAME = re.compile(r"unnamed.*|index|idx|row|__index_level_0__")
OURS = {*SELF_DESCRIPTION, FORMAT_COLUMN, "steered", "perturbation_norm", "revision", "prompt_set"}
STEERING_WORDS = {*get_args(Positions), *get_args(Intervention.model_fields["scale"].annotation)}


def values_of(rows: Sequence[Row], column: str) -> list[str]:
    """Its distinct values, in the order of the rows."""
    written = dict.fromkeys(str(row[column]) for row in rows if not is_blank(row.get(column)))
    return list(dict.fromkeys(map(as_name, written)))


def dose_column(rows: Sequence[Row]) -> str | None:
    if "coefficient" in column_names(rows):
        return "coefficient"
    for column in like_doses(rows):
        values = values_of(rows, column)
        are_doses = len(values) <= limits.COEFFICIENTS and all(as_number(value) is not None for value in values)
        if are_doses and not SCORE_NAME.search(column) and column not in OURS - {"scale"}:
            return column
    return None


def metric_kind(rows: Sequence[Row], column: str) -> MetricKind | None:
    values = [value for value in values_of(rows, column) if not is_blank_number(value)]
    if not values or not column or column in OURS or ROW_NUMBER_NAME.fullmatch(column):
        return None
    if all(map(is_yes_or_no, values)):
        return "rate"
    numbers = set()
    for number in map(as_number, values):
        if number is None:
            return None
        numbers.add(number)
    is_whole = all(number.is_integer() for number in numbers)
    is_label = NAMING_NAME.search(column) or INDEX_NAME.search(column) or DESIGN_NAME.search(column)
    if is_whole and is_label and not SCORE_NAME.search(column):
        return None
    return "rate" if numbers == {0, 1} else "number"


def better_end(column: str) -> str | None:
    """`highest` or `lowest`, if every word of the name agrees. Any other may reverse it, as in `loss_recovered`."""
    words = [word for word in re.split("[_.]", column) if not NEUTRAL_WORD.fullmatch(word)]
    return next((end for end, known in BETTER.items() if words and all(map(known.fullmatch, words))), None)


def label_columns(rows: Sequence[Row], taken: Collection[str]) -> list[str]:
    """The columns of short values that every row has. Those with the most distinct values come first."""
    sizes = {}
    for column in column_names(rows):
        if not column or column in taken or any(_is_no_label(row.get(column)) for row in rows):
            continue
        if NAMING_NAME.search(column) or not holds_prose(rows, column):
            sizes[column] = len(values_of(rows, column))
    return sorted(sizes, key=lambda column: -sizes[column])


def _is_no_label(value: object) -> bool:
    return is_blank(value) or isinstance(value, dict)


def unit_column(rows: Sequence[Row], labels: Sequence[str]) -> str | None:
    """A row's number is the last resort, since it would count each row as independent."""
    varied = [column for column in labels if len(values_of(rows, column)) > 1]
    named = [column for column in varied if not ROW_NUMBER_NAME.fullmatch(column) and not is_sample_number(column)]
    return next(iter(named or varied), None)


def is_sample_number(column: str) -> bool:
    return bool(re.search("seed|sample|repeat|trial|(?:^|_)(?:run|rep)(?:_|$)", column))


def group_sizes(rows: Sequence[Row], columns: Sequence[str]) -> Counter[tuple[str, ...]]:
    return Counter(tuple(str(row.get(column)) for column in columns) for row in rows)


def is_crossed(rows: Sequence[Row], units: Sequence[str], column: str) -> bool:
    """Whether most units have several of its values, so that it names conditions, and not units."""
    values: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for row in rows:
        values[tuple(str(row.get(each)) for each in units)].add(str(row.get(column)))
    return sum(len(own) > 1 for own in values.values()) > len(values) / 2
