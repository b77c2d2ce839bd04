"""The default output says each thing once, and is short."""

import re

import pytest

from tests.support.studies import DOSE, ROOT, cli, run_pytest

SWEEP = {"features": [7], "coefficients": [0, 500], "prompts": "all", "samples": 12, "recorded": "rows.json"}
UP = {"metric": "disclaimer", "of": {"at": 500}, "over": {"at": 0}}


def rises(count, **keys):
    return [{"exceeds": UP | {"by": number / 100, **keys}} for number in range(count)]


@pytest.mark.slow
def test_the_first_command_fits_in_100_lines():
    done = run_pytest("claims/qwen", "-p", "no:cacheprovider", cwd=ROOT)
    assert done.returncode == 0, done.text
    assert len(done.stdout.splitlines()) <= 100
    assert done.stdout.count("the verdict is about these prompts only") == 1


@pytest.mark.parametrize("sizes", [[5], [3, 2], [1] * 5], ids=str)
def test_a_passing_study_of_five_checks_fits_in_15_lines(study, sizes):
    study.dose().unlink()
    for number, size in enumerate(sizes):
        study.claim({"dose": SWEEP}, *rises(size), name=f"{number}.yaml")
    lines = study.pytest().stdout.splitlines()
    assert "5 passed" in lines[-1]
    assert (len(lines) <= 15, lines.count("holds  A claim")) == (True, len(sizes))


def test_verbose_output_has_each_effect(study):
    study.dose()
    for done in (study.pytest("-v"), cli("run", "study", "-v")):
        assert "disclaimer is 91.7% at 500 and 8.3% at 0; the difference is 83.3 points [" in done.stdout


@pytest.mark.parametrize("options", [[], ["-q"], ["-n", "2"], None], ids=str)
@pytest.mark.slow
def test_each_failure_is_said_once_with_its_cause_and_next_step(study, options):
    study.dose()
    study.write("typo.yaml", DOSE.replace("metric", "metrik"))
    study.claim({"dose": SWEEP | {"recorded": "cut.json"}}, *rises(3), name="cut.yaml")
    study.write("cut.json", "[{")
    study.claim({"dose": SWEEP}, {"exceeds": UP | {"of": {"at": 0}, "over": {"at": 500}}}, name="falls.yaml")
    done = cli("run", "study") if options is None else study.pytest(*options)
    assert done.returncode == 1
    for once in ("unknown key", "cut.json", "(and 2 more checks)", "the difference is -83.3", "runs the other way"):
        assert done.stdout.count(once) == 1, done.stdout


def test_other_tests_failures_are_left_to_pytest(study, tmp_path):
    study.dose(low=11, high=1)
    (tmp_path / "test_own.py").write_text("def test_own(): assert 1 + 1 == 3")
    printed = run_pytest(cwd=tmp_path).stdout
    assert "assert (1 + 1) == 3" in printed
    assert "runs the other way" in printed


def test_a_remark_that_claims_share_is_said_once(study):
    study.dose().unlink()
    for name in "ab":
        study.claim({"dose": SWEEP}, *rises(2, confidence=0.9), name=f"{name}.yaml", claim=name)
    study.claim({"dose": SWEEP}, *rises(1), name="c.yaml", claim="c")
    assert "holds  a [1]\nholds  b [1]\nholds  c\n\n[1] the confidence is only 90%\n" in cli("run", "study").stdout


def test_a_run_that_read_the_model_says_so(live):
    live.claim({"read": {"generate": False, "prompts": "all"}}, {"mean": {"metric": "loss", "above": 0}})
    assert re.search(r"^Checks: .* Read \d+ texts\.$", cli("run", "study").stdout, re.MULTILINE)
    assert "Read" not in cli("run", "study").stdout


@pytest.mark.parametrize(("ci", "options"), [("", ["-v", "--tb=no"]), ("true", ["-v", "--tb=no"]), ("true", ["-v"])])
def test_a_verbose_run_gives_a_cause_once(study, monkeypatch, ci, options):
    monkeypatch.setenv("CI", ci)
    study.dose(low=11, high=1)
    assert study.pytest(*options).stdout.count("To read the samples") == 1
