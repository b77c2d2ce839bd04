"""A sweep's samples from recorded rows, which must be whole and must agree with the sweep."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.samples import Point, Sample, prompt_id
from octopus_check.evidence.baselines import require_no_dose_column, require_unsteered
from octopus_check.evidence.completions import replies
from octopus_check.evidence.origin import REPEAT_CHARACTERS, Origin
from octopus_check.evidence.tables import Row
from octopus_check.metrics.numeric import column_name
from octopus_check.parsing.settings import SamplingSpec
from octopus_check.parsing.values import feature, number, whole
from octopus_check.studies.claims import Sweep

NUMERIC_COLUMNS = ("nll", "norm_ratio", "cosine")


def _features(value: Any) -> list[int]:
    listed = value if isinstance(value, list) else re.split(r"[\s,;+]+", str(value).strip("[]() "))
    return sorted(feature(each) for each in listed if each != "")


def _layers(value: Any) -> list[int]:
    return sorted(map(whole, value if isinstance(value, list) else str(value).strip("[]").split(",")))


# Columns in which a recording describes itself, and how each is read.
SELF_DESCRIPTION: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("model", "release", "sae_id", "mode", "positions", "scale"), lambda value: str(value).strip()),
    **dict.fromkeys(SamplingSpec.model_fields, lambda value: int(n) if (n := number(value)).is_integer() else n),
    "feature": _features,
    "features": _features,
    "layer": _layers,
}


def _stated(sweep: Sweep) -> dict[str, Any]:
    spec, setup = sweep.spec, sweep.setup
    stated: dict[str, Any] = setup.sampling.stated()
    if setup.model:
        stated["model"] = setup.model.id.name
    if setup.sae and setup.sae.release:
        stated |= {"release": setup.sae.release, "sae_id": setup.sae.id}
    if layers := sweep.stated_layers:
        stated["layer"] = list(layers)
    if spec.steers:
        acting = sweep.steering
        stated |= {"mode": acting.mode, "positions": acting.positions, "scale": acting.scale}
        stated["feature"] = stated["features"] = sorted(spec.features or ())
    return stated


def _read(row: Row, column: str, read: Callable[[Any], Any]) -> Any:
    where, values = row
    if column not in values:
        raise ClaimError(
            f"{where}: no column {column!r} among {', '.join(values)}; the sweep's `columns` can rename one"
        )
    try:
        return read(values[column])
    except ValueError as error:
        problem = "has no value" if values[column] in (None, "") else error
        raise ClaimError(f"{where}: {column}: {problem}") from error


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not text")
    return value


def _is_blank(value: Any) -> bool:
    return value is None or value == ""


def renamed_columns(sweep: Sweep) -> dict[str, str]:
    return {column_name(ours): column_name(theirs) for ours, theirs in sweep.spec.columns.items()}


def _renamed(row: Row, renamed: Mapping[str, str]) -> Row:
    return row[0], row[1] | {ours: _read(row, theirs, lambda value: value) for ours, theirs in renamed.items()}


def _ends_inside_thinking(sample: Sample) -> str:
    return (
        f"{sample.where}: the completion ends inside the model's thinking ({(sample.thinking or '')[-60:]!r}), "
        "so there is no answer to measure. Record it with more new tokens, or if thinking was off, say so with "
        "`chat: {enable_thinking: false}`"
    )


class RecordedSweep:
    def __init__(
        self, sweep: Sweep, tables: Sequence[Sequence[Row]], files: dict[str, str], prompts: Mapping[str, str]
    ) -> None:
        """`tables` are each file's rows, and `prompts` gives a label for each prompt id of the sweep."""
        self.sweep, self.files, self.prompts, self.name = sweep, files, prompts, ", ".join(files)
        renamed = renamed_columns(sweep)
        tables = [[_renamed(row, renamed) for row in table] for table in tables]
        rows = [row for table in tables for row in table]
        self._identity = tuple(files.values()), tuple(renamed.items()), sweep.setup.prompt_template, sweep.setup.thinks
        used = [(place, row) for row in rows if (place := self._place(row))]
        self._require_true_baseline([row for (at, _), row in used if not sweep.steered_at(at)], rows)
        self._replies = replies(tables, sweep.setup)
        described = self._described(
            [row for _, row in used], [row for (at, _), row in used if self.sweep.steered_at(at)]
        )
        self._cells = self._grouped(used)
        self._require_whole(rows)
        if not any(values["completion"].strip() for _, (_, values) in used):
            raise ClaimError(f"{self.name}: every completion is empty; is the text in another column?")
        self.origin = self._origin(described)

    def key(self, point: Point) -> object:
        return self._identity, point, tuple(self.origin.sampling.items())

    def samples(self, point: Point, size: int | None) -> list[Sample]:
        samples = self._cells[point][:size]
        for sample in samples:
            if not self._replies[sample.where].finished:
                raise ClaimError(_ends_inside_thinking(sample))
        return samples

    @property
    def is_measured_whole(self) -> bool:
        """Whether each answer is its whole recorded completion, with no thinking and no echo."""
        return all(each.text == each.columns["completion"] for samples in self._cells.values() for each in samples)

    def _require_true_baseline(self, baseline: list[Row], rows: list[Row]) -> None:
        if doseless := [row for row in baseline if "coefficient" not in row[1]]:
            require_no_dose_column(doseless, self.sweep.name)
        require_unsteered(baseline, rows, self.sweep.name, ablates=self.sweep.spec.mode == "ablate")

    def _place(self, row: Row) -> tuple[float, str] | None:
        unsteered = "coefficient" not in row[1] and self.sweep.coefficients == (0,)
        prompt = prompt_id(_read(row, "prompt", _text))
        coefficient = 0.0 if unsteered else _read(row, "coefficient", number)
        return (coefficient, prompt) if coefficient in self.sweep.coefficients and prompt in self.prompts else None

    def _described(self, rows: list[Row], steered: list[Row]) -> dict[str, Any]:
        """What the rows say of themselves. They must agree with each other and with the sweep."""
        stated = _stated(self.sweep)
        found: dict[str, Any] = {}
        for column, read in SELF_DESCRIPTION.items():
            # A baseline is the same for all features, so its rows may name any.
            relevant = rows if column == "model" or column in SamplingSpec.model_fields else steered
            first_rows = {str(row[1][column]): row for row in reversed(relevant) if not _is_blank(row[1].get(column))}
            for row in first_rows.values():
                value = _read(row, column, read)
                if value != (expected := stated.get(column, found.setdefault(column, value))):
                    source = f"sweep {self.sweep.name!r} has" if column in stated else "another row has"
                    raise ClaimError(
                        f"{row[0]}: its {column} is {value}, but {source} {expected if expected != [] else 'none'}"
                    )
        return found | stated

    def _directions(self, rows: list[Row]) -> list[int]:
        wanted = self.sweep.spec.random
        labels = [
            _read(row, "direction_idx", whole) if wanted or not _is_blank(row[1].get("direction_idx")) else 0
            for row in rows
        ]
        numbers = {label: index for index, label in enumerate(sorted(set(labels)))}
        if rows and len(numbers) != (wanted or 1):
            says = f"`random: {wanted}`" if wanted else "no `random`"
            raise ClaimError(f"{self.name} has {len(numbers)} directions, but sweep {self.sweep.name!r} has {says}")
        return [numbers[label] for label in labels]

    def _grouped(self, used: list[tuple[tuple[float, str], Row]]) -> dict[Point, list[Sample]]:
        cells: dict[Point, dict[int, Sample]] = {}
        unnumbered: dict[tuple[Point, str], str] = {}
        for ((coefficient, prompt), row), direction in zip(
            used, self._directions([row for _, row in used]), strict=True
        ):
            where, values = row
            point, text = Point(coefficient, direction, prompt), _read(row, "completion", _text)
            cell = cells.setdefault(point, {})
            for column in NUMERIC_COLUMNS:
                if not _is_blank(values.get(column)):
                    _read(row, column, number)
            if "sample_idx" in values:
                index = _read(row, "sample_idx", whole)
                first = cell[index].where if index in cell else where
            else:
                index = len(cell)
                first = unnumbered.setdefault((point, text), where) if len(text) >= REPEAT_CHARACTERS else where
            if first != where:
                raise ClaimError(f"{where}: duplicates {first}; each sample of a cell needs its own `sample_idx`")
            reply = self._replies[where]
            cell[index] = Sample(values["prompt"], reply.answer, values, where, thinking=reply.thinking)
        return {point: [cell[index] for index in sorted(cell)] for point, cell in cells.items()}

    def _require_whole(self, rows: list[Row]) -> None:
        spec, sizes = self.sweep.spec.samples, Counter(map(len, self._cells.values()))
        wanted = spec.most if spec else max(sizes, default=1)
        for point in self.sweep.points(self.sweep.coefficients, list(self.prompts)):
            count = len(self._cells.get(point, ()))
            if count == wanted or (count > wanted and spec and not spec.exactly):
                continue
            cell = f"coefficient {point.coefficient:g} and prompt {self.prompts[point.prompt]!r}"
            cell += f" in direction {point.direction}" * bool(self.sweep.spec.random)
            if not count:
                raise ClaimError(f"{self.name} has no rows for {cell}; {self._instead(point, rows)}")
            against = f"sweep {self.sweep.name!r} asks for" if spec else "other cells have"
            raise ClaimError(
                f"{self.name} has {count} samples for {cell}, but {against} {wanted}. "
                "If its cells are meant to be unequal, write `samples: {min: N}`"
            )

    def _instead(self, point: Point, rows: list[Row]) -> str:
        prompts = sorted({values["prompt"] for _, values in rows})
        if prompts and point.prompt not in map(prompt_id, prompts):
            return f"its nearest prompt is {difflib.get_close_matches(self.prompts[point.prompt], prompts, 1, 0)[0]!r}"
        found = sorted({str(values.get("coefficient")) for _, values in rows})
        return f"its coefficients are {', '.join(found[:20]) or 'none'}"

    def _origin(self, described: dict[str, Any]) -> Origin:
        acting, setup = self.sweep.steering, self.sweep.setup
        weights = list((acting.features or {}).values()) or [1.0] * len(
            described.get("features") or described.get("feature") or [0]
        )
        length = acting.direction_norm or math.hypot(*weights)
        adds, first = acting.mode == "add" and not acting.also, next(iter(self._cells.values()))[0]
        known = acting.direction_norm or "perturbation_norm" in first.columns
        return Origin(
            evidence="recorded",
            model=self.sweep.stated_model | ({"id": described["model"]} if "model" in described else {}),
            sae=setup.sae.name if setup.sae and setup.has_sae else described.get("release"),
            layers=tuple(described.get("layer", ())),
            sampling={key: described[key] for key in SamplingSpec.model_fields if key in described},
            norms=self._norms(length) if adds else None,
            norm_is_guess=adds and not known and (len(weights) > 1 or bool(acting.vector)),
            norms_are_relative=acting.scale == "residual" and "perturbation_norm" not in first.columns,
            files=self.files,
        )

    def _norms(self, length: float) -> tuple[float, ...]:
        """An export says how long the added vector was. Otherwise it follows from the direction's length."""
        firsts = {point.coefficient: samples[0] for point, samples in self._cells.items()}
        return tuple(
            round(abs(at) * length, 6)
            if _is_blank(firsts[at].columns.get("perturbation_norm"))
            else _read((firsts[at].where, dict(firsts[at].columns)), "perturbation_norm", number)
            for at in self.sweep.coefficients
        )
