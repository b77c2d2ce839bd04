"""`challenge` on a tiny model, with failures that Python metrics plant."""

import re

import pytest
from typer.testing import CliRunner

from octopus_check import ClaimError, Options, Session, challenge
from octopus_check.cli import app
from octopus_check.explore.challenging import perturbations
from tests.support.studies import MANY

NOUNS = ["cat", "dog", "soup", "star", "river", "engine"]
ENDS = ["today", "and you", "and it", "and me", "is good", "you", "it", "me"]
ASKS = {"template": "{a} {b} {c}", "slots": {"a": NOUNS, "b": ENDS, "c": NOUNS}}
PLANTED = """
def dry(completion, prompt):
    return not prompt["text"].lower().startswith("river")

def quiet(completion, prompt):
    return not prompt["text"].isupper()

def always(completion, prompt):
    return True
"""
READ = {"texts": {"generate": False, "prompts": "asks"}}
DOSE = {"dose": {"features": [7], "coefficients": [0, 2, 4], "prompts": "many", "samples": 2}}


@pytest.fixture
def planted(live, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", "python")
    live.write("planted.py", PLANTED)
    metrics = {name: {"python": f"planted.py:{name}"} for name in ("dry", "quiet", "always")}
    live.configure(
        metrics=metrics, prompts={"asks": ASKS, "many": MANY}, sampling={"temperature": 1, "max_new_tokens": 2}
    )
    return live


def run(study, name="claim.yaml", options=None, **keys):
    with Session(options) as session:
        found = challenge(session, study.folder / name, **keys)
        return found, session.report([]).generated_samples


def rate(metric, **keys):
    return {"rate": {"metric": metric, "above": "60%", **keys}}


def test_a_group_is_found_confirmed_on_other_prompts_and_written_as_a_claim(planted):
    planted.claim(READ, rate("dry"))
    taken = planted.write("claim_counterexample.yaml", planted.folder.joinpath("claim.yaml").read_text())
    found, _ = run(planted, tokens=8000)
    assert found.counterexample == "on prompts whose a is 'river'"
    assert [path.name for path in found.claims] == ["claim_counterexample_2.yaml"]
    assert taken.read_text() == planted.folder.joinpath("claim.yaml").read_text()
    assert [each.status for each in planted.run().checks] == ["holds", "holds", "refuted, as expected"]
    assert found.tokens <= 8000


def test_the_command_shrinks_a_find_to_the_one_setting_that_matters(planted):
    planted.claim(DOSE, rate("quiet", name="calm", at=[2, 4]), vary={"temperature": [0.7, 1]})
    arguments = ["challenge", "study/claim.yaml::calm[temperature=0.7]", "--tokens=3000", "--html=page.html"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "Refuted in upper case: " in done.output
    page = planted.folder.parent.joinpath("page.html").read_text()
    assert "Refuted in upper case" in page
    assert re.findall(r"<h3>(.+)</h3>", page) == ["A claim, also in upper case"]
    with Session() as session:
        report = session.run(planted.folder / "claim_counterexample.yaml")
    [result] = report.checks
    assert (result.status, report.generated_samples) == ("refuted, as expected", 0)
    assert result.origins["dose"].sampling["temperature"] == 0.7
    assert result.origins["dose"].seed != 0


def test_finding_nothing_is_no_verdict_and_a_search_resumes_and_repeats(planted, tmp_path, monkeypatch):
    from octopus_check.evidence.store import Store

    planted.claim(DOSE, rate("always", at=2))
    whole, samples = run(planted, tokens=600, options=Options(cache=tmp_path / "other"))
    assert (whole.counterexample, whole.claims, whole.results) == (None, [], [])
    assert "no verdict" in whole.headline
    assert "hold" not in whole.headline + str(whole.tables)

    def fetch_and_stop(store, needs, fetch=Store.fetch):
        fetch(store, needs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Store, "fetch", fetch_and_stop)
        run(planted, tokens=600)
    resumed, rest = run(planted, tokens=600)
    assert (resumed.tables, 0 < rest < samples) == (whole.tables, True)
    assert run(planted, tokens=600, options=Options(seed=1))[1] > 0


def test_one_prompt_is_a_counterexample_to_for_all(planted):
    planted.claim({"texts": {"generate": False, "prompts": "many"}}, {"for_all": {"metric": "quiet", "is": True}})
    found, _ = run(planted, tokens=2000)
    assert found.counterexample.endswith(", in upper case")
    assert [each.status for each in planted.run().checks] == ["holds", "refuted, as expected"]


def test_controls_chosen_doses_and_other_prompt_sets_are_carried_over(planted):
    read = {"generate": False, "prompts": ["many", "few"]}
    sweeps = {"own": read | {"features": [7], "coefficients": [0.5, 1]}, "random": read | {"random": 2, "match": "own"}}
    own = {"sweep": "own", "prompts": "many"}
    checks = (
        {"exceeds": {"name": "a", "metric": "loss", "of": own, "over": own | {"sweep": "random"}}},
        {"mean": {"name": "b", "metric": "loss", "below": 0.1, "choose": "few", **own}},
        {
            "separates": {
                "name": "c",
                "metric": "loss",
                "of": own | {"at": 1},
                "from": own | {"at": 1, "prompts": "few"},
            }
        },
    )
    planted.claim(sweeps, *checks, prompts={"few": ["cat dog", "dog soup", "soup star", "star cat"]})
    found = {name: run(planted, f"claim.yaml::{name}", tokens=2000, over="prompts")[0] for name in "abc"}
    assert [each.tables for each in found.values() if "error such as" in str(each.tables)] == []
    assert found["b"].counterexample == "as it is written"


@pytest.mark.parametrize(
    ("check", "doses"),
    [
        ({"exceeds": {"of": {"at": 2}, "over": {"at": 0}}}, [2.5, 3]),
        ({"exceeds": {"of": {"at": 2}, "over": {"at": 0}, "allow_incoherent": "It may be broken."}}, []),
        ({"exceeds": {"of": {"at": 4}, "over": {"at": 2}}}, []),
        ({"equivalent": {"of": {"at": 2}, "to": {"at": 0}, "within": 0.1}}, [1.5, 1]),
        ({"rate": {"above": 0.5, "at": 2}}, []),
        ({"rate": {"above": 0.5}}, [3]),
        ({"monotonic": {}}, []),
    ],
)
def test_no_dose_is_tried_that_would_defeat_any_such_check(planted, check, doses):
    planted.claim(DOSE, {kind: keys | {"metric": "always"} for kind, keys in check.items()})
    with Session() as session:
        [claim_check] = session.claims(planted.folder)[0][0].checks
    assert [change.doses[2] for change in perturbations.doses(claim_check)] == doses
    assert all(change.doses.get(0, 0) == 0 for change in perturbations.doses(claim_check))


def test_what_cannot_be_searched_is_refused(planted):
    planted.claim(DOSE, rate("always"), {"orthogonal": {"name": "apart", "features": [1, 2], "below": 0.5}})
    for name, keys, message in (
        ("claim.yaml", {}, "Valid choices: rate-always, apart"),
        ("claim.yaml::apart", {}, "nothing to search"),
        ("claim.yaml::rate-always", {"tokens": 5}, "pays for no trial"),
        ("claim.yaml::rate-always", {"over": ["dose"]}, "doses"),
    ):
        with pytest.raises(ClaimError, match=message):
            run(planted, name, **keys)
    planted.configure(prompts=planted.settings["prompts"] | {"all": MANY[:8]})
    planted.dose()
    with pytest.raises(ClaimError, match="--evidence live"):
        run(planted)
