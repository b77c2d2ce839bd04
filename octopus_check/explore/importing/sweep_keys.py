"""The keys of a sweep that would read an experiment's rows, each guess with its reason."""

from dataclasses import dataclass, field
from typing import Any

from octopus_check.core.errors import ClaimError
from octopus_check.evidence.recordings.column_roles import (
    COMPLETION_NAME,
    INDEX_NAME,
    like_completions,
    like_prompts,
    some_values,
)
from octopus_check.evidence.recordings.recorded_steering import SELF_DESCRIPTION
from octopus_check.evidence.recordings.rows import Row, as_name, as_number, column_names, is_blank_number
from octopus_check.explore.importing import columns as guess
from octopus_check.explore.importing.columns import MetricKind, values_of
from octopus_check.explore.importing.file_arms import Experiment, FileArm
from octopus_check.explore.importing.yaml_text import flow
from octopus_check.modes.base import MODES

UNKNOWN_INTERVENTION = "not yet described"
MOST_CONDITION_VALUES = 60
VALUES_SHOWN = 12


@dataclass
class GuessedSweep:
    label: str
    keys: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)  # by key
    metrics: dict[str, MetricKind] = field(default_factory=dict)  # by column, as it is written
    doubt: str = ""  # what only the user can settle

    def add(self, key: str, value: Any, comment: str = "") -> None:
        self.keys[key] = value
        self.comments[key] = comment


def _listed(values: list[str]) -> str:
    return ", ".join(values[:VALUES_SHOWN]) + ", …" * (len(values) > VALUES_SHOWN)


class _Guesser:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.rows = [row for arm, _ in experiment for row in arm.rows]
        self.sweep = GuessedSweep(experiment[-1][0].label)
        self.renamed: dict[str, str] = {}
        self.where: dict[str, str] = {}
        self.written = {
            name: row.layout.written[position].strip()
            for row in {row.layout: row for row in self.rows}.values()
            for name, position in row.layout.columns.items()
        }
        self.written |= {ours: ours for arm, _ in experiment for ours in arm.columns}
        self.paired = {theirs for arm, _ in experiment for theirs in arm.columns.values()}
        self.is_set = experiment[0][1] is not None
        self.dose = None if self.is_set else guess.dose_column(self.rows)
        self.prompt = next(iter(like_prompts(self.rows)), None)
        texts = like_completions(self.rows, [self.prompt or ""])
        self.completion = next((each for each in texts if isinstance(some_values(self.rows, each)[0], str)), None)

    def guessed(self) -> GuessedSweep:
        self._texts()
        metrics = self._metrics()
        taken = {*metrics, *self.paired, self.dose or "", self.prompt or "", self.completion or ""}
        labels = guess.label_columns(self.rows, taken)
        units = [self.prompt] if self.prompt else self._id(labels)
        self._conditions(units, labels, metrics)
        self._doses()
        self._cells(units, metrics)
        if self.renamed:
            self.sweep.add("columns", self.renamed, "guessed from their names and contents")
        self._files()
        self.sweep.metrics = {self.written[column]: kind for column, kind in metrics.items()}
        return self.sweep

    def _texts(self) -> None:
        if not self.prompt and self.completion and not COMPLETION_NAME.search(self.completion):
            self.completion = None  # a table's prose is more often a description
        for ours, theirs in (("prompt", self.prompt), ("completion", self.completion), ("coefficient", self.dose)):
            if theirs and theirs != ours:
                self.renamed[ours] = self.written[theirs]

    def _metrics(self) -> dict[str, MetricKind]:
        columns = [column for column in column_names(self.rows) if column != self.dose and column not in self.paired]
        metrics = {column: kind for column in columns if (kind := guess.metric_kind(self.rows, column))}
        if not metrics and not self.completion:
            raise ClaimError(f"{self.experiment[0][0].place}: no column seems to hold completions or numbers")
        return metrics

    def _id(self, labels: list[str]) -> list[str]:
        unit = guess.unit_column(self.rows, labels)
        if unit is None:
            raise ClaimError(f"{self.experiment[0][0].place}: no column seems to hold prompts or to name units")
        units = [unit]
        for column in reversed(labels):
            is_name = column != unit and not guess.ROW_NUMBER_NAME.fullmatch(column)
            if is_name and not guess.is_crossed(self.rows, [unit], column) and self._tells_apart([unit], column):
                units.insert(-1, column)
        count = len(guess.group_sizes(self.rows, units))
        self.sweep.add("id", [self.written[column] for column in units], f"a guess: these name {count:,} units")
        return units

    def _tells_apart(self, units: list[str], column: str) -> bool:
        return len(guess.group_sizes(self.rows, [*units, column])) > len(guess.group_sizes(self.rows, units))

    def _conditions(self, units: list[str], labels: list[str], metrics: dict[str, MetricKind]) -> None:
        """Pooling a unit's conditions would mix them, so the study starts from one, or from the best."""
        split = {column for arm, _ in self.experiment for column in arm.where}
        place = [*units, *filter(None, [self.dose])]
        validation = sorted(filter(guess.VALIDATION_NAME.search, metrics))
        for column in (each for each in reversed(labels) if each not in {*units, *split}):
            if not self._is_a_condition(place, column):
                continue
            values = values_of(self.rows, column)
            choices = f"each unit has a row for each {self.written[column]} ({_listed(values)})"
            if validation and self._best(validation, choices):
                return
            self.where[self.written[column]] = values[0]
            earlier = self.sweep.comments.get("recorded")
            self.sweep.comments["recorded"] = f"{earlier}; {choices}" if earlier else f"`where` is a guess: {choices}"
            self.rows = [row for row in self.rows if as_name(row[column]) == values[0]]

    def _best(self, validation: list[str], choices: str) -> bool:
        """Whether some column's name tells which rows are best."""
        for column in validation:
            if end := guess.better_end(column):
                self.sweep.add("best", {end: self.written[column]}, f"a guess: {choices}; `where` can choose instead")
                return True
        name = flow(self.written[validation[0]])
        self.sweep.doubt = (
            f"the name {name} does not tell whether more is better. To keep each unit's best row, replace `where` "
            f"with `best: {{highest: {name}}}` or `best: {{lowest: {name}}}`"
        )
        return False

    def _is_a_condition(self, place: list[str], column: str) -> bool:
        if INDEX_NAME.search(column) or guess.ROW_NUMBER_NAME.fullmatch(column):
            return False
        is_in_every_arm = all(guess.is_crossed(self._own(arm), place, column) for arm, _ in self.experiment)
        return is_in_every_arm and len(values_of(self.rows, column)) <= MOST_CONDITION_VALUES

    def _own(self, arm: FileArm) -> list[Row]:
        kept = set(map(id, self.rows))
        return [row for row in arm.rows if id(row) in kept]

    def _doses(self) -> None:
        if self.dose:
            doses = sorted({dose for dose in map(as_number, values_of(self.rows, self.dose)) if dose is not None})
            comment = f"the values of {self.written[self.dose]}"
        else:
            doses = sorted(dose for _, dose in self.experiment if dose is not None)
            comment = "a guess from the conditions' names; 0 is the baseline"
        directions = len(values_of(self.rows, "direction_idx"))
        if directions > 1:
            doses = [dose for dose in doses if dose]
            self.sweep.add("random", directions, "a guess: direction_idx numbers random directions")
        if any(doses) or self._clamps():
            self._steering(is_random=directions > 1)
            self.sweep.add("coefficients", doses, comment)

    def _clamps(self) -> bool:
        return values_of(self.rows, "mode") == ["clamp"]

    def _steering(self, is_random: bool) -> None:
        features = self._features()
        if features and not is_random:
            self.sweep.add("features", features, "as the rows say")
        elif not is_random:
            self.sweep.add("intervention", UNKNOWN_INTERVENTION, "say what was done, or give `features` in its place")
            return
        for key in ("mode", "scale", "positions"):
            values = values_of(self.rows, key)
            if len(values) == 1 and key != self.dose:
                self.sweep.add(key, values[0], "as the rows say")

    def _features(self) -> list[int]:
        """Only where the rows describe their steering in our own words."""
        column = "features" if "features" in self.written else "feature"
        values = values_of(self.rows, column)
        words = {value for key in ("mode", "scale", "positions") for value in values_of(self.rows, key)}
        if len(values) != 1 or not words <= {*MODES, *guess.STEERING_WORDS}:
            return []
        try:
            return list(SELF_DESCRIPTION[column](values[0]))
        except ValueError:
            return []

    def _cells(self, units: list[str], metrics: dict[str, MetricKind]) -> None:
        place = [*units, *filter(None, [self.dose]), "direction_idx"]
        sizes = [size for arm, _ in self.experiment for size in guess.group_sizes(self._own(arm), place).values()]
        if "best" not in self.sweep.keys:
            self._repeats(sizes)
        arms = len(self.sweep.keys.get("coefficients", [0])) * self.sweep.keys.get("random", 1)
        lost = max(len(guess.group_sizes(self.rows, units)) * arms - len(sizes), 0)
        blanks = sum(is_blank_number(row.get(column)) for row in self.rows for column in metrics)
        blanks += sum(row.get(self.completion) is None for row in self.rows) if self.completion else 0
        if blanks or lost:
            counts = [f"blank values: {blanks:,}"] * bool(blanks) + [f"cells with no row: {lost:,}"] * bool(lost)
            self.sweep.add("missing", "drop", f"{'; '.join(counts)}. Check how the authors treated them")

    def _repeats(self, sizes: list[int]) -> None:
        fewest, most = min(sizes), max(sizes)
        if self.prompt and fewest < most:
            self.sweep.add("samples", {"min": fewest}, f"cells have from {fewest} to {most} rows")
        elif not self.prompt and most > 1:
            repeated = sum(size > 1 for size in sizes)
            self.sweep.add("repeats", "pool", f"units with several rows: {repeated:,}. `first` would keep one of each")

    def _files(self) -> None:
        entries = []
        for arm, dose in self.experiment:
            where = {self.written[column]: value for column, value in arm.where.items()} | self.where
            keys: dict[str, Any] = {"rows": arm.path, "where": where, "columns": arm.columns}
            keys["set"] = {} if dose is None else {"coefficient": dose}
            entries.append({"file": arm.file.name} | {key: value for key, value in keys.items() if value})
        self.sweep.keys["recorded"] = entries
        if "coefficients" not in self.sweep.keys:
            earlier = self.sweep.comments.get("recorded")
            self.sweep.comments["recorded"] = "taken as unsteered" + (f". {earlier}" if earlier else "")


def guessed_sweep(experiment: Experiment) -> GuessedSweep:
    return _Guesser(experiment).guessed()
