"""A fault ends only the checks that it belongs to, and can be traced."""

import json
import logging
from pathlib import Path

import pytest

from octopus_check import Session
from octopus_check.checks.comparisons import Exceeds
from octopus_check.evidence import inputs
from octopus_check.metrics.text.lemmas import Lemmas
from tests.support.servers import JUDGE_KEY
from tests.support.studies import DOSE, cli

NOUNS = "  - rate: {metric: nouns, at: 0, below: 50%}\nmetrics: {nouns: {lemmas: [cat]}}"
OWN = "  - rate: {metric: own, at: 0, below: 50%}\nmetrics: {own: {python: 'mine.py:own'}}"


def raising(error):
    def faulty_step(*_):
        raise error

    return faulty_step


@pytest.mark.parametrize("error", [RuntimeError("boom"), SystemExit(0), pytest.skip.Exception("boom")], ids=repr)
def test_a_batched_metric_that_raises_ends_only_its_own_checks(error, study, monkeypatch):
    study.dose()
    study.write("claim.yaml", DOSE + NOUNS)
    monkeypatch.setattr(Lemmas, "measure", raising(error))
    sound, faulty = study.run(update_lock=True).checks
    assert (sound.verdict, faulty.verdict, faulty.traceback) == ("holds", "error", None)
    assert faulty.grounds[0].startswith(f"unexpected {type(error).__name__}")
    assert study.verdicts(evidence="lock") == ["holds", "error"]
    assert "in faulty_step" in study.run(traceback=True).checks[1].traceback


def test_an_interrupt_still_stops_the_run(study, monkeypatch):
    study.dose()
    study.write("claim.yaml", DOSE + NOUNS)
    monkeypatch.setattr(Lemmas, "measure", raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        study.run()


def test_a_check_that_raises_on_loading_or_planning_ends_only_its_own(study, monkeypatch):
    study.dose()
    study.write("other.yaml", DOSE.partition("  - exceeds")[0] + "  - rate: {metric: disclaimer, at: 0, below: 60%}")
    monkeypatch.setattr(Exceeds, "ideal", raising(RuntimeError("boom")))
    with Session() as session:
        planned, _ = session.plan([claim_check for claim in session.claims("study")[0] for claim_check in claim.checks])
    assert [each.evidence for each in planned] == ["error", "recorded"]
    monkeypatch.setattr(Exceeds, "verify", raising(RuntimeError("boom")))
    broken, sound = study.run(traceback=True).checks
    assert (broken.verdict, sound.verdict) == ("error", "holds")
    assert "in faulty_step" in broken.traceback


def test_a_failure_of_the_model_keeps_its_cause(live, monkeypatch):
    from octopus_check.engine import Engine

    live.claim({"s": {"prompts": "one", "samples": 1}}, {"rate": {"metric": "loops", "below": 0.5}})
    monkeypatch.setattr(Engine, "generate", raising(RuntimeError("boom")))
    assert "in faulty_step" in live.result(traceback=True).traceback


def test_a_bad_recording_is_read_once_for_all_its_checks(study, monkeypatch):
    study.dose()
    study.write("claim.yaml", DOSE.replace("500]", "500, 7]") + "  - rate: {metric: loops, at: 0, below: 50%}")
    opened, recorded = [], inputs.RecordedSweep
    monkeypatch.setattr(inputs, "RecordedSweep", lambda *parts: opened.append(parts) or recorded(*parts))
    assert (study.verdicts(), len(opened)) == (["error", "error"], 1)


@pytest.mark.slow
def test_pytest_and_the_command_line_show_tracebacks_and_logs_on_request(study):
    study.dose()
    study.write("mine.py", "def own(text):\n    return 1 / 0")
    study.write("claim.yaml", DOSE + OWN)
    frame, logged = 'mine.py", line 2, in own', "claim.yaml::exceeds-disclaimer: holds"
    quiet = cli("run", "study", "--allow=python", "--json=quiet.json")
    assert (frame in quiet.text, logged in quiet.text) == (False, False)
    assert "traceback" not in Path("quiet.json").read_text()
    for done in (
        cli("run", "study", "--allow=python", "--traceback", "--log-level=info"),
        study.pytest("--claims-allow=python", "--claims-traceback", "--log-cli-level=INFO", "--claims-json=out.json"),
    ):
        assert (frame in done.text, logged in done.text, done.returncode) == (True, True, 1), done.text
    assert frame in json.loads(Path("out.json").read_text())["checks"][1]["traceback"]
    export = cli("export", "study/claim.yaml", "out.csv", "--metrics=own", "--allow=python", "--traceback")
    assert frame in export.stderr


def test_no_log_or_traceback_shows_the_judges_key(endpoint, study, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    endpoint.status = 500  # and its error quotes the key
    refused = study.result(allow=endpoint.address, traceback=True)
    study.write("claim.yaml", DOSE + NOUNS)
    monkeypatch.setattr(Lemmas, "measure", raising(RuntimeError(f"Bearer {JUDGE_KEY}")))
    quoted = study.run(traceback=True).checks[1]
    assert "asking the judge" in caplog.text
    for text in (refused.model_dump_json(), quoted.model_dump_json(), caplog.text):
        assert ("[key]" in text, JUDGE_KEY in text) == (True, False)
