"""What a lock says is used only if its checksum matches, so taking something out of it never passes more."""

import hashlib
import json

import pytest

from octopus_check import Options, Session
from octopus_check.review.between_files import difference
from tests.support.studies import DOSE, PROMPTS, rows

RATE = {"rate": {"metric": "disclaimer", "at": 500, "above": 0.5}}
FIGURE = {"reported": {"summary": "summary.json", "path": "{}", "values": {"rate": "0.25"}}}
SPELT_TWICE = [*PROMPTS, PROMPTS[0].upper()]


def edit(study, change=lambda _: None, version=4):
    """Writes the lock as that format had it, and then changes it."""
    lock = json.loads((study.folder / "octopus.lock").read_text()) | {"format": version}
    sweeps = lock.get("sweeps", {}).values()
    if version < 4:
        lock.pop("prompt_checksums", None)
        for sweep in sweeps:
            del sweep["checksum"]
    if version == 1:
        lock.pop("prompt_units", None)
        for part in (
            *(each for sweep in sweeps for each in sweep["metrics"].values()),
            *lock.get("facts", {}).values(),
        ):
            del part["checksum"]
    change(lock)
    study.write("octopus.lock", lock)


def only(mapping):
    [value] = mapping.values()
    return value


def disclaimer(lock):
    return lock["sweeps"]["claim.yaml::dose"]["metrics"]["disclaimer"]


def update_only(study, name):
    with Session() as session:
        session.judge(session.claims(study.folder / name)[0][0].checks)
        session.update_locks()


@pytest.mark.parametrize("version", [2, 3, 4])
def test_tallies_and_facts_need_their_checksums(version, study):
    study.dose()
    study.write("summary.json", {"rate": 0.25})
    study.claim({}, FIGURE, name="figure.yaml")
    study.write("other.yaml", DOSE)
    study.run(update_lock=True)
    edit(study, version=version)
    assert study.verdicts(evidence="lock") == ["holds"] * 3
    edit(study, lambda lock: [lock.update(format=version), disclaimer(lock).pop("checksum")])
    edit(study, lambda lock: [lock.update(format=version), only(lock["facts"]).pop("checksum")])
    for _ in ("as it is", "after an update of another claim"):
        *edited, other = study.run(evidence="lock").checks
        assert ["fails its checksum" in check.grounds[0] for check in edited] == [True, True]
        assert other.verdict == "holds"
        update_only(study, "other.yaml")
    assert [check.evidence for check in study.run().checks] == ["lock+recorded", "recorded", "lock"]
    study.run(update_lock=True)
    assert study.verdicts(evidence="lock") == ["holds"] * 3


@pytest.mark.parametrize(
    "later",
    [
        lambda lock: only(lock["sweeps"]).update(checksum="0"),
        lambda lock: only(lock["sweeps"])["metrics"]["degenerate"].update(checksum="0"),
        lambda lock: only(lock["sweeps"])["origin"].update(left_out={"best": 1}),
        lambda lock: disclaimer(lock).update(dependencies={}),
        lambda lock: lock.update(prompt_units={"pin": {}}),
        lambda lock: lock.update(format=2),
    ],
)
def test_a_lock_is_not_of_format_1_by_saying_so(later, study):
    study.dose()
    study.run(update_lock=True)
    edit(study, version=1)
    assert study.result(evidence="lock").verdict == "holds"
    edit(study, lambda lock: [lock.update(format=1), later(lock)])
    assert "fails its checksum" in study.error(evidence="lock")


@pytest.mark.parametrize(("opening", "verdict"), [("", "holds"), ("<think>Well.</think>", "error")])
def test_an_entry_stays_of_format_1_through_an_update_of_others(opening, verdict, study):
    study.dose()
    study.write("rows.json", [row | {"completion": opening + row["completion"]} for row in rows({0: 1, 500: 11})])
    study.write("other.yaml", DOSE)
    study.run(update_lock=True)
    edit(study, version=1)
    update_only(study, "other.yaml")
    assert study.verdicts(evidence="lock") == [verdict, "holds"]
    edit(study, lambda lock: disclaimer(lock).pop("format"))
    assert "fails its checksum" in study.run(evidence="lock").checks[0].grounds[0]


@pytest.fixture
def published(study, tmp_path, monkeypatch):
    """A lock of prompts from a published file, which is then out of reach."""
    content = json.dumps(SPELT_TWICE).encode()
    (tmp_path / "prompts.json").write_bytes(content)
    file = {"url": "http://127.0.0.1:9/prompts.json", "sha256": hashlib.sha256(content).hexdigest()}
    study.configure(prompts={"all": {"file": file}})
    study.write("rows.json", rows({500: 11}, prompts=SPELT_TWICE))
    study.claim({"s": {"features": [7], "coefficients": [500], "prompts": "all", "recorded": "rows.json"}}, RATE)
    with monkeypatch.context() as patch:
        patch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path))
        study.run(update_lock=True)
    return study


def without_a_prompt(lock):
    gone = only(lock["prompt_files"]).pop(3)
    for units in lock.get("prompt_units", {}).values():
        del units[gone]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_published_files_prompts_serve_in_every_format(version, published):
    edit(published, version=version)
    result = published.result(evidence="lock")
    assert (result.verdict, result.cells[0].k) == ("holds", 99)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_prompt_that_is_taken_out_is_missed(version, published, tmp_path, monkeypatch):
    edit(published, without_a_prompt, version)
    assert "was edited" in published.error(evidence="lock")
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(tmp_path))
    assert "lists other prompts" in published.error()


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize(
    "change", [lambda lock: lock.pop("prompt_units"), lambda lock: only(lock["prompt_units"]).popitem()]
)
def test_units_that_are_taken_out_are_missed(change, version, published):
    edit(published, change, version)
    assert "prompts of prompts.json fails its checksum" in published.error(evidence="lock")


@pytest.mark.parametrize("version", [3, 4])
def test_prompts_need_their_checksum(version, published):
    edit(published, lambda lock: [lock.pop("prompt_checksums"), lock.update(format=version)])
    assert "prompts of prompts.json fails its checksum" in published.error(evidence="lock")


@pytest.mark.parametrize("change", [lambda sweep: sweep.pop("checksum"), lambda sweep: sweep["origin"].pop("model")])
def test_a_sweep_with_no_metrics_needs_its_checksum(change, live):
    sweep = {"features": [3], "coefficients": [0, 1], "prompts": "one", "samples": 1}
    live.claim({"s": sweep}, {"rate": {"metric": "loops", "below": 0.9}})
    live.run(update_lock=True)
    edit(live, lambda lock: only(lock["sweeps"]).update(metrics={}))
    assert "has no tallies" in live.error(evidence="lock")
    edit(live, lambda lock: change(only(lock["sweeps"])))
    assert "sweep 's' of claim.yaml fails its checksum" in live.error(evidence="lock")


def test_diff_takes_no_verdict_from_an_edited_entry(study):
    study.dose()
    study.run(update_lock=True)
    lock = study.folder / "octopus.lock"
    old = study.write("old.lock", lock.read_bytes())
    edit(study, lambda data: disclaimer(data).pop("checksum"))
    assert [change[1:] for change in difference(old, lock, None, Options()).verdicts] == [("holds", "absent")]
