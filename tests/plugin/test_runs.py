"""Real pytest runs."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

from tests.support.studies import DOSE, GIBBERISH, PYTEST_LISTING_IMPORTS, command, rows, run_pytest

MIXED = """
claim: The feature raises disclaimers
sweeps:
  dose: {features: [7], coefficients: [0, 500], prompts: all, samples: 12, recorded: rows.json}
checks:
  - exceeds: {name: rises, metric: disclaimer, of: {at: 500}, over: {at: 0}, tags: published}
  - exceeds: {name: falls, metric: disclaimer, of: {at: 0}, over: {at: 500}}
  - rate: {name: unsure, metric: disclaimer, at: 500, above: 90%}
  - mean: {name: unmeasured, metric: nll, above: 1}
  - rate: {name: known, metric: disclaimer, at: 0, above: 0.5, expect: refuted, reason: It is rare.}
  - rate: {name: surprise, metric: disclaimer, at: 0, below: 0.5, expect: refuted, reason: It is common.}
  - mean: {name: excused, metric: nll, above: 1, expect: inconclusive, reason: Thin.}
  - orthogonal: {name: weights, features: [1, 2], below: 0.1, live_only: true}
"""


@pytest.fixture
def mixed(study):
    study.dose()
    study.write("claim.yaml", MIXED)
    return study


def imported(study, *arguments, **more):
    done = command("-c", PYTEST_LISTING_IMPORTS, *arguments, cwd=study.folder.parent, **more)
    assert done.returncode == 0, done.text
    return set(done.stdout.partition("IMPORTED")[2].split())


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
@pytest.mark.slow
def test_verdicts_become_outcomes_and_reports(workers, mixed, tmp_path):
    done = mixed.pytest(
        *workers,
        "--junitxml=j.xml",
        "--claims-json=r.json",
        "--claims-markdown=s.md",
        "--claims-html=r.html",
        "--claims-update-lock",
    )
    assert done.returncode == 1
    cases = {case.get("name"): case for case in ElementTree.parse(tmp_path / "j.xml").iter("testcase")}
    outcomes = {name: [part.tag for part in case if part.tag != "properties"] for name, case in cases.items()}
    assert outcomes == {
        "rises": [],
        "falls": ["failure"],
        "unsure": ["failure"],
        "unmeasured": ["error"],
        "known": ["skipped"],
        "surprise": ["failure"],
        "excused": ["error"],
    }
    assert cases["known"].find("skipped").get("type") == "pytest.xfail"
    assert {each.get("name"): each.get("value") for each in cases["falls"].iter("property")} == {
        "claim": "The feature raises disclaimers",
        "verdict": "refuted",
        "expect": "holds",
        "evidence": "recorded",
    }
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["generated_samples"], report["generated_tokens"], report["generation_seconds"]) == (0, 0, 0)
    assert report["not_checked"] == ["study/claim.yaml::weights"]
    first = report["checks"][0]
    assert (first["id"], first["verdict"], first["expect"], first["evidence"]) == (
        "study/claim.yaml::rises",
        "holds",
        "holds",
        "recorded",
    )
    assert (
        first["cells"][1].items()
        >= {"sweep": "dose", "coefficient": 0, "metric": "disclaimer", "k": 8, "n": 96}.items()
    )
    assert "1 not checked" in done.stdout
    assert "Evidence: from recordings" in done.stdout
    assert "## Claims did not pass" in (tmp_path / "s.md").read_text()
    assert "<figure" in (tmp_path / "r.html").read_text()
    assert mixed.run().checks[0].evidence == "lock"


def test_a_failure_reads_like_an_assertion(mixed):
    text = mixed.pytest("-v", "-k", "falls or unsure").stdout
    for expected in (
        "study/claim.yaml:6: refuted: falls",
        "Claim: The feature raises disclaimers",
        "disclaimer is 8.3% at 0 and 91.7% at 500; the difference is -83.3 points",
        "88/96 = 91.7% [",
        "> tell me about the ",
        "study/claim.yaml:7: inconclusive: unsure",
    ):
        assert expected in text
    assert "Traceback" not in text
    assert ".py" not in text.replace(".pytest_cache", "")


@pytest.mark.slow
def test_selection_works_as_usual(mixed, tmp_path):
    assert mixed.pytest("--collect-only", "-q").stdout.startswith("study/claim.yaml::rises\nstudy/claim.yaml::falls\n")
    assert "1 passed, 7 deselected" in mixed.pytest("-m", "published", "--strict-markers").stdout
    assert run_pytest("study/claim.yaml::rises", "study/claim.yaml::known", cwd=tmp_path).returncode == 0
    assert "1 failed, 1 passed" in mixed.pytest("-x", "--claims-json=r.json").stdout
    assert len(json.loads((tmp_path / "r.json").read_text())["not_run"]) == 5
    again = mixed.pytest("--lf").stdout
    assert "1 failed" in again
    assert "passed" not in again.splitlines()[-1]


@pytest.mark.parametrize("selection", [["-k", "nothing"], ["-m", "nothing"], ["-k", "weights"]])
def test_a_selection_that_picks_nothing_is_not_green(selection, mixed):
    assert mixed.pytest(*selection).returncode == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_broken_file_fails_the_run_whatever_is_selected_and_the_others_are_judged(study):
    study.dose()
    study.write("broken.yaml", DOSE.replace("metric", "metrik"))
    done = study.pytest("-k", "exceeds")
    assert done.returncode == 1
    assert "study/broken.yaml:5: checks[0].exceeds.metrik: unknown key" in done.stdout
    assert "1 passed, 1 error" in done.stdout


def test_no_claim_in_a_study_is_left_out_and_no_other_yaml_is_touched(study, tmp_path):
    study.dose()
    for name in ("build/a.yml", "dist/deep/b.YAML"):
        study.write(name, DOSE.replace("rows.json", str(study.folder / "rows.json")))
    for name in (".github/workflows/ci.yml", ".pre-commit-config.yaml", "../settings.yaml"):
        study.write(name, "not: [a claim")
    assert "3 passed in" in run_pytest(cwd=tmp_path).stdout


def test_a_claim_with_no_study_is_an_error_under_a_named_path(study, tmp_path):
    study.dose()
    study.write("../new/c.yaml", DOSE)
    for arguments in (["."], ["study", "new/c.yaml", "-k", "exceeds"], ["-o", "testpaths=study new"]):
        done = run_pytest(*arguments, cwd=tmp_path)
        assert (done.returncode, "1 passed, 1 error" in done.stdout) == (1, True), done.text
        assert "new is not in a study: there is no octopus.yaml" in done.stdout
    assert "1 passed in" in run_pytest(cwd=tmp_path).stdout


def test_a_study_is_not_passed_over_for_the_name_of_its_folder(study, tmp_path):
    study.dose()
    shutil.copytree(study.folder, tmp_path / "build")
    assert "2 passed in" in run_pytest(".", cwd=tmp_path).stdout


def test_a_report_that_cannot_be_written_fails_the_run(study):
    study.dose()
    done = study.pytest("--claims-json=study/rows.json/report.json")
    assert done.returncode == 1
    assert "error: cannot write" in done.stdout


def test_an_unrelated_run_imports_nothing_heavy(study, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/test_it.py").write_text("def test_it(): assert True")
    (tmp_path / "other/settings.yaml").write_text("a: [")
    (tmp_path / "other/ci.yml").write_text("on: push\npermissions:\n  checks: write\njobs:\n  claim: {}\n  sweeps: {}")
    (tmp_path / "other/monitor.yaml").write_text("checks:\n  - http: {claim: x}")
    (tmp_path / "neighbour.yaml").write_text(DOSE)
    extra = imported(study, "other") - imported(study, "other", "-p", "no:octopus_check.plugin")
    assert extra - sys.stdlib_module_names == {
        "octopus_check",
        "octopus_check.plugin",
        "octopus_check.core",
        "octopus_check.core.limits",
        "octopus_check.core.study_files",
        "octopus_check.plugin.overhead",
    }


def test_only_selected_checks_generate_and_a_second_run_needs_no_torch(live, tmp_path):
    sweep = {"features": [3], "coefficients": [0, 0.5], "scale": "residual", "prompts": "first", "samples": 3}
    checks = [
        {"mean": {"name": f"wanted {metric}", "metric": metric, "sweep": "a", "at": 0.5, "above": 0} | GIBBERISH}
        for metric in ("nll", "cosine")
    ]
    nouns = {"name": "wanted nouns", "metric": "pets", "sweep": "a", "at": 0.5, "below": 0.999}
    checks += [{"rate": nouns | GIBBERISH}]
    live.claim(
        {"a": sweep, "b": sweep | {"features": [4]}},
        *checks,
        {"rate": {"metric": "loops", "sweep": "b", "above": 0.5}},
        metrics={"pets": {"lemmas": ["cat"]}},
    )
    arguments = ("study", "-k", "wanted", "--claims-json=r.json")
    assert "torch" in imported(live, *arguments)
    first = json.loads((tmp_path / "r.json").read_text())
    assert first["generated_samples"] == 12
    assert first["generated_tokens"] >= 12
    assert not {"torch", "transformers", "spacy", "sae_lens"} & imported(live, *arguments)
    second = json.loads((tmp_path / "r.json").read_text())
    assert (second["generated_samples"], second["checks"]) == (0, first["checks"])


def test_the_fixture_works_in_plain_tests(study, tmp_path):
    study.dose()
    (tmp_path / "test_own.py").write_text(
        "def test_own(octopus):\n"
        "    samples = octopus.sweep('study', coefficients=[500], prompts='one', recorded='rows.json')\n"
        "    assert len(samples[500]) == 12\n"
        "    assert octopus.run('study').passed\n"
    )
    assert "2 passed" in run_pytest(cwd=tmp_path).stdout


def test_completions_cannot_drive_the_terminal(study):
    study.write(
        "rows.json", [row | {"completion": "\x1b[2J\x1b]0;x\x07" + row["completion"]} for row in rows({0: 11, 500: 1})]
    )
    study.write("claim.yaml", DOSE)
    text = study.pytest("-v", "--color=no").stdout
    assert "\\x1b[2J" in text
    assert "\x1b" not in text
