"""A sweep's samples from recorded rows, which must be whole and must agree with the sweep."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from octopus_check.backend.thinking import Reply
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point, Prompt, Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.records import column_name
from octopus_check.core.parsing.settings import SAMPLING_NUMBERS
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.recordings.blanks import completion_hint, known_columns, unnamed_completions, verify_columns
from octopus_check.evidence.recordings.completions import TextRows, changed_replies, is_stand_in
from octopus_check.evidence.recordings.independence import verify_independent, verify_own_directions, verify_own_prompts
from octopus_check.evidence.recordings.placing import Placement, filled_number, is_unranked, prompt_text, sample_rows
from octopus_check.evidence.recordings.problems import CAN_BE_DROPPED, Problems, no_column
from octopus_check.evidence.recordings.recorded_files import Files, renamed_columns, taken_rows
from octopus_check.evidence.recordings.recorded_steering import (
    NO_BOS_COLUMN,
    SILENT_COLUMN,
    described,
    marked,
    prompt_column,
    recorded_features,
    recorded_prompts,
    recorded_system,
)
from octopus_check.evidence.recordings.rows import Row, RowsByCell, column_names, is_blank, is_blank_number
from octopus_check.evidence.recordings.undeclared_steering import verify_doses
from octopus_check.evidence.sources.base import Source
from octopus_check.metrics.model.damage import Damage

NUMERIC_COLUMNS = ("nll", "norm_ratio", "cosine")


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(CAN_BE_DROPPED if is_blank(value) else f"{str(value)[:40]} is not text")
    return value


def _prompt(row: Row) -> str:
    """Where units are not prompts, a row need not have one."""
    try:
        return prompt_text(row.get("prompt"))
    except ValueError:
        return ""


def _ends_inside_thinking(sample: Sample) -> str:
    return (
        f"{sample.where}: the completion ends inside the model's thinking ({(sample.thinking or '')[-60:]!r}), "
        "so there is no answer to measure. Record it with more new tokens, or if thinking was off, say so with "
        "`chat: {enable_thinking: false}`"
    )


def _flattened(cells: RowsByCell) -> list[Row]:
    return [row for rows in cells.values() for row in rows]


class RecordedSweep(Source):
    def __init__(self, sweep: Sweep, files: Files, prompts: Mapping[str, Prompt] | None) -> None:
        """`prompts` are the sweep's, by id. Without them, its units are all those of the recording."""
        self.sweep, self._problems = sweep, Problems(sweep.name)
        self.files = {files.label(file): files.text_digest(file) for file in sweep.spec.files}
        self.name, self._left_out = ", ".join(self.files), {"repeats": 0, "unranked": 0}
        tables = self._tables(files)
        is_read = not self._problems
        placement = Placement(sweep, self.name, [row for table in tables for row in table], prompts, self._problems)
        self.units = placement.units
        cells = self._sample_rows(placement.cells)
        if is_read and placement.is_complete:
            placement.verify_whole({point: len(rows) for point, rows in cells.items()})
        self._prompt_column = prompt_column(sweep, _flattened(cells))
        description = self._verified(placement, cells)
        self._features = recorded_features(sweep, cells, self._problems)
        self._system = recorded_system(sweep, cells, self._problems)
        self._prompts = recorded_prompts(sweep, self._prompt_column, cells, self._problems)
        replies = self._replies(tables)
        self._raise_any_problems(_flattened(cells) or placement.rows)
        self._unfinished: set[Sample] = set()
        self._cells = {point: [self._sample(point, row, replies) for row in rows] for point, rows in cells.items()}
        self.origin = self._origin(description, cells)
        self._identity = self._digest(files)

    def key(self, point: Point) -> object:
        return self._identity, point

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        """None at all for a cell that `missing: drop` lets the recording lack."""
        samples = self._cells.get(point, [])[:size]
        for sample in samples if self._unfinished else ():
            if sample in self._unfinished:
                raise ClaimError(_ends_inside_thinking(sample))
        return samples

    @property
    def is_measured_whole(self) -> bool:
        samples = (each for own in self._cells.values() for each in own)
        return all(each.text == each.columns.get("completion", "") for each in samples)

    def _digest(self, files: Files) -> str:
        spec, setup = self.sweep.spec, self.sweep.setup
        reading = list(self.files.values()), spec.shape(files.text_digest), spec.columns, spec.generate
        # A direction is a place in `each_feature`, so another order gives the same point other rows.
        return digest(reading, self._features, setup.prompt_template, setup.thinks, self.origin.sampling)

    def _tables(self, files: Files) -> list[list[Row]]:
        spec, tables = self.sweep.spec, []
        readings: dict[object, set[int]] = {}
        for part in spec.recorded or ():
            rows = taken_rows(spec, part, files, self._problems)
            tables.append(rows)
            # Two arms from one reading of the same rows would agree by construction.
            reading = files.text_digest(part.file), part.rows, frozenset(renamed_columns(spec, part).items())
            earlier = readings.setdefault(reading, set())
            if twice := next((row for row in rows if row.number in earlier), None):
                self._problems.add(f"{twice.where} is taken twice; give each entry its own `where` or `columns`")
            if len(spec.files) > 1:
                earlier.update(row.number for row in rows)
        return tables

    def _sample_rows(self, placed: RowsByCell) -> RowsByCell:
        spec = self.sweep.spec
        cells = {
            point: sample_rows(spec, rows, self.units[point.prompt].text, self._problems)
            for point, rows in placed.items()
        }
        if spec.best or spec.repeats == "first":
            rows = _flattened(placed)
            self._left_out["unranked"] = sum(is_unranked(spec, row) for row in rows)
            self._left_out["repeats"] = len(rows) - self._left_out["unranked"] - sum(map(len, cells.values()))
        return cells

    def _steered(self, cells: RowsByCell) -> list[Row]:
        return [row for point, rows in cells.items() if self.sweep.steered_at(point.coefficient) for row in rows]

    def _verified(self, placement: Placement, cells: RowsByCell) -> dict[str, Any]:
        """Checks the rows against the sweep, and gives what they say of how they were made."""
        rows, columns = _flattened(cells), column_names(placement.rows)
        description = described(self.sweep, rows, self._steered(cells), self._problems)
        spec = self.sweep.spec
        for column in sorted(spec.ignored_columns.difference(columns)) if columns else ():
            self._problems.add(no_column(self.name, column, columns, "`ignore` names it"))
        if spec.best and columns and column_name(spec.best.column) not in columns and spec.missing == "drop":
            self._problems.add(no_column(self.name, column_name(spec.best.column), columns, "`best` names it"))
        if self._prompt_column:
            verify_own_prompts(self._prompt_column, self.name, cells, self._problems)
        verify_independent(self.sweep, self.name, columns, self._problems)
        verify_own_directions(self.sweep, cells, description, self._problems)
        verify_doses(self.sweep, placement.cells, placement.rows, known_columns(self.sweep), self._problems)
        self._verify_numbers(rows)
        self._verify_completions([row for row in rows if "completion" in row])
        if not self.sweep.generates:
            self._verify_nothing_was_generated(self._steered(cells))
        return description

    def _verify_numbers(self, rows: Sequence[Row]) -> None:
        lacks_value = is_blank_number if self.sweep.spec.missing == "drop" else lambda value: value in (None, "")
        present = set(column_names(rows)) - self.sweep.spec.ignored_columns
        for column in (column for column in (*NUMERIC_COLUMNS, "perturbation_norm") if column in present):
            for row in rows:
                if not lacks_value(row.get(column)):
                    self._problems.read(row, column, filled_number)

    def _verify_completions(self, rows: Sequence[Row]) -> None:
        drops = self.sweep.spec.missing == "drop"
        filled = [row for row in rows if not (drops and is_blank(row["completion"]))]
        texts = [self._problems.read(row, "completion", _text) or "" for row in filled]
        if rows and not any(map(str.strip, texts)) and self.sweep.generates:
            self._problems.add(f"{self.name}: every completion is empty; is the text in another column?")

    def _verify_nothing_was_generated(self, rows: Sequence[Row]) -> None:
        """The guard skips a sweep that only reads, so that key must not hide generated text from it."""
        if generated := next((row for row in rows if not is_blank(row.get("completion"))), None):
            self._problems.add(f"{generated.where} has a completion, but the sweep has `generate: false`")
        elif unnamed_completions(self.sweep, rows):
            hint = completion_hint(self.sweep, rows)
            self._problems.add(f"{rows[0].where} may have a completion, but the sweep has `generate: false`; {hint}")

    def _replies(self, tables: Sequence[Sequence[Row]]) -> dict[int, Reply]:
        with_text = ([row for row in table if isinstance(row.get("completion"), str)] for table in tables)
        with self._problems.noting():
            return changed_replies([TextRows(rows, list(map(_prompt, rows))) for rows in with_text], self.sweep.setup)
        return {}

    def _raise_any_problems(self, rows: Sequence[Row]) -> None:
        """What is wrong with a metric's column is that metric's error alone, but is told now if there are others."""
        if self._problems:
            verify_columns(self.sweep, self.sweep.measured, rows, self._problems)
        self._problems.raise_any()

    def _sample(self, point: Point, row: Row, replies: Mapping[int, Reply]) -> Sample:
        text = row.get("completion")
        reply = replies.get(id(row)) or Reply(None, text if isinstance(text, str) else "")
        prompt = _prompt(row) or self.units[point.prompt].text
        sample = Sample(
            prompt, reply.answer, row, row.where, thinking=reply.thinking, is_stand_in=is_stand_in(reply.answer, row)
        )
        if not reply.finished:
            self._unfinished.add(sample)
        return sample

    def _has_completions(self, rows: Sequence[Row]) -> bool:
        """Where another column may hold them, the guard asks for it, and is not lifted."""
        has_own = any(isinstance(row.get("completion"), str) for row in rows)
        return has_own or bool(unnamed_completions(self.sweep, rows))

    def _origin(self, description: dict[str, Any], cells: RowsByCell) -> Origin:
        acting, setup = self.sweep.steering, self.sweep.setup
        features = description.get("features") or description.get("feature") or [0]
        weights = list((acting.features or {}).values()) or [1.0] * len(features)
        states_norms = "perturbation_norm" in next(iter(_flattened(cells)), ())
        adds = acting.how.adds and not acting.also and not acting.intervention
        adds = adds and (acting.scale != "activation" or states_norms)  # only the SAE knows that unit
        is_known = acting.direction_norm or states_norms
        steered = self._steered(cells)
        plain = [row for point, rows in cells.items() if not self.sweep.steered_at(point.coefficient) for row in rows]
        return Origin(
            evidence="recorded",
            model=self.sweep.stated_model | ({"id": description["model"]} if "model" in description else {}),
            sae=setup.sae.name if setup.sae else description.get("release"),
            layers=tuple(description.get("layer", ())),
            hooks=tuple(description.get("hook_points", ())),
            sampling={key: description[key] for key in SAMPLING_NUMBERS if key in description},
            norms=self._norms(acting.direction_norm or math.hypot(*weights), cells) if adds else None,
            norm_is_guess=adds and not is_known and (len(weights) > 1 or bool(acting.vector)),
            norms_are_relative=acting.scale == "residual" and not states_norms,
            features=self._features,
            files=self.files,
            system=self._system,
            prompts=self._prompts,
            has_completions=self._has_completions(steered or plain),
            has_textless_baseline=bool(steered and plain)
            and self._has_completions(steered) > self._has_completions(plain),
            has_damage=Damage().column in column_names(steered),
            first_words=len({point.prompt for point in marked(cells, NO_BOS_COLUMN)}),
            silent=tuple(sorted({point.direction for point in marked(cells, SILENT_COLUMN)})),
            left_out={cause: count for cause, count in self._left_out.items() if count},
        )

    def _norms(self, length: float, cells: RowsByCell) -> tuple[float, ...]:
        """An export says how long the added vector was. Otherwise it follows from the direction's length."""
        stated = {point.coefficient: rows[0].get("perturbation_norm") for point, rows in cells.items() if rows}
        return tuple(
            round(abs(at) * length, 6) if is_blank_number(stated.get(at)) else filled_number(stated[at])
            for at in self.sweep.coefficients
        )
