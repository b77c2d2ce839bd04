"""A sweep's samples as a recording that `recorded:` reads back."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from octopus_check.common.errors import ClaimError
from octopus_check.common.files import write_text
from octopus_check.evidence.recording import NUMERIC_COLUMNS
from octopus_check.evidence.tables import EXPORT_FORMAT, FORMAT_COLUMN, FORMULA_START
from octopus_check.metrics.numeric import Nll, column_value
from octopus_check.run.session import Session
from octopus_check.studies.claims import Claim, Sweep

Row = dict[str, Any]


def _description(sweep: Sweep, session: Session) -> Row:
    origin, acting = session.store.source(sweep).origin, sweep.steering
    row: Row = {
        "model": origin.model.get("id"),
        "revision": origin.model.get("revision"),
        **origin.sampling,
        "seed": origin.seed,
    }
    if sweep.spec.steers:
        row |= {"mode": acting.mode, "positions": acting.positions, "scale": acting.scale}
        row |= {"features": sorted(sweep.spec.features or ()), "layer": [] if acting.also else list(origin.layers)}
    if (sae := sweep.setup.sae) and sae.release:
        row |= {"release": sae.release, "sae_id": sae.id}
    return {name: value for name, value in row.items() if value not in (None, [])}


def rows_of(session: Session, claim: Claim, sweep: Sweep) -> list[Row]:
    """The whole sweep. What the cache lacks is generated."""
    cells = session.samples(session.whole(claim, sweep.name))
    listed = [(point, index, sample) for point, samples in cells.items() for index, sample in enumerate(samples)]
    origin, description = session.store.source(sweep).origin, _description(sweep, session)
    rows = []
    for point, index, sample in listed:
        row: Row = {
            "prompt": sample.prompt,
            "coefficient": point.coefficient,
            "sample_idx": index,
            "completion": sample.text,
        }
        if sample.thinking is not None:
            row["thinking"] = sample.thinking
        if not point.coefficient and sweep.steered_at(0):  # so that nobody takes it for a baseline
            row["steered"] = True
        if sweep.spec.random:
            row["direction_idx"] = point.direction
        if origin.norms and not (origin.norm_is_guess or origin.norms_are_relative):
            row["perturbation_norm"] = origin.norms[sweep.coefficients.index(point.coefficient)]
        measured = [name for name in NUMERIC_COLUMNS if sample.columns.get(name) not in (None, "")]
        rows.append(
            row | {name: column_value(sample, name) for name in measured} | description | {FORMAT_COLUMN: EXPORT_FORMAT}
        )
    metrics = [metric for bound in claim.checks for metric in bound.metrics]
    nll = next((leaf for metric in metrics for leaf in claim.registry.leaves(metric) if isinstance(leaf, Nll)), None)
    if nll and origin.evidence == "live":  # whoever reads the recording has no model to score it with
        for row, value in zip(
            rows, session.store.meter(claim, [sample for _, _, sample in listed]).values(nll), strict=True
        ):
            row["nll"] = value
    return rows


def _csv(rows: list[Row]) -> str:
    def guarded(value: Any) -> Any:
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


def export(session: Session, claim: Claim, sweep: Sweep, path: Path) -> int:
    if (writer := WRITERS.get(path.suffix.lower())) is None:
        raise ClaimError(f"{path}: a recording's name ends in one of {', '.join(WRITERS)}")
    rows = rows_of(session, claim, sweep)
    write_text(path, writer(rows))
    return len(rows)
