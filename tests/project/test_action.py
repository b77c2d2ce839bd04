"""action.yml and requirements/gate.txt. The action's own steps run here, in a clean environment."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import yaml

from octopus_check.core.errors import HEAVY, ClaimError, explained
from tests.support import tiny_models
from tests.support.repositories import commit, edit, git
from tests.support.studies import MANY, PROMPTS, ROOT, Study, rows
from tests.support.wheelhouse import offline_pip

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
SCRIPTS = {step["id"]: step for step in ACTION["runs"]["steps"] if "run" in step}
LIGHT = [line for line in (ROOT / "requirements/gate.txt").read_text().splitlines() if not line.startswith("#")]
MOST_MEGABYTES = 400


def run(*arguments, **more):
    return subprocess.run(
        list(map(str, arguments)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **more
    )


def documented_workflow():
    return re.search(r"^```yaml\n(.*?)^```$", (ROOT / "docs/ci.md").read_text(encoding="utf-8"), re.S | re.M)[1]


def test_the_light_and_the_heavy_packages_make_up_the_default_install():
    default = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    assert set(LIGHT) <= set(default)
    assert {re.split("[<>=]", each)[0].replace("-", "_") for each in set(default) - set(LIGHT)} == HEAVY


def test_only_a_package_of_the_default_install_is_explained():
    for module, text in {"torch.nn": "needs the package torch, which", "theirs": "ModuleNotFoundError"}.items():
        with pytest.raises(ClaimError, match=text), explained("cannot"):
            raise ModuleNotFoundError(name=module)


def test_no_script_has_an_input_in_it_and_no_file_names_a_registry():
    assert not any("${{" in step["run"] for step in SCRIPTS.values())
    for name in ("action.yml", "requirements/gate.txt", "constraints.txt"):
        assert not re.search("://|index-url|find-links", (ROOT / name).read_text(encoding="utf-8"))
    assert (
        yaml.safe_load(documented_workflow())["jobs"]["claims"]["steps"][-1]["with"].keys() <= ACTION["inputs"].keys()
    )


@pytest.mark.slow
def test_the_action_and_the_documented_workflow_fit_githubs_schemas(tmp_path):
    (tmp_path / "claims.yml").write_text(documented_workflow())
    for schema, path in {"actions": ROOT / "action.yml", "workflows": tmp_path / "claims.yml"}.items():
        done = run(sys.executable, "-m", "check_jsonschema", f"--builtin-schema=vendor.github-{schema}", path)
        assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_scripts_pass_shellcheck(name):
    done = run("shellcheck", "--shell=bash", "-", input=SCRIPTS[name]["run"])
    assert done.returncode == 0, done.stdout


class Runner:
    """Runs a step as GitHub runs one of a composite action. This Python stands in for that of setup-python."""

    def __init__(self, temp):
        self.temp, self.summary = temp, temp / "summary.md"
        self.context = {"steps.python.outputs.python-path": sys.executable}
        self.context |= {f"github.event.pull_request.{end}.sha": "" for end in ("base", "head")}
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | {
            "RUNNER_TEMP": str(temp),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "GITHUB_OUTPUT": str(temp / "output"),
        }

    def step(self, name, workspace, **inputs):
        inputs = {key: own["default"] for key, own in ACTION["inputs"].items()} | inputs
        values = {f"inputs.{key}": value for key, value in inputs.items()} | self.context
        variables = {key: values[value.strip("${} ")] for key, value in SCRIPTS[name]["env"].items()}
        script = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", SCRIPTS[name]["run"]]
        return run(*script, cwd=workspace, env=self.environment | variables)

    def tool(self, name, *arguments, cwd):
        return run(self.temp / "octopus-check/bin" / name, *arguments, cwd=cwd, env=self.environment)

    @property
    def megabytes(self):
        return int(run("du", "-sk", self.temp / "octopus-check").stdout.split()[0]) * 1024 / 1e6


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_each_step_shows_python_its_library_and_leaves_the_job_alone(tmp_path):
    """Stand-ins print the path on which a Python outside the hosted runners' folder would look for libpython."""
    runner, base = Runner(tmp_path), commit(tmp_path)
    runner.context["steps.python.outputs.python-path"] = str(tmp_path / "x64/bin/python")
    runner.environment["LD_LIBRARY_PATH"] = "/callers"
    for name in ("x64/bin/python", "octopus-check/bin/python", "octopus-check/bin/octopus-check"):
        program(tmp_path / name, 'echo "looks in $LD_LIBRARY_PATH"')
    for name in SCRIPTS:
        done = runner.step(name, tmp_path, base=base)
        assert set(re.findall("looks in (.*)", done.stdout)) == {f"{tmp_path}/x64/lib:/callers"}, done.stdout
        assert not re.search("GITHUB_(ENV|PATH)", SCRIPTS[name]["run"])
    assert ACTION["runs"]["steps"][0]["with"]["update-environment"] is False


def test_a_pull_request_is_compared_with_what_it_is_merged_into(study, tmp_path, tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("runner"))
    runner.environment["PYTHONPATH"] = str(ROOT)
    program(runner.temp / "octopus-check/bin/octopus-check", f'exec "{sys.executable}" -m octopus_check "$@"')
    claim = study.dose()
    older = commit(tmp_path)
    base = commit(tmp_path)
    edit(claim, "over: {at: 0}", "over: {at: 0}, confidence: 80%")
    newer = commit(tmp_path)
    git(tmp_path, "switch", "--create", "pull", base)
    study.write("notes.txt", "harmless")
    commit(tmp_path)
    head = commit(tmp_path)
    git(tmp_path, "switch", "--create", "merge", newer)
    git(tmp_path, "merge", "--no-ff", f"--message=Merge\n\nparent {older}", head)
    runner.context |= {"github.event.pull_request.base.sha": base, "github.event.pull_request.head.sha": head}
    for branch, given, compared, status in [
        ("merge", base, newer, 0),
        ("merge", older, older, 1),
        ("pull", base, base, 0),
    ]:
        workspace = tmp_path_factory.mktemp("workspace")
        git(tmp_path, "clone", "--depth=1", f"--branch={branch}", tmp_path.as_uri(), workspace)
        done = runner.step("diff", workspace, paths="study", base=given)
        assert (done.returncode, compared[:10] in done.stdout) == (status, True), done.stdout


def lock_a_study_of_the_model(folder, tiny):
    """With sweeps that read, a search, checks on the SAE and a Parquet recording."""
    study = Study(folder)
    shutil.copytree(tiny, folder, dirs_exist_ok=True)
    tiny_models.save_relative(folder / "other", tiny / "sae")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows({0: 1})), folder / "rows.parquet")
    cloze = [{"user": prompt, "answer": " is good"} for prompt in PROMPTS]
    study.configure(model="model", sae="sae", prompts={"cloze": cloze, "many": MANY, "all": PROMPTS})
    sweeps = {
        "read": {"generate": False, "prompts": "cloze", "features": [7], "coefficients": [0, 0.1]},
        "written": {"prompts": "all", "samples": 2, "sampling": {"max_new_tokens": 4, "temperature": 1}},
        "table": {"prompts": "all", "recorded": "rows.parquet"},
    }
    checks = [
        {"mean": {"metric": "answer_logprob", "sweep": "read", "at": 0, "below": 100}},
        {"for_all": {"metric": "answer_logprob", "sweep": "read", "at": 0, "below": 100}},
        {"rate": {"metric": "disclaimer", "sweep": "written", "below": 0.9}},
        {"rate": {"metric": "disclaimer", "sweep": "table", "below": 0.9}},
        {"reconstructs": {"prompts": "many", "variance_explained": "90%"}},
        {"promotes": {"feature": 5, "tokens": " cat", "top": 90}},
        {"matches": {"feature": 5, "other": "other", "above": 0.1}},
    ]
    study.claim(sweeps, *checks)
    report = study.run(update_lock=True)
    assert report.passed, [check.grounds for check in report.checks if not check.passed]


def test_the_action_gates_every_lock_in_a_light_environment(tiny, tmp_path, tmp_path_factory):
    origin, workspace, runner = tmp_path / "origin", tmp_path / "workspace", Runner(tmp_path_factory.mktemp("runner"))
    runner.environment |= offline_pip(runner.temp, [*LIGHT, "hatchling"])
    locks = list((ROOT / "claims").rglob("octopus.lock"))
    assert len(locks) >= 5
    for lock in locks:
        shutil.copytree(lock.parent, origin / lock.parent.relative_to(ROOT))
    own, ran = "own $(touch ran) study", workspace / "ran"
    lock_a_study_of_the_model(origin / own, tiny)
    base = commit(origin)
    edit(origin / own / "claim.yaml", "above: 0.1", "above: 0.05")
    for name in ("conftest.py", "venv.py", "pip.py", "numpy.py"):
        (origin / name).write_text(f"open({str(ran)!r}, 'w')")
    commit(origin)
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), workspace)

    inputs = {"paths": f"claims\n{own}\n", "base": base}
    steps = {name: runner.step(name, workspace, **inputs) for name in SCRIPTS}
    statuses = {name: done.returncode for name, done in steps.items()}
    assert statuses == {"install": 0, "diff": 1, "gate": 0}, [done.stdout[-3000:] for done in steps.values()]
    summary = runner.summary.read_text(encoding="utf-8")
    assert "` above ` | ` 0.1 ` | ` 0.05 ` | ` lowered `" in summary
    assert "error" not in summary.partition("###")[0]
    assert summary.count("\n## ") >= 1
    assert summary.startswith(Path((runner.temp / "output").read_text().strip().partition("=")[2]).read_text())
    assert re.fullmatch(r"::stop-commands::(\w{32})\n.*\n::\1::\n", steps["diff"].stdout, re.S)
    assert not ran.exists()
    print(f"the light environment takes {runner.megabytes:.0f} MB")
    assert runner.megabytes < MOST_MEGABYTES

    assert runner.step("diff", workspace, paths=own, base="main", **{"fail-on": "change"}).returncode == 0
    assert runner.step("diff", workspace, base="0" * 40).returncode == 0
    assert runner.step("diff", workspace, base="$(touch ran)").returncode != 0
    assert not ran.exists()
    done = runner.tool("pytest", own, "--noconftest", "--claims-evidence=lock", "--claims-html=r.html", cwd=workspace)
    assert "7 passed" in done.stdout
    assert "error: this needs the package jinja2" in done.stdout
    edit(workspace / own / "claim.yaml", "feature: 5", "feature: 6")
    assert runner.step("gate", workspace, paths=own).returncode == 1
    done = runner.tool("octopus-check", "run", own, cwd=workspace)
    assert "which is not installed" in done.stdout
    assert "ModuleNotFoundError" not in done.stdout
