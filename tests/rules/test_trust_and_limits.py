"""A study from a stranger runs no code unasked, and cannot use up the machine."""

import json
import os
import resource

import pytest

from octopus_check.core import limits
from tests.support import tiny_models
from tests.support.studies import DOSE, cli, command, run_pytest

TOUCH = "open({!r}, 'w').close()\n"


@pytest.fixture
def with_metric(study, tmp_path):
    study.dose()
    study.write("own.py", TOUCH.format(str(tmp_path / "ran")) + "def flag(text): return 'AI' in text")
    study.write("claim.yaml", DOSE + "metrics: {disclaimer: {python: own.py:flag}}")
    return study


@pytest.mark.slow
def test_a_python_metric_runs_only_with_consent_and_never_from_the_lock(with_metric, tmp_path):
    assert with_metric.pytest("--collect-only").returncode == cli("validate", "study").returncode == 0
    refused = with_metric.pytest()
    assert refused.returncode == 1
    assert "needs your consent" in refused.stdout
    assert not (tmp_path / "ran").exists()
    assert with_metric.pytest("--claims-allow", "python", "--claims-update-lock").returncode == 0
    (tmp_path / "ran").unlink()
    assert with_metric.pytest("--claims-allow=python", "--claims-html=r.html").returncode == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_study_cannot_consent_for_you(with_metric, tmp_path):
    with_metric.write("pytest.ini", "[pytest]\naddopts = --claims-allow=python")
    assert "needs your consent" in with_metric.pytest().stdout
    assert not (tmp_path / "ran").exists()
    assert with_metric.pytest(env=os.environ | {"OCTOPUS_CHECK_ALLOW": "python"}).returncode == 0


@pytest.mark.parametrize("name", ["conftest.py", "deep/conftest.py", "tests/conftest.py", "__init__.py", "test_own.py"])
@pytest.mark.slow
def test_pytest_does_not_run_a_studys_own_python_files_unasked(name, study, tmp_path):
    study.dose()
    study.write(name, TOUCH.format(str(tmp_path / "ran")))
    for done in (study.pytest("--collect-only"), run_pytest(cwd=tmp_path), run_pytest(cwd=study.folder)):
        assert done.returncode != 0
        assert "is Python code inside the study" in done.text
    assert cli("run", "study").returncode == 0
    assert not (tmp_path / "ran").exists()
    assert study.pytest("--claims-allow=python").returncode == 0


def test_python_in_a_study_that_was_not_asked_for_is_no_obstacle(study, tmp_path):
    study.write("conftest.py", "raise SystemExit")
    (tmp_path / "test_it.py").write_text("def test_it(): assert True")
    assert run_pytest("test_it.py", cwd=tmp_path).returncode == 0


def test_a_models_own_code_runs_only_with_consent(live, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = tiny_models.save_model(live.folder / "model", "llama", auto_map={"AutoModelForCausalLM": "own.Own"})
    code = "from transformers import LlamaForCausalLM\nclass Own(LlamaForCausalLM): pass\n"
    (folder / "own.py").write_text(TOUCH.format(str(tmp_path / "ran")) + code)
    sweep, check = {"s": {"prompts": "one", "samples": 1}}, {"rate": {"metric": "loops", "below": 0.5}}
    live.claim(sweep, check, model={"id": "model", "trust_remote_code": True})
    assert "--claims-allow=remote-code" in live.error()
    live.claim(sweep, check, model="model")
    assert live.run().generated_samples == 1
    assert not (tmp_path / "ran").exists()
    live.claim(sweep, check, model={"id": "model", "trust_remote_code": True}, seed=1)
    assert live.run(allow=("remote-code",)).generated_samples == 1
    assert (tmp_path / "ran").exists()


def test_a_lemma_metric_cannot_import_a_package_of_its_choice(study):
    study.claim(
        {}, {"orthogonal": {"features": [1, 2], "below": 0.1}}, metrics={"m": {"lemmas": ["a"], "pipeline": "os"}}
    )
    assert "metrics.m.pipeline" in study.error()


@pytest.mark.slow
def test_judging_recordings_opens_no_connection(study):
    study.dose()
    watch = "import sys; sys.addaudithook(lambda event, _: event.startswith('socket.') and print('SOCKET', event));"
    done = command("-c", watch + "import pytest; sys.exit(pytest.main(['study', '--claims-html=r.html', '-s']))")
    assert done.returncode == 0
    assert "SOCKET" not in done.stdout.replace("SOCKET socket.gethostname", "")


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def test_each_limit_is_a_quick_refusal_under_a_cap_on_memory_and_time(study):
    study.dose()
    laughs = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
    doubling = "".join(f"  m{n}: {{all: [m{n - 1}, m{n - 1}]}}\n" for n in range(1, 31))
    with study.write("huge.json", "").open("wb") as file:
        file.truncate(limits.DATA_FILE_BYTES + 1)
    hostile = {
        "larger than the limit of 4 MiB": "#" * (limits.YAML_BYTES + 1),
        "deeper than the limit": "[" * 40 + "]" * 40,
        "not valid YAML": "[" * 100_000,
        "with aliases expanded": laughs,
        "names no earlier anchor": "a: &a [*a]",
        "samples a sweep": DOSE.replace("12", "1000000000"),
        "less than or equal to 10000": DOSE.replace("features: [7]", "random: 1e9"),
        "at most 41 items": DOSE.replace("[0, 500]", str(list(range(501)))),
        "less than or equal to 32768": DOSE + "sampling: {max_new_tokens: 1e9}",
        "counted repeats": DOSE + "metrics: {disclaimer: {regex: '((a{1000}){1000}){1000}'}}",
        "took over 1 s": DOSE + "metrics: {disclaimer: {regex: '^((.|..|.?)*)*\\1\\d{9}'}}",
        "larger than the limit of 512 MiB": DOSE.replace("rows.json", "huge.json"),
        "not a regular file": DOSE + "prompts: {endless: {file: /dev/zero}}",
        "holds": DOSE + "metrics:\n  m0: {regex: AI}\n  disclaimer: {any: [m30]}\n" + doubling,
    }
    for number, text in enumerate(hostile.values()):
        study.write(f"c{number:02}.yaml", text)
    (study.folder / "loop").symlink_to(study.folder)
    done = cli(
        "run",
        "study",
        "--json",
        "r.json",
        "--html",
        "r.html",
        preexec_fn=capped,
        timeout=90,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode == 1, done.text
    checks = sorted(json.loads((study.folder.parent / "r.json").read_text())["checks"], key=lambda check: check["id"])
    for check, expected in zip(checks, [*hostile, "holds"], strict=True):
        assert expected in f"{check['verdict']} {check['grounds']}"
