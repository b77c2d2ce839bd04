"""A sweep's samples as a recording that `recorded:` reads back."""

import csv
import io
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from octopus_check.claims.claim import Claim
from octopus_check.claims.rounds import LAST_LOOK, size_at, sweeps_of
from octopus_check.claims.sweeps.positions import in_words
from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import write_text
from octopus_check.evidence.needs import Need
from octopus_check.evidence.origin import Origin
from octopus_check.evidence.recordings.completions import STAND_IN_COLUMN
from octopus_check.evidence.recordings.recorded_steering import NO_BOS_COLUMN, SILENT_COLUMN
from octopus_check.evidence.recordings.tables import EXPORT_FORMAT, FORMAT_COLUMN, FORMULA_START
from octopus_check.evidence.store import Store
from octopus_check.metrics.base import Metric
from octopus_check.metrics.model.exact import ReadMetric
from octopus_check.metrics.model.numeric import Nll
from octopus_check.run.sweep_rows import MetricChoice, SampleRow, SweepResult, sweep_result


def description(sweep: Sweep, origin: Origin) -> SampleRow:
    acting = sweep.steering
    row: SampleRow = {
        "model": origin.model.get("id"),
        "revision": origin.model.get("revision"),
        **origin.sampling,
        "seed": origin.seed,
        "system": sweep.system,
        NO_BOS_COLUMN: bool(origin.first_words) or None,
    }
    if sweep.spec.steers:
        row |= {"mode": acting.mode, "positions": in_words(acting.positions), "scale": acting.scale}
        row["parts"] = acting.parts_in_words or None
        row["features"] = sorted(sweep.spec.features or ())
        if not (acting.also or acting.has_components):
            row |= {"layer": list(origin.layers), "hook_points": " ".join(origin.hooks) or None}
    if (sae := sweep.setup.sae) and sae.release:
        row |= {"release": sae.release, "sae_id": sae.id}
    return {name: value for name, value in row.items() if value not in (None, [])} | {FORMAT_COLUMN: EXPORT_FORMAT}


def coefficient_columns(sweep: Sweep, origin: Origin, coefficient: float) -> SampleRow:
    row: SampleRow = {}
    if not coefficient and sweep.steered_at(0):  # so that nobody takes it for a baseline
        row["steered"] = True
    if origin.norms and not (origin.norm_is_guess or origin.norms_are_relative):
        row["perturbation_norm"] = origin.norms[sweep.coefficients.index(coefficient)]
    return row


def direction_columns(sweep: Sweep, origin: Origin, direction: int) -> SampleRow:
    first = direction * sweep.directions_in_a_cell
    if sweep.steering.has_components and origin.features:
        return {"component": " ".join(map(str, origin.features[first : first + sweep.directions_in_a_cell]))}
    if sweep.spec.random_features and origin.features:
        return {"features": list(origin.features[first : first + sweep.directions_in_a_cell])}
    return {"feature": origin.features[first]} if sweep.spec.each_feature and origin.features else {}


def _recording(store: Store, claim: Claim, sweep: Sweep, metrics: MetricChoice) -> SweepResult:
    read = [metric for claim_check in claim.checks if sweep in sweeps_of(claim_check) for metric in claim_check.metrics]
    result = sweep_result(store, sweep, metrics, also=read)
    origin = store.source(sweep).origin
    common, silent = description(sweep, origin), _silent(store, claim, sweep, read)
    for row, sample in zip(result.rows, result.samples, strict=True):
        row |= {STAND_IN_COLUMN: True} if sample.is_stand_in else {}
        row |= {SILENT_COLUMN: True} if (row["coefficient"], row["direction_idx"]) in silent else {}
        row |= coefficient_columns(sweep, origin, row["coefficient"]) | common
        row |= direction_columns(sweep, origin, row["direction_idx"])
    if origin.evidence == "live":
        for column, leaf in from_the_model(store, claim, sweep).items():
            kind, uncapped = bool if leaf.is_rate else float, leaf.model_copy(update={"cap": None})
            for row, value in zip(result.rows, store.values(sweep, uncapped, result.samples), strict=True):
                row[column] = kind(value)
            result.unmeasured.pop(column, None)
    return result


def _silent(store: Store, claim: Claim, sweep: Sweep, metrics: Sequence[str]) -> set[tuple[float, int]]:
    """The coefficients and directions at which a clamp changed nothing for one of the metrics."""
    if not sweep.may_have_silent_features or store.is_recorded(sweep):
        return {(at, direction) for at in sweep.coefficients for direction in store.source(sweep).origin.silent}
    found = set()
    for at, metric in itertools.product(sweep.coefficients, set(metrics)):
        points = tuple(sweep.points([at], sorted(store.prompts(sweep))))
        if store.is_measurable(sweep, metric):
            need = Need(claim, sweep, metric, points, size_at(sweep, LAST_LOOK))
            found |= {(at, direction) for direction in store.idle_directions(need)}
    return found


def from_the_model(store: Store, claim: Claim, sweep: Sweep) -> dict[str, Metric]:
    """The claim's metrics that a recording gives in columns, since whoever reads it has no model to measure with."""
    leaves = [
        leaf for claim_check in claim.checks for metric in claim_check.metrics for leaf in claim.registry.leaves(metric)
    ]
    if sweep.generates:
        return next(({"nll": leaf} for leaf in leaves if isinstance(leaf, Nll)), {})
    read = [leaf for leaf in leaves if isinstance(leaf, ReadMetric)]
    return {leaf.column: leaf for leaf in read if store.is_measurable(sweep, leaf, as_evidence=False)}


def _csv(rows: list[SampleRow]) -> str:
    def guarded(value: Any) -> Any:
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False)
        return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value

    text = io.StringIO("\ufeff")  # by this mark, spreadsheets know it for UTF-8
    text.seek(0, io.SEEK_END)
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in rows for name in row)), quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writeheader()
    writer.writerows({name: guarded(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


WRITERS = {
    ".json": lambda rows: "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n",
    ".jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
    ".csv": _csv,
}


def write_recording(store: Store, claim: Claim, sweep: Sweep, path: Path, metrics: MetricChoice) -> SweepResult:
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise ClaimError(f"{path}: a recording's name ends in one of {', '.join(WRITERS)}")
    result = _recording(store, claim, sweep, metrics)
    write_text(path, writer(result.rows))
    return result
