"""Recordings and tables in the shapes and formats that authors release."""

import csv
import io
import json

from octopus_check import Session
from tests.support.studies import rows

TABLE = [
    {"Layer": layer, "Feature": feature, "Type": kind, "A": feature % 4 > 0, "B": feature % 4 == 0, "val": feature % 3}
    for kind in ("res", "mlp")
    for layer in (1, 2)
    for feature in range(20)
]
WITH_BLANKS = [TABLE[0] | {"A": ""}, TABLE[1] | {"A": "NaN"}, *TABLE[2:]]


def as_csv(table, delimiter=",", columns=None):
    text = io.StringIO()
    writer = csv.DictWriter(text, columns or list(table[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue()


def export_all(study, kind):
    with Session() as session:
        [claim], _ = session.claims(study.folder)
        for name, sweep in claim.sweeps.items():
            session.export(claim, sweep, study.folder / f"{name}.{kind}")


def condition(hits, broken=False, text="response", **columns):
    """One condition's rows, with a judge's score and no coefficient."""
    return [
        {"prompt": row["prompt"], "score": int(row["sample_idx"] < hits), **columns}
        | ({text: row["completion"]} if text else {})
        for row in rows({0: hits}, broken=[0] * broken)
    ]


def counts(result):
    assert result.verdict != "error", result.grounds
    return [(cell.k, cell.n) for cell in result.cells]


def nested(table):
    by_prompt = {}
    for row in table:
        by_prompt.setdefault(row["prompt"], []).append({"score": row["score"]})
    return by_prompt


def json_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items).encode()


ARMS = {0: condition(1, text=None), 0.4: condition(11, text=None)}
ITEMS = [
    {"prompt": prompt, "samples": own, "dose": dose} for dose in ARMS for prompt, own in nested(ARMS[dose]).items()
]
