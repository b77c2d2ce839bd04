import json
import shutil

import jsonschema
import pytest
import yaml

from tests.support.studies import DOSE, ROOT, cli, command, rows


def test_help_imports_nothing_heavy():
    done = command("-X", "importtime", "-m", "octopus_check", "--help")
    assert all(
        name in done.stdout for name in ("init", "validate", "plan", "steer", "show", "diff", "discover", "cache")
    )
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "numpy",
        "pydantic",
        "torch",
        "yaml",
    }


def test_validate_needs_no_model(study):
    study.claim(
        {"s": {"prompts": "all", "samples": 1}}, {"rate": {"metric": "loops", "below": 0.5}}, model="absent/model"
    )
    assert cli("validate", "study").stdout == "1 claims with 1 checks are valid\n"
    study.write("bad.yaml", DOSE.replace("over", "ovr"))
    done = cli("validate", "study")
    assert done.returncode == 1
    assert "study/bad.yaml:5: checks[0].exceeds.ovr: unknown key 'ovr'. Did you mean 'over'?" in done.stderr
    assert "does not exist" in cli("validate", "absent").stderr


def test_the_schema_accepts_every_claim_here_and_refuses_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    for path in (ROOT / "claims").rglob("*.yaml"):
        validator.validate(json.loads(json.dumps(yaml.load(path.read_text(), yaml.CSafeLoader))))
    for wrong in (DOSE.replace("over", "ovr"), DOSE.replace("samples", "sample"), DOSE + "metrics: {m: {regexp: a}}"):
        assert not validator.is_valid(yaml.safe_load(wrong))


@pytest.mark.slow
def test_show_plan_export_and_figures(study, tmp_path):
    study.dose()
    shown = cli("show", "study/claim.yaml::exceeds-disclaimer", "--only", "no", "--limit", "1").stdout
    assert shown.count("[dose at 500; disclaimer: no]") == 8
    assert "As an AI" not in shown
    assert "Valid choices: exceeds-disclaimer" in cli("show", "study/claim.yaml::other").stderr
    assert "16 cells from recordings" in cli("plan", "study").stdout
    assert "wrote 192 samples" in cli("export", "study/claim.yaml", "out.jsonl").stdout
    for kind, start in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        assert cli("figures", "study", "figures", "--format", kind).returncode == 0
        assert (tmp_path / f"figures/claim_disclaimer_by_condition.{kind}").read_bytes().startswith(start)


def test_steer_and_cache(live):
    shown = cli("steer", "study", "--features", "3", "#9", "--coefficients", "-0.5", "0", "--samples", "3").stdout
    assert shown.count("> tell me about the cat  [at -0.5") == shown.count("[at 0") == 3
    assert "--scale absolute" in cli("steer", "study", "--feature", "3", "--coefficients", "500").stderr
    assert cli("cache", "list").stdout.splitlines()[2].split()[1:3] == ["2", "6"]
    assert "say what to remove" in cli("cache", "prune").stderr
    assert cli("cache", "prune", "--older-than", "1").stdout == "removed 0 samples\n"
    assert cli("cache", "prune", "--model", live.settings["model"]).stdout == "removed 6 samples\n"


@pytest.mark.parametrize("kind", ["lock", "json"])
@pytest.mark.slow
def test_diff_shows_changed_verdicts_and_only_real_movement(kind, study, tmp_path):
    def stored(name, low, high):
        study.dose()
        study.write("rows.json", rows({0: low, 500: high}))
        cli("run", "study", "--update-lock", "--json", f"{name}.json")
        return shutil.copy(study.folder / "octopus.lock", f"{name}.lock") and f"{name}.{kind}"

    old, noise, new = stored("old", 1, 11), stored("noise", [2] * 3 + [1] * 5, 11), stored("new", 1, 1)
    quiet, loud = cli("diff", old, noise, "--study", "study"), cli("diff", old, new, "--study", "study")
    assert (quiet.returncode, loud.returncode) == (0, 1), quiet.text
    assert "study/claim.yaml::exceeds-disclaimer: holds -> inconclusive" in loud.stdout
    assert loud.stdout.count("->") == 2
    assert "91.7% (88/96) -> 8.3% (8/96)" in loud.stdout
    assert "not one of each" in cli("diff", "old.lock", "new.json").stderr


def test_init_takes_your_own_model_and_overwrites_nothing(tiny, tmp_path, monkeypatch):
    from octopus_check import Session

    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny, "mine")
    assert cli("init", "deep/a", "--model", "mine/model", "--sae", "mine/sae").returncode == 0
    assert cli("init", "b", "--model", "mine/model").returncode == 0
    with Session() as session:
        assert session.run("deep/a", "b").passed
    assert "exists already" in cli("init", "b").stderr
    assert "neither a folder nor RELEASE:ID" in cli("init", "c", "--sae", "nothing").stderr
