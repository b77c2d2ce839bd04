"""Puts each recorded row in its cell: at its coefficient, in its direction and with its unit."""

import difflib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from octopus_check.claims.sweeps.recording_keys import Best
from octopus_check.claims.sweeps.spec import SweepSpec
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.components import Component
from octopus_check.core.data.samples import Point, Prompt, prompt_id
from octopus_check.core.parsing.records import column_name
from octopus_check.core.parsing.values import feature, number, whole
from octopus_check.evidence.origin import REPEAT_CHARACTERS
from octopus_check.evidence.recordings.column_roles import like_doses, like_prompts
from octopus_check.evidence.recordings.problems import CAN_BE_DROPPED, NO_VALUE, Problems
from octopus_check.evidence.recordings.rows import Row, RowsByCell, as_name, is_blank, is_blank_number


def recorded_prompt(value: Any) -> Prompt:
    """Text, or a conversation as a list of messages."""
    if is_blank(value):
        raise ValueError(NO_VALUE)
    if isinstance(value, str):
        return _exported_conversation(value) or Prompt.of(value)
    is_conversation = isinstance(value, list) and value and all(map(_is_message, value))
    if not is_conversation:
        raise ValueError(f"{str(value)[:40]} is not text; where units are not prompts, `id` names their columns")
    return Prompt(tuple((message["role"], message["content"]) for message in value))


def _exported_conversation(text: str) -> Prompt | None:
    """An export has a conversation as its `Prompt.text`, which a model must not be sent as one message."""
    if text.startswith('[{"role": '):
        with suppress(ValueError, RecursionError):
            prompt = recorded_prompt(json.loads(text))
            return prompt if prompt.text == text else None
    return None


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in ("role", "content"))


def prompt_text(value: Any) -> str:
    return value if isinstance(value, str) else recorded_prompt(value).text


def _name(value: Any) -> str:
    if is_blank(value):
        raise ValueError(NO_VALUE)
    return as_name(value)


@lru_cache(maxsize=4096, typed=True)
def _cached_number(value: str | float) -> float:
    return number(value)


def filled_number(value: Any) -> float:
    if value is None or value == "":
        raise ValueError(NO_VALUE)
    return _cached_number(value) if isinstance(value, str | int | float) else number(value)


def filled_whole(value: Any) -> int:
    if type(value) is int:
        return value
    return int(value) if isinstance(value, str) and value.isascii() and value.isdigit() else _whole(value)


def _whole(value: Any) -> int:
    if is_blank(value):
        raise ValueError(NO_VALUE)
    return whole(value)


def _component_position(names: Sequence[str], value: object) -> int:
    if (name := Component.named(str(value).strip()).name) not in names:
        raise ValueError(f"{name} is not in `each_component`; the file's `where` can leave it out")
    return names.index(name)


def _position(features: Sequence[int], value: Any) -> int:
    if feature(value) not in features:
        raise ValueError(f"{value} is not in `each_feature`; the file's `where` can leave it out")
    return features.index(feature(value))


class Placement:
    """`units` are the sweep's prompts by id. Without them, it takes whatever units the rows have."""

    def __init__(
        self, sweep: Sweep, name: str, rows: Sequence[Row], units: Mapping[str, Prompt] | None, problems: Problems
    ) -> None:
        self.sweep, self.name, self.rows, self.problems = sweep, name, rows, problems
        self.units, self._takes_all = dict(units or {}), units is None
        self._id_columns = sweep.spec.id_columns
        problems.hints |= _hints(rows)
        before = len(problems)
        self.cells = self._with_directions(self._by_dose_and_unit())
        self.is_complete = len(problems) == before  # whether each row could be placed

    def _by_dose_and_unit(self) -> dict[tuple[float, str], list[Row]]:
        placed: dict[tuple[float, str], list[Row]] = {}
        for row in self.rows:
            unit, coefficient = self._unit(row), self._coefficient(row)
            if unit is None or coefficient is None or coefficient not in self.sweep.coefficients:
                continue
            key = prompt_id(unit.text)
            if self._takes_all:
                self.units.setdefault(key, unit)
            if key in self.units:
                placed.setdefault((coefficient, key), []).append(row)
        return placed

    def _unit(self, row: Row) -> Prompt | None:
        """A unit that `id` names stands where a prompt would, with its name as the text."""
        if self._id_columns:
            names = [self.problems.read(row, column, _name) for column in self._id_columns]
            return None if None in names else Prompt.of(", ".join(map(str, names)))
        if not self._takes_all and isinstance(row.get("prompt"), str):  # a blank one is just not among them
            return Prompt.of(row["prompt"])
        return self.problems.read(row, "prompt", recorded_prompt)

    def _coefficient(self, row: Row) -> float | None:
        if "coefficient" not in row and self.sweep.coefficients == (0,):
            return 0.0
        return self.problems.read(row, "coefficient", filled_number)

    def _direction_label(self, row: Row) -> int:
        spec = self.sweep.spec
        if spec.each_component:
            return self.problems.read(row, "component", partial(_component_position, spec.each_component)) or 0
        if spec.each_feature and spec.each_feature.features and "feature" in row:
            return self.problems.read(row, "feature", partial(_position, spec.each_feature.features)) or 0
        if (spec.each_feature or spec.random_features) and "direction_idx" not in row:
            return self.problems.read(row, "feature", feature) or 0
        if not self.sweep.directions and is_blank(row.get("direction_idx")):
            return 0
        return self.problems.read(row, "direction_idx", filled_whole) or 0

    def _with_directions(self, placed: Mapping[tuple[float, str], list[Row]]) -> RowsByCell:
        labelled: RowsByCell = {}
        for (coefficient, unit), rows in placed.items():
            for row in rows:
                labelled.setdefault(Point(coefficient, self._direction_label(row), unit), []).append(row)
        labels, wanted = sorted({point.direction for point in labelled}), self.sweep.directions
        if labels and len(labels) != (wanted or 1):
            says = f"`random: {wanted}`" if self.sweep.spec.random else wanted or "no `random`"
            self.problems.add(f"{self.name} has {len(labels)} directions, but sweep {self.sweep.name!r} has {says}")
        numbers = {label: index for index, label in enumerate(labels)}
        return {point._replace(direction=numbers[point.direction]): rows for point, rows in labelled.items()}

    def describe(self, point: Point) -> str:
        cell = f"coefficient {point.coefficient:g} and {self.sweep.spec.unit} {self.units[point.prompt].text!r}"
        return cell + f" in direction {point.direction}" * bool(self.sweep.directions)

    def verify_whole(self, sizes: Mapping[Point, int]) -> None:
        """`sizes` count the samples of each cell that has rows."""
        if not self.units:
            self.problems.add(f"{self.name} has no rows at the sweep's coefficients; {self._coefficients()}")
        self._verify_no_empty_cell(sizes)
        self._verify_sizes(sizes)

    def _verify_no_empty_cell(self, sizes: Mapping[Point, int]) -> None:
        """A unit may be lost in some cells. A whole coefficient, direction or prompt that is absent is a mistake."""
        arms, units = {point[:2] for point in sizes}, {point.prompt for point in sizes}
        for point in self.sweep.points(self.sweep.coefficients, list(self.units)):
            is_lost = point[:2] in arms and point.prompt in units
            if point in sizes or (is_lost and self.sweep.spec.missing == "drop"):
                continue
            cause = "lost" if is_lost else "prompt" if point.prompt not in units else point.coefficient
            self.problems.add(partial(self._no_rows, point, is_lost), ("no rows", cause))

    def _no_rows(self, point: Point, is_lost: bool) -> str:
        instead = "`missing: drop` leaves out such cells, and counts them" if is_lost else self._instead(point)
        return f"{self.name} has no rows for {self.describe(point)}; {instead}"

    def _instead(self, point: Point) -> str:
        prompts = [] if self._takes_all else sorted({prompt_text(row["prompt"]) for row in self.rows})
        if prompts and point.prompt not in map(prompt_id, prompts):
            [nearest] = difflib.get_close_matches(self.units[point.prompt].text, prompts, 1, 0)
            return f"its nearest prompt is {nearest!r}"
        return self._coefficients()

    def _coefficients(self) -> str:
        found = sorted({str(row["coefficient"]) for row in self.rows if "coefficient" in row})
        return f"its coefficients are {', '.join(found[:20]) or 'none'}"

    def _verify_sizes(self, sizes: Mapping[Point, int]) -> None:
        spec = self.sweep.spec
        if spec.best or spec.repeats or (spec.id and not spec.samples) or not sizes:
            return
        [(usual, _)] = Counter(sizes.values()).most_common(1)
        wanted = spec.samples.most if spec.samples else usual
        against = f"sweep {self.sweep.name!r} asks for" if spec.samples else "other cells have"
        for point, count in sizes.items():
            if count != wanted and not (count > wanted and spec.samples and not spec.samples.exactly):
                self.problems.add(
                    f"{self.name} has {count} samples for {self.describe(point)}, but {against} {wanted}. "
                    "If its cells are meant to be unequal, write `samples: {min: N}`",
                    "sizes",
                )


def _hints(rows: Sequence[Row]) -> dict[str, str]:
    """What to do if a column that places the rows is missing."""
    hints = {
        "prompt": "the sweep's `columns` can rename one, or its `id` can name units that are not prompts",
        "coefficient": "the sweep's `columns` can rename one, or a file's `set: {coefficient: N}` can give it",
    }
    for ours, likely in (("prompt", like_prompts(rows)), ("coefficient", like_doses(rows))):
        if theirs := next((column for column in likely if column != ours), None):
            hints[ours] = f"if {theirs!r} holds it, write `columns: {{{ours}: {theirs}}}`"
    return hints


def sample_rows(spec: SweepSpec, rows: list[Row], unit: str, problems: Problems) -> list[Row]:
    """`rows` are those of one cell, in the order of the files. `unit` is the name of its unit."""
    if spec.best:
        return _best(spec.best, [row for row in rows if not is_unranked(spec, row)], problems)
    if spec.repeats == "first":
        return rows[:1]
    if spec.id and not (spec.repeats or spec.samples):
        for row in rows[1:]:
            problems.add(
                f"{row.where}: {spec.unit} {unit!r} already has a row, at {rows[0].where}. Add a column to `id` or "
                "narrow the file with `where`, or say how to treat a unit's rows: `repeats: pool`, `repeats: first` "
                "or `best: COLUMN`",
                "repeated unit",
            )
        return rows
    return _in_order(spec, rows, problems)


def is_unranked(spec: SweepSpec, row: Row) -> bool:
    """Whether it is dropped for a blank in the column of `best`."""
    return bool(spec.best and spec.missing == "drop" and is_blank_number(row.get(column_name(spec.best.column))))


def _score(value: Any) -> float:
    if is_blank_number(value):
        raise ValueError(CAN_BE_DROPPED)
    return filled_number(value)


def _best(best: Best, rows: Sequence[Row], problems: Problems) -> list[Row]:
    """`max` keeps the first of equals."""
    column, sign = column_name(best.column), 1 if best.highest else -1
    return [max(rows, key=lambda row: sign * (problems.read(row, column, _score) or 0))] if rows else []


def _in_order(spec: SweepSpec, rows: Sequence[Row], problems: Problems) -> list[Row]:
    """By `sample_idx`. Without it, a long text that comes twice is a row that was saved twice."""
    numbered: dict[tuple[int, str], Row] = {}
    long_texts: dict[str, Row] = {}
    for row in rows:
        prompt = str(row.get("prompt")) if spec.id else ""  # a unit may have several prompts, each with its samples
        index = problems.read(row, "sample_idx", filled_whole) if "sample_idx" in row else None
        first = numbered.setdefault((len(numbered) if index is None else index, prompt), row)
        text = row.get("completion")
        if index is None and not spec.repeats and isinstance(text, str) and len(text) >= REPEAT_CHARACTERS:
            first = long_texts.setdefault(text, row) if first is row else first
        if first is not row and spec.repeats:
            numbered[len(numbered), row.where] = row
        elif first is not row:
            problem = f"{row.where}: duplicates {first.where}; each sample of a cell needs its own `sample_idx`"
            problems.add(problem, "duplicate")
    return [numbered[key] for key in sorted(numbered)]
