"""Recordings with known values, and claims on them: comparisons, populations, chosen doses and exact values."""

import json

import numpy as np

from octopus_check import Session
from tests.support.studies import HIT, LOOP, MANY, MISS

DEV, TEST = MANY[:16], MANY[16:]
SCORE = {"score": {"column": "score"}}
UP = {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}
VERSUS = {"metric": "disclaimer", "of": "a", "over": "b"}
POPULATION = list(range(100, 110))
RISES = {"metric": "disclaimer", "of": {"sweep": "each", "at": 1}, "over": {"sweep": "each", "at": 0}, "by": 0.1}
DOSES = [1, 2, 3]
CHOSEN = {"prompts": "test", "choose": "dev"}
SIDES = {"metric": "score", "of": {"prompts": "yes"}, "from": {"prompts": "no"}}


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
        [plan], _ = session.plan(
            [claim_check for claim in session.claims(study.folder)[0] for claim_check in claim.checks]
        )
    assert plan.evidence != "error", plan.detects
    return plan


def charts(study):
    with Session() as session:
        session.run(study.folder)
        return session.page_data().claims[0].charts


def text(lines):
    return "\n".join(lines)


def without_unbroken_tallies(sweep):
    sweep["metrics"] = {name: each for name, each in sweep["metrics"].items() if "without what" not in name}


def edit_lock(study, change, as_format_1=False):
    path = study.folder / "octopus.lock"
    data = json.loads(path.read_text())
    for sweep in data.get("sweeps", {}).values():
        change(sweep)
        for part in (sweep, *sweep["metrics"].values()) if as_format_1 else ():
            del part["checksum"]
            part.pop("dependencies", None)
    path.write_text(json.dumps(data | {"format": 1} if as_format_1 else data))


def recorded(study, name, table, **keys):
    study.write(f"{name}.json", table)
    coefficients = sorted({row["coefficient"] for row in table})
    return {"coefficients": coefficients, "prompts": "all", "recorded": f"{name}.json", **keys}


def population(study, hits, broken=(), features=POPULATION, name="each", baseline=0):
    """`hits` are each feature's of 4, when it is steered."""
    rows = [
        row
        for index, own in enumerate(hits)
        for prompt in TEST
        for at, count in ((0, baseline), (1, own))
        for row in cell(prompt, at, count, broken=bool(at) and index in broken, direction_idx=index)
    ]
    configured(study).write(f"{name}.json", rows)
    return {name: {"each_feature": features, "coefficients": [0, 1], "prompts": "test", "recorded": f"{name}.json"}}


def claim_share(study, hits, broken=(), share="50%"):
    study.claim(population(study, hits, broken), {"exceeds": RISES | {"share_of_features": share}})


def dosed_method(study, name, dev, test, broken=(), broken_on_test=(), feature=7, **columns):
    """`dev` and `test` are the hits of 4 at each dose."""
    sets = ((DEV, dev, broken), (TEST, test, broken_on_test))
    rows = [
        row
        for prompts, hits, own in sets
        for at, count in zip(DOSES, hits, strict=True)
        for prompt in prompts
        for row in cell(prompt, at, count, broken=at in own, **columns)
    ]
    configured(study).write(f"{name}.json", rows)
    keys = {"features": [feature], "coefficients": DOSES, "prompts": ["dev", "test"], "recorded": f"{name}.json"}
    return {name: keys}, rows


def claim_chosen_rate(study, dev, test, end=None, **more):
    sweeps, _ = dosed_method(study, "a", dev, test, **more)
    study.claim(sweeps, {"rate": {"metric": "disclaimer", **CHOSEN, **(end or {"above": "50%"})}})


def claim_separation(study, yes, no, generate=False, metrics=SCORE, **keys):
    """Each prompt's values, on either side."""
    sets = {"yes": [f"yes {at}" for at in range(len(yes))], "no": [f"no {at}" for at in range(len(no))]}
    study.configure(prompts=sets, metrics=metrics)
    rows = [
        {"prompt": prompt, "score": value} | ({"completion": f"answer {index}"} if generate else {})
        for prompt, own in zip(sets["yes"] + sets["no"], [*yes, *no], strict=True)
        for index, value in enumerate(np.atleast_1d(own).tolist())
    ]
    study.write("rows.json", rows)
    sweep = {"generate": generate, "prompts": ["yes", "no"], "recorded": "rows.json"}
    study.claim({"texts": sweep}, {"separates": SIDES | keys})
