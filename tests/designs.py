"""Recordings with known values, for checks on populations, chosen doses and exact values."""

import json

from octopus_check import Session
from tests.studies import HIT, LOOP, MANY, MISS

DEV, TEST = MANY[:16], MANY[16:]
SCORE = {"score": {"column": "score"}}


def cell(prompt, coefficient, hits, samples=4, broken=False, **columns):
    return [
        {
            "prompt": prompt,
            "coefficient": coefficient,
            "sample_idx": index,
            "completion": (HIT if index < hits else MISS).format(index) + LOOP * broken,
            **columns,
        }
        for index in range(samples)
    ]


def configured(study):
    study.configure(prompts={"all": MANY, "dev": DEV, "test": TEST, "one": MANY[:1]}, metrics=SCORE)
    return study


def judged(study, **options):
    result = study.result(**options)
    assert result.verdict != "error", result.grounds
    return result


def same_from_the_lock(study):
    """The result, once the lock has been shown to give it too."""
    [fresh] = study.run(update_lock=True).checks
    assert fresh.verdict != "error", fresh.grounds
    locked = judged(study, evidence="lock")
    assert (locked.verdict, locked.cells, locked.features) == (fresh.verdict, fresh.cells, fresh.features)
    assert (locked.notes, locked.remarks) == (fresh.notes, fresh.remarks)
    return fresh


def planned(study):
    with Session() as session:
        [plan], _ = session.plan([bound for claim in session.claims(study.folder)[0] for bound in claim.checks])
    assert plan.evidence != "error", plan.detects
    return plan


def charts(study):
    with Session() as session:
        session.run(study.folder)
        return session.page_data().claims[0].charts


def text(lines):
    return "\n".join(lines)


def edit_lock(study, edit):
    lock = json.loads((study.folder / "octopus.lock").read_text())
    for sweep in lock.get("sweeps", {}).values():
        edit(sweep)
    study.write("octopus.lock", lock)


def without_unbroken_tallies(sweep):
    sweep["metrics"] = {name: each for name, each in sweep["metrics"].items() if "without what" not in name}
