"""A lock never outlives its inputs, and never stands against fresh tallies."""

import shutil
import sys

import numpy as np
import pytest

from octopus_check import ClaimError, Options, Session
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.evidence.store import Store
from tests.support import tiny_models
from tests.support.designs import edit_lock
from tests.support.studies import DOSE, GIBBERISH, PROMPTS, cli, rows
from tests.support.tiny_models import scripted_model

PYTHON = {"allow": ("python",)}
UNSTEERED = {"s": {"prompts": "all", "samples": 4}}


def set_hits(metric, k, at=0):
    def change(sweep):
        for cell in sweep["metrics"][metric]["cells"]:
            cell["k"] = k if cell["coefficient"] == at else cell["k"]

    return change


@pytest.mark.parametrize("as_format_1", [False, True])
def test_edited_tallies_fail_until_an_update_measures_again(as_format_1, study):
    study.dose(low=11)
    study.run(update_lock=True)
    honest = (study.folder / "octopus.lock").read_text()
    edit_lock(study, set_hits("disclaimer", 0), as_format_1)
    for mode in ("auto", "recorded"):
        assert "disclaimer in sweep 'dose' at 0 is 0/96 in the lock and 88/96 as measured" in study.error(evidence=mode)
    assert "--claims-update-lock" in study.error(evidence="lock")
    done = study.pytest("--claims-update-lock")
    assert done.returncode == 1
    assert "This run rewrites it" in done.stdout
    assert (study.folder / "octopus.lock").read_text() == honest
    assert study.result().verdict == "inconclusive"


def test_the_case_of_an_edited_lock(real_data, study):
    shutil.copytree(real_data / "cases" / "edited_lock", study.folder, dirs_exist_ok=True)
    assert not study.result().passed
    assert "disagrees with fresh tallies" in cli("run", "study", "--update-lock").text
    assert {cell.k for cell in study.result(evidence="lock").cells} == {0}


def test_an_update_after_a_run_from_the_lock_measures_again_and_reports_the_difference(study):
    study.dose(low=11)
    study.write("own.py", "def flag(text): return 'AI' in text")
    study.configure(metrics={"disclaimer": {"python": "own.py:flag"}})
    study.run(update_lock=True, **PYTHON)
    edit_lock(study, set_hits("disclaimer", 0), as_format_1=True)
    with pytest.raises(ClaimError, match="needs your consent"):
        study.run(update_lock=True)
    with pytest.raises(ClaimError, match="disagrees with fresh tallies"):
        study.run(update_lock=True, **PYTHON)
    assert [cell.k for cell in study.result(evidence="lock").cells] == [88, 88]


def test_an_update_from_a_selection_vouches_for_no_edited_cell(live):
    checks = [
        {"rate": {"name": name, "metric": "loops", "prompts": name, "below": 0.9}} for name in ("first", "second")
    ]
    live.claim(UNSTEERED, *checks)
    live.run(update_lock=True)
    edit_lock(live, set_hits("loops", 3))
    with Session() as session:
        [claim], _ = session.claims(live.folder)
        session.judge(claim.checks[:1])
        session.update_locks()
    first, second = live.run(evidence="lock").checks
    assert first.verdict != "error"
    assert "lacks cells" in second.grounds[0]


def test_live_tallies_may_differ_by_rounding_but_not_by_more(live):
    live.configure(metrics={"rare": {"regex": "no such text"}}, chat=True)
    live.claim(UNSTEERED, {"rate": {"metric": "rare", "below": 0.9} | GIBBERISH})
    live.run(update_lock=True)

    def one_sample(sweep):
        sweep["metrics"]["rare"]["cells"][0]["k"] = 1

    edit_lock(live, one_sample)
    assert "1/32 in the lock and 0/32 as measured" in live.error()  # its checksum shows that no processor did this
    edit_lock(live, one_sample, as_format_1=True)
    assert live.result().verdict == "holds"
    live.run(update_lock=True)
    edit_lock(live, set_hits("rare", 4), as_format_1=True)
    assert "32/32 in the lock and 0/32 as measured" in live.error()


def test_an_edited_figure_fails(study):
    study.write("summary.json", {"rate": 0.25})
    study.claim({}, {"reported": {"summary": "summary.json", "path": "{}", "values": {"rate": "0.25"}}})
    study.run(update_lock=True)
    lock = study.folder / "octopus.lock"
    lock.write_text(lock.read_text().replace("[0.25]", "[0.75]"))
    assert "fails its checksum" in study.error(evidence="lock")
    assert "has other figures" in study.error()


def edited_during_the_run(study, monkeypatch, edit, **options):
    """The edit comes after the first check has asked for its evidence, and before anything is measured or locked."""
    fetch = Store.fetch

    def fetch_after_an_edit(store, needs):
        edit()
        fetch(store, needs)

    with monkeypatch.context() as patch, Session(Options(**options)) as session:
        patch.setattr(Store, "fetch", fetch_after_an_edit)
        report = session.run(study.folder, updating=True)
        session.update_locks()
    return report


def test_a_recording_that_is_edited_during_a_run_leaves_the_lock_stale(study, monkeypatch):
    study.dose()
    report = edited_during_the_run(study, monkeypatch, lambda: study.write("rows.json", rows({0: 5, 500: 5})))
    assert report.passed
    assert "the recording of sweep 'dose' has changed" in study.error(evidence="lock")


def test_a_metric_that_is_edited_during_a_run_leaves_the_lock_stale(study, monkeypatch):
    study.dose()
    study.write("own.py", "def flag(text): return False")
    study.configure(metrics={"disclaimer": {"python": "own.py:flag"}})
    other = "def flag(text): return 'AI' in text"
    report = edited_during_the_run(study, monkeypatch, lambda: study.write("own.py", other), **PYTHON)
    assert [cell.k for cell in report.checks[0].cells] == [0, 0]
    assert "metric 'disclaimer' has changed" in study.error(evidence="lock")


@pytest.mark.parametrize("part", ["vector", "model", "prompts"])
def test_a_live_input_that_is_edited_after_it_was_used_leaves_the_lock_stale(part, live, tiny):
    shutil.copytree(tiny / "model", live.folder / "model")
    np.save(live.folder / "v.npy", np.ones(tiny_models.WIDTH))
    live.write("prompts.txt", "\n".join(PROMPTS[:2]))
    live.configure(model="./model", prompts={"all": {"file": "prompts.txt"}})
    sweep = {"vector": "v.npy", "coefficients": [1], "prompts": "all", "samples": 2}
    live.claim({"s": sweep}, {"mean": {"metric": "cosine", "above": 0}})
    edits = {
        "vector": lambda: np.save(live.folder / "v.npy", -np.ones(tiny_models.WIDTH)),
        "model": lambda: tiny_models.save_model(live.folder / "model", "llama", seed=1),
        "prompts": lambda: live.write("prompts.txt", "\n".join(PROMPTS[2:4])),
    }
    with Session() as session:
        session.run(live.folder)
        edits[part]()
        session.update_locks()
    assert "is stale" in live.error(evidence="lock")


def test_a_prompts_trailing_space_counts_where_a_model_reads_it(live):
    live.write("claim.yaml", DOSE)
    live.write("rows.json", rows({0: 1, 500: 11}))
    live.claim(UNSTEERED, {"rate": {"metric": "loops", "below": 0.9}}, name="live.yaml")
    live.run(update_lock=True)
    live.configure(prompts={"all": [PROMPTS[0] + " ", *PROMPTS[1:]]})
    recorded, generated = live.run(evidence="lock").checks
    assert recorded.verdict == "holds"
    assert "sweep 's' of live.yaml has changed" in generated.grounds[0]


def test_a_local_judges_weights_count(study):
    study.write("rows.json", rows({0: 0}, samples=1))
    study.configure(metrics={"judged": {"judge": "Is it?", "model": "./judge"}})
    study.claim({"s": {"prompts": "all", "recorded": "rows.json"}}, {"rate": {"metric": "judged", "above": 0.5}})
    scripted_model(study.folder / "judge", "Yes")
    study.run(update_lock=True)
    assert (study.result().verdict, study.result().evidence) == ("holds", "lock")
    scripted_model(study.folder / "judge", "No")
    assert "a metric uses ./judge, which has changed" in study.error(evidence="lock")
    assert (study.result().verdict, study.result().evidence) == ("refuted", "lock+recorded")  # the guard's are fresh
    shutil.rmtree(study.folder / "judge")
    assert study.result(evidence="lock").verdict == "holds"
    assert "cannot get model" in study.error()


def python_metric(study, source, files):
    study.dose()
    for name, content in {"own.py": source, **files}.items():
        study.write(name, content)
    study.configure(metrics={"disclaimer": {"python": "own.py:flag"}})
    assert study.run(update_lock=True, **PYTHON).passed


@pytest.mark.parametrize(
    ("source", "files", "is_known"),
    [
        ("WORD = open('study/word.txt').read()\ndef flag(text): return WORD in text", {"word.txt": "AI"}, True),
        (
            "def flag(text):\n  with open('study/word.txt') as file: return file.read() in text",
            {"word.txt": "AI"},
            True,
        ),
        ("from helper import WORD\ndef flag(text): return WORD in text", {"helper.py": "WORD = 'AI'"}, True),
        (
            "def flag(text):\n  from helpers import WORD\n  return WORD in text",
            {"helpers/__init__.py": "from .words import WORD", "helpers/words.py": "WORD = 'AI'"},
            True,
        ),
        (
            "from pathlib import Path\ndef flag(t): return (Path(__file__).parents[1] / 'word.txt').read_text() in t",
            {"../word.txt": "AI"},
            False,
        ),
    ],
    ids=["a file at import", "a file in the call", "a module", "a package", "a file outside the study"],
)
def test_the_files_and_modules_of_a_python_metric_count(source, files, is_known, study, monkeypatch):
    monkeypatch.syspath_prepend(study.folder)
    python_metric(study, source, files)
    assert study.result(evidence="lock").verdict == "holds"
    assert study.result().verdict == ("holds" if is_known else "error")
    name = list(files)[-1]
    study.write(name, files[name].replace("AI", "XY"))
    assert f"a metric uses {name}, which has changed" in study.error(evidence="lock")
    assert [cell.k for cell in study.result(**PYTHON).cells] == [0, 0]


def test_a_module_that_was_imported_before_its_edit_is_read_again(study, monkeypatch):
    study.write("early.py", "WORD = 'XY'")
    monkeypatch.syspath_prepend(study.folder)
    early = __import__("early")
    python_metric(study, "import early\ndef flag(text): return early.WORD in text", {"early.py": "WORD = 'AI'"})
    assert sys.modules.pop("early") is early


def test_what_cannot_be_known_is_measured_again(study, monkeypatch):
    monkeypatch.setenv("OWN_WORD", "AI")
    python_metric(study, "import os, yaml\ndef flag(text): return os.environ['OWN_WORD'] in text", {})
    [used] = (
        read_lock(study.folder / "octopus.lock").sweeps["claim.yaml::dose"].metrics["disclaimer"].dependencies.values()
    )
    assert (list(used.versions), used.complete) == (["package PyYAML"], False)
    monkeypatch.setenv("OWN_WORD", "XY")
    assert "disagrees with fresh tallies" in study.error(**PYTHON)


def test_a_file_that_changes_while_a_metric_uses_it_is_an_error(study):
    study.dose()
    study.write("word.txt", "AI")
    study.write(
        "own.py",
        """
        def flag(text):
            with open('study/word.txt') as file: word = file.read()
            with open('study/word.txt', 'a') as file: file.write(' ')
            return word in text
        """,
    )
    study.configure(metrics={"disclaimer": {"python": "own.py:flag"}})
    assert "word.txt changed while the metric" in study.error(**PYTHON)


def test_equal_definitions_in_two_folders_do_not_share_values(study):
    source = "def flag(text):\n  with open(__file__[:-2] + 'txt') as file: return file.read() in text"
    for folder, word in (("a", "AI"), ("b", "XY")):
        study.write(f"{folder}/own.py", source)
        study.write(f"{folder}/own.txt", word)
        study.write(f"{folder}/rows.json", rows({0: 1, 500: 11}))
        study.write(f"{folder}/claim.yaml", DOSE + "metrics: {disclaimer: {python: own.py:flag}}")
    assert [check.cells[0].k for check in study.run(**PYTHON).checks] == [88, 0]


@pytest.mark.parametrize(
    ("form", "is_fresh"), [("{1}", True), ("<think>Well.</think>{1}", False), ("user\n{0}\nassistant\n{1}", False)]
)
def test_an_entry_of_format_1_is_stale_only_where_a_recording_now_reads_differently(form, is_fresh, study):
    study.dose()
    table = [row | {"completion": form.format(row["prompt"], row["completion"])} for row in rows({0: 1, 500: 11})]
    study.write("rows.json", table)
    study.run(update_lock=True)
    edit_lock(study, lambda _: None, as_format_1=True)
    assert study.result(evidence="lock").verdict == ("holds" if is_fresh else "error")
    assert (study.result().verdict, study.result().evidence) == ("holds", "lock" if is_fresh else "recorded")


def test_a_live_entry_of_format_1_is_stale_if_its_model_thinks(study):
    for script, verdict in (("a plain reply", "holds"), ("<think> well </think> a plain reply", "error")):
        scripted_model(study.folder / "model", script)
        study.configure(model="./model", sampling={"temperature": 0, "max_new_tokens": 9})
        study.claim({"s": {"prompts": "all", "samples": 1}}, {"rate": {"metric": "disclaimer", "below": 0.5}})
        study.run(update_lock=True)
        assert study.result(evidence="lock").verdict == "holds"
        edit_lock(study, lambda _: None, as_format_1=True)
        assert study.result(evidence="lock").verdict == verdict
