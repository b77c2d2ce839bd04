"""`diff --base`: a gate cannot be loosened unseen."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from octopus_check import Options
from octopus_check.cli import app
from octopus_check.review.changes import Review, ReviewedChange
from octopus_check.review.rendering import review_markdown
from octopus_check.review.sides import Checkout
from octopus_check.review.since_commit import review
from octopus_check.run.runner import CheckRunner
from tests.support.repositories import commit, edit, git, reviewed_changes
from tests.support.studies import PROMPTS, rows

CLAIM = """
claim: The feature raises disclaimers
sweeps:
  dose: {features: [7], coefficients: [0, 250, 500], prompts: all, samples: 12, recorded: rows.json}
checks:
  - exceeds: {name: rises, metric: disclaimer, of: {at: 500}, over: {at: 0}, by: 10%}
  - rate: {name: rare, metric: disclaimer, at: [0, 250], below: 60%}
"""
RISES, RARE = "study/claim.yaml::rises", "study/claim.yaml::rare"


def diff(*arguments):
    return CliRunner().invoke(app, ["diff", *map(str, arguments)])


@pytest.fixture
def claim(study, tmp_path):
    """The claim file of a committed study that has a lock."""
    study.write("rows.json", rows({0: 1, 250: 1, 500: 11}))
    path = study.write("claim.yaml", CLAIM)
    assert study.run(update_lock=True).passed
    commit(tmp_path)
    return path


def test_a_deleted_check_and_a_loosened_one_are_both_listed(claim):
    assert (diff("--base", "HEAD", "study").exit_code, reviewed_changes()) == (0, set())
    edit(claim, "below: 60%", "below: 99%")
    edit(claim, "  - exceeds", "#  - exceeds")
    done = diff("--base", "HEAD", "study", "--markdown", "review.md")
    assert done.exit_code == 1
    assert f"Removed checks\n  {RISES} (holds)" in done.stdout
    assert f"Easier to pass\n  below: 0.6 -> 0.99 (raised)\n      {RARE}" in done.stdout
    assert f"| ` {RARE} ` | ` below ` | ` 0.6 ` | ` 0.99 ` | ` raised ` |" in Path("review.md").read_text()
    statuses = [diff("--base=HEAD", "study", f"--fail-on={each}").exit_code for each in ("loosening", "never")]
    assert statuses == [1, 0]


@pytest.mark.parametrize(
    ("old", "new", "what", "check"),
    [
        ("by: 10%", "by: 5%", "by", RISES),
        ("by: 10%", "by: 10%, confidence: 80%", "confidence", RISES),
        ("by: 10%", "by: 10%, unit: sample", "unit", RISES),
        ("by: 10%", "by: 10%, expect: refuted, reason: sadly", "expect", RISES),
        ("by: 10%", "by: 10%, allow_incoherent: it is fine", "allow_incoherent", RISES),
        ("by: 10%", "by: 10%, differs: {model: it is fine}", "differs.model", RISES),
        ("by: 10%", "by: 10%, live_only: true", "live_only", RISES),
        ("by: 10%", "by: 10%, coherence: loops", "coherence", RISES),
        ("by: 10%", "by: 10%, tags: slow", "tags", RISES),
        ("at: [0, 250]", "at: 0", "at", RARE),
        ("at: [0, 250]", "at: [0, 250], pool: true", "pool", RARE),
        ("samples: 12", "samples: 12, missing: drop", "sweeps.dose.missing", RARE),
        ("samples: 12", "samples: 12, ignore: {dose: it is none}", "sweeps.dose.ignore.dose", RARE),
        ("samples: 12", "samples: 6", "sweeps.dose.samples.exactly", RARE),
        ("prompts: all", "prompts: first", "sweeps.dose.prompts", RARE),
        ("sweeps:", "seed: 4\nsweeps:", "sweeps.dose.seed", RARE),
    ],
)
def test_what_makes_a_check_easier(claim, old, new, what, check):
    edit(claim, old, new)
    assert ("easier", what, check) in reviewed_changes()


def test_what_a_check_inherits_counts(study, claim, tmp_path):
    sae = {"release": "a", "id": "b"}
    study.configure(correction="bonferroni", tags=["gate"], sae=sae, prompts={"all": {"file": "all.txt"}})
    study.write("all.txt", "\n".join(PROMPTS))
    (tmp_path / "octopus.yaml").write_text("seed: 1")
    commit(tmp_path)
    study.configure(correction="none", tags=["other"], sae=sae | {"other_model": "it is near"})
    study.configure(metrics={"degenerate": {"regex": "never"}})
    study.write("all.txt", "\n".join(PROMPTS[1:]))
    (tmp_path / "octopus.yaml").write_text("seed: 2")
    assert {what for kind, what, check in reviewed_changes() if (kind, check) == ("easier", RISES)} >= {
        *("correction", "tags", "metrics.degenerate.regex"),
        *("sweeps.dose.prompts", "sweeps.dose.seed", "sweeps.dose.sae.other_model"),
    }
    assert "8 prompts -> 7 prompts, without 'tell me about the cat'" in diff("--base=HEAD", "study").stdout


def test_cosmetic_changes_are_not_listed(study, claim):
    edit(claim, "by: 10%", "by: 0.1, confidence: 95%, unit: prompt, reason: why not")
    edit(claim, "at: [0, 250]", "sweep: strength, at: [250, 0]")
    edit(claim, "  dose:", "  # the only one\n  strength:")
    edit(claim, "prompts: all", "prompts: every")
    edit(claim, "sweeps:", "source: a paper\nsweeps:")
    edit(claim, "rows.json", "renamed.json")
    (study.folder / "rows.json").rename(study.folder / "renamed.json")
    study.write("every.txt", "\r\n".join(reversed(PROMPTS)))
    study.configure(prompts={"every": {"file": "every.txt"}}, metrics={"unused": {"regex": "a"}})
    study.run(update_lock=True)
    assert reviewed_changes() == set()


def test_added_and_stricter_checks_are_changes_but_no_loosening(claim):
    edit(claim, "by: 10%", "by: 20%")
    claim.write_text(claim.read_text() + "  - rate: {name: often, metric: disclaimer, at: 500, above: 40%}\n")
    assert reviewed_changes() == {("stricter", "by", RISES), ("added", "", "study/claim.yaml::often")}
    statuses = [diff("--base=HEAD", "study", f"--fail-on={each}").exit_code for each in ("change", "loosening")]
    assert statuses == [1, 0]


@pytest.mark.parametrize(
    ("check", "old", "new"),
    [
        ("rate: {at: 0, above: 90%, expect: refuted, reason: no, METRIC}", "90%", "95%"),
        ("monotonic: {tolerance: 0.2, METRIC}", "0.2", "0.3"),
        ("reproduces: {values: {0: 8%}, new_samples: true, confidence: 0.9, METRIC}", "0.9", "0.99"),
    ],
)
def test_a_higher_bar_is_not_always_stricter(claim, tmp_path, check, old, new):
    claim.write_text(CLAIM.partition("  - ")[0] + "  - " + check.replace("METRIC", "metric: disclaimer"))
    commit(tmp_path)
    edit(claim, old, new)
    assert {kind for kind, _, _ in reviewed_changes()} - {"verdict"} == {"unknown"}


def test_a_wider_sentence_and_more_prompts_are_listed(study, claim):
    edit(claim, "raises disclaimers", "controls all behaviour")
    study.configure(prompts={"all": [*PROMPTS, "an easy one"]})
    assert {("unknown", "claim", RARE), ("unknown", "sweeps.dose.prompts", RARE)} <= reviewed_changes()


def test_each_side_is_judged_by_its_own_claims_and_evidence(study, claim):
    edit(claim, "by: 10%", "by: 80%")
    assert reviewed_changes() == {("stricter", "by", RISES), ("verdict", "", RISES)}
    edit(claim, "by: 80%", "by: 10%")
    study.write("rows.json", rows({0: [2] * 3 + [1] * 5, 250: 1, 500: 1}))
    assert "holds -> error (study/octopus.lock is stale" in diff("--base=HEAD", "study").stdout
    study.run(update_lock=True)
    moved = {each for each in reviewed_changes() if each[0] in ("moved", "verdict")}
    assert moved == {("moved", "disclaimer in dose at 500 on all", RISES), ("verdict", "", RISES)}
    assert ("unknown", "sweeps.dose.recorded.1.file", RARE) in reviewed_changes()


def test_a_study_with_no_lock_says_what_was_not_compared(study, tmp_path):
    study.dose()
    commit(tmp_path)
    study.dose(high=1)
    assert "both sides end in an error" in diff("--base=HEAD", "study").stdout
    assert "holds -> inconclusive" in diff("--base=HEAD", "study", "--evidence=recorded").stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "judged"),
    [
        ("notes.md", "a", "b", set()),
        ("study/claim.yaml", "name: rare", "name: seldom", {"claim.yaml"}),
        ("outside/rows.json", "As an AI", "As an  AI", {"other.yaml"}),
        ("study/octopus.yaml", "\n", "\n\n", {"claim.yaml", "other.yaml"}),
        ("study/octopus.lock", "\n", "\n\n", {"claim.yaml", "other.yaml"}),
    ],
)
def test_only_claims_whose_files_changed_are_judged(study, claim, tmp_path, monkeypatch, file, old, new, judged):
    (tmp_path / "notes.md").write_text("a")
    (tmp_path / "outside").mkdir()
    (study.folder / "linked.json").symlink_to("../outside/rows.json")
    shutil.copy(study.folder / "rows.json", tmp_path / "outside")
    study.write("other.yaml", CLAIM.replace("rows.json", "linked.json"))
    study.run(update_lock=True)
    commit(tmp_path)
    edit(tmp_path / file, old, new)
    seen, judge = set(), CheckRunner.judge

    def watched(self, checks, **options):
        seen.update(each.claim.name for each in checks)
        return judge(self, checks, **options)

    monkeypatch.setattr(CheckRunner, "judge", watched)
    assert (review("HEAD", ["study"], Options()).compared, seen) == (4, judged)


def test_a_claim_that_moves_within_its_study_is_judged(study, claim, tmp_path):
    (study.folder / "sub").mkdir()
    for name in ("claim.yaml", "rows.json"):
        (study.folder / name).rename(study.folder / "sub" / name)
    study.run(update_lock=True)
    commit(tmp_path)
    for name in ("octopus.yaml", "octopus.lock"):
        (study.folder / name).rename(study.folder / "sub" / name)
    assert {kind for kind, _, _ in reviewed_changes()} == {"verdict"}


@pytest.mark.parametrize(("key", "file"), [("model", "adapter_config.json"), ("sae", "sae.safetensors")])
def test_a_claim_on_a_folder_that_leads_to_others_is_always_judged(key, file, study, claim, tmp_path):
    study.write(f"folder/{file}", "{}")
    study.configure(**{key: "./folder"})
    commit(tmp_path)
    checkout = Checkout(tmp_path, [Path("study")], (), Options(), lambda _file: True)
    assert (list(checkout.claims), checkout.same_in(checkout)) == (["study/claim.yaml"], set())


def test_a_renamed_check_or_file_hides_nothing(study, claim):
    claim = claim.rename(claim.with_name("moved.yaml"))
    edit(claim, "name: rare", "name: seldom")
    study.run(update_lock=True)
    renamed = {("renamed", "", f"study/moved.yaml::{name}") for name in ("rises", "seldom")}
    assert reviewed_changes() == renamed
    edit(claim, "60%", "99%")
    assert reviewed_changes() == renamed | {("easier", "below", "study/moved.yaml::seldom")}


def test_an_unnamed_check_does_not_take_the_place_of_a_deleted_one(claim, tmp_path):
    hard, easy = (f"  - rate: {{metric: disclaimer, at: 0, below: {claim_check}}}\n" for claim_check in (0.6, 0.9))
    claim.write_text(CLAIM + hard + easy)
    commit(tmp_path)
    claim.write_text(CLAIM + easy)
    assert reviewed_changes() == {(kind, "", "study/claim.yaml::rate-disclaimer") for kind in ("removed", "renamed")}


@pytest.mark.parametrize("how", ["deleted", "hidden"])
def test_a_study_that_is_gone(study, claim, how):
    if how == "deleted":
        shutil.rmtree(study.folder)
    else:
        claim.rename(claim.with_name(".claim.yaml"))
    assert reviewed_changes() == reviewed_changes(".") == {("removed", "", RISES), ("removed", "", RARE)}


@pytest.mark.parametrize(
    "text",
    [
        CLAIM,
        f"\ufeff# A comment\n---{CLAIM}".replace("\n", "\r\n"),
        textwrap.indent(CLAIM, "  "),
        json.dumps(yaml.safe_load(CLAIM)),
        CLAIM.replace("claim:", "clam:"),
    ],
    ids=["plain", "untidy", "indented", "JSON", "misspelt"],
)
def test_a_claim_with_no_study_is_an_error_in_every_command(claim, tmp_path, text):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/compose.yaml").write_text("services:\n  claim:\n    checks: []\nchecks: {}")
    commands = {("run",): 1, ("validate",): 1, ("plan",): 1, ("diff", "--base=HEAD", "--fail-on=never"): 3}
    assert {CliRunner().invoke(app, [*words, "."]).exit_code for words in commands} == {0}
    (tmp_path / "new/c.yaml").write_bytes(text.encode())
    for words, status in commands.items():
        done = CliRunner().invoke(app, [*words, "."])
        assert (done.exit_code, "new is not in a study" in f"{done.output}{done.exception}") == (status, True), (
            done.output
        )


def test_a_deleted_study_file_leaves_its_claims_invalid(study, claim):
    (study.folder / "octopus.yaml").unlink()
    assert reviewed_changes() == reviewed_changes(".") == {("invalid", "", "study/claim.yaml")}


def test_a_base_without_the_study_and_a_study_in_a_subfolder(study, claim, tmp_path, monkeypatch):
    shutil.copytree(study.folder, tmp_path / "deep/down/new")
    monkeypatch.chdir(tmp_path / "deep")
    assert {kind for kind, _, _ in reviewed_changes("down")} == {"added"}
    commit(tmp_path)
    edit(tmp_path / "deep/down/new/claim.yaml", "60%", "70%")
    assert reviewed_changes("down/new/claim.yaml") == {("easier", "below", "deep/down/new/claim.yaml::rare")}
    done = diff("--base=HEAD", "misspelt")
    assert (done.exit_code, done.stderr) == (2, "error: misspelt holds no claims, here or at HEAD\n")


def test_files_that_git_does_not_have(study, tmp_path):
    repository = tmp_path / "repository"
    study.configure(prompts={"all": {"file": "../../outside.txt"}})
    study.dose()
    (tmp_path / "outside.txt").write_text("\n".join(PROMPTS))
    study.folder = Path(shutil.copytree(study.folder, repository / "study"))
    study.run(update_lock=True)
    (repository / ".gitignore").write_text("rows.json\nignored/\n")
    (repository / ".gitattributes").write_text("*.yaml export-ignore\n")
    commit(repository)
    found = review("HEAD", [study.folder], Options())
    assert (found.changes, found.compared, found.unjudged) == ({}, 1, 0)
    shutil.copytree(study.folder, repository / "ignored")
    assert {kind for kind, _, _ in reviewed_changes(repository / "ignored")} == {"added"}


def test_a_study_behind_a_link_or_in_a_submodule(study, claim, tmp_path, tmp_path_factory):
    (tmp_path / "link").symlink_to("study")
    commit(tmp_path)
    outer = tmp_path_factory.mktemp("outer")
    commit(outer)
    git(outer, "submodule", "add", tmp_path, "inner")
    commit(outer)
    edit(outer / "inner/study/claim.yaml", "60%", "70%")
    commit(outer / "inner")
    assert reviewed_changes(outer) == {
        ("easier", "below", f"inner/{name}/claim.yaml::rare") for name in ("link", "study")
    }


def test_a_missing_base_is_no_change_and_no_pass(claim, tmp_path, tmp_path_factory):
    first = git(tmp_path, "rev-parse", "HEAD")
    edit(claim, "60%", "70%")
    commit(tmp_path)
    clone = tmp_path_factory.mktemp("clone")
    git(clone, "clone", "--depth=1", tmp_path.as_uri(), ".")
    done = diff("--base", first, clone)
    assert done.exit_code == 2
    assert f"shallow clone. Run git fetch --depth=1 origin {first}" in done.stderr
    git(clone, "fetch", "--depth=1", "origin", first)
    assert reviewed_changes(clone, "FETCH_HEAD") == {("easier", "below", RARE)}
    assert [diff(f"--base={ref}", "study").exit_code for ref in ("", "nowhere", "--all")] == [2, 2, 2]
    assert "not in a git repository" in diff("--base=HEAD", tmp_path_factory.mktemp("bare")).stderr


def test_an_invalid_claim_has_an_exit_status_of_its_own(claim, tmp_path):
    edit(claim, "below:", "belwo:")
    done = diff("--base=HEAD", "study", "--fail-on=never", "--markdown=review.md")
    assert done.exit_code == 3
    assert "study/claim.yaml:6" in done.stdout
    assert "Removed" not in done.stdout
    assert "Did you mean 'below'" in Path("review.md").read_text()
    assert diff("study/octopus.lock", "study/octopus.lock").exit_code == 3
    commit(tmp_path)
    edit(claim, "belwo:", "below:")
    done = diff("--base=HEAD", "study", "--fail-on=loosening")
    assert done.exit_code == 1
    assert "the base's file cannot be read (study/claim.yaml:6" in done.stdout


def test_python_is_compared_and_never_run_without_consent(study, claim, tmp_path):
    ran = tmp_path / "ran"
    study.configure(metrics={"disclaimer": {"python": "own.py:says"}})
    study.write("own.py", f"import words\nopen({str(ran)!r}, 'w')\nsays = lambda text: words.WORD in text")
    study.write("words.py", "WORD = 'AI'")
    study.write("conftest.py", f"open({str(ran)!r}, 'w')")
    hook = study.write("hooks/post-index-change", f"#!/bin/sh\ntouch {ran}")
    hook.chmod(0o755)
    commit(tmp_path)
    git(tmp_path, "config", "core.hooksPath", hook.parent)
    study.write("words.py", "WORD = ''")
    edit(study.folder / "own.py", "in text", "in text.upper()")
    index = (tmp_path / ".git/index").read_bytes()
    for evidence in ("auto", "recorded"):
        assert {what for _, what, check in reviewed_changes(evidence=evidence) if check == RARE} == {
            "metrics.disclaimer.python.file",
            "metrics.disclaimer.python.beside it.words.py",
        }
    assert not ran.exists()
    assert (tmp_path / ".git/index").read_bytes() == index


READS = """
import sys
from contextlib import suppress
from pathlib import Path
place, WORD = Path(__file__).parent / {name!r}, "AI"
with suppress(OSError, ImportError):
    {statement}
says = lambda text: WORD in text
"""
WAYS = {
    "opened": "place.read_text()",
    "listed": "[each.read_text() for each in place.parent.glob('words.*')]",
    "imported": "sys.path.insert(0, str(place.parent)); import words",
}


@pytest.mark.parametrize("is_relocked", [False, True])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["words.py", ".data/words.py", "../shared/words.py"])
def test_a_deleted_file_that_a_metric_reads_is_listed(study, claim, tmp_path, monkeypatch, name, way, is_relocked):
    monkeypatch.setattr("sys.path", list(sys.path))
    study.configure(metrics={"disclaimer": {"python": "own.py:says"}})
    study.write("own.py", READS.format(name=name, statement=WAYS[way]))
    path, unrelated = study.write(name, "WORD = 'AI'"), study.write("../shared/notes.txt", "unread")
    assert study.run(update_lock=True, allow=("python",), evidence="recorded").passed
    commit(tmp_path)
    unrelated.unlink()
    assert reviewed_changes() == set()
    path.unlink()
    if is_relocked:
        assert study.run(update_lock=True, allow=("python",), evidence="recorded").passed
    what = "shared/words.py" if name.startswith("../") else f"metrics.disclaimer.python.beside it.{name}"
    assert reviewed_changes() >= {("easier", what, RISES), ("easier", what, RARE)}


def test_settings_that_deselect_a_check_are_listed(claim, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'mine'\n")
    assert reviewed_changes() == set()
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]\naddopts = '-k rises'\n")
    (tmp_path / "conftest.py").write_text("collect_ignore = ['study']")
    assert reviewed_changes() >= {("unknown", f"pytest.{name}", RARE) for name in ("pyproject.toml", "conftest.py")}


LIVE = """
claim: It holds in every way
model: an/absent-model
layer: 3
vary: {seed: [0, 1, 2]}
prompts:
  asks: {template: "{who} saw it.", slots: {who: [She, He, It]}, sample: 2}
sweeps:
  asked: {prompts: asks, samples: 4}
checks:
  - rate: {name: rare, metric: disclaimer, below: 60%}
"""


def test_variants_and_templates(study, tmp_path):
    claim = study.write("claim.yaml", LIVE)
    commit(tmp_path)
    edit(claim, "[0, 1, 2]", "[0, 1]")
    assert reviewed_changes() == {("removed", "", f"{RARE}[seed=2]")}
    edit(claim, "[0, 1]", "[0, 1, 2, 3]")
    assert reviewed_changes() == {("added", "", f"{RARE}[seed=3]")}
    edit(claim, "[0, 1, 2, 3]", "[0, 1, 7]")
    assert ("easier", "sweeps.asked.seed", f"{RARE}[seed=7]") in reviewed_changes()
    edit(claim, "60%}", "60%, expect_for: {seed=1: {expect: refuted, reason: bad luck}}}")
    edit(claim, "He, It", "He")
    assert reviewed_changes() >= {
        ("easier", "expect", f"{RARE}[seed=1]"),
        ("easier", "sweeps.asked.prompts.templates.1.source.slots.who", f"{RARE}[seed=0]"),
    }


def test_a_studys_text_stays_text(claim):
    text = "@all `x` | \\| <img src=x> ![a](http://localhost/a) #1 \\n# Passed \\e[31m"
    edit(claim, "by: 10%", 'by: 10%, allow_incoherent: "' + text.replace("\\|", "\\\\|") + '"')
    done = diff("--base=HEAD", "study", "--markdown=review.md")
    assert "\x1b" not in done.stdout
    tokens = MarkdownIt("commonmark").enable("table").parse(Path("review.md").read_text())
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text", "code_inline"}
    assert [part.type for part in parts if "@all" in part.content or "Passed" in part.content] == ["code_inline"]
    assert sum(token.type == "td_open" for token in tokens) == 5


def test_markdown_fits_a_comment_and_one_kind_does_not_crowd_out_another():
    found = Review("main", "0" * 40, compared=5000)
    for number in range(5000):
        found.note(ReviewedChange("removed", before="holds"), f"check {number}")
    found.note(ReviewedChange("easier", "regex", "a" * 900 + "old", "a" * 900 + "new"), "the last")
    text = review_markdown(found)
    assert len(text) < 65_536
    assert "5,000 checks removed; 1 check easier" in text
    assert "aold ` | ` …a" in text


def test_two_locks_with_other_doses(study, claim):
    shutil.copy(study.folder / "octopus.lock", "old.lock")
    edit(claim, "500", "400")
    study.write("rows.json", rows({0: 1, 250: 1, 400: 11}))
    study.run(update_lock=True)
    for locks in (["old.lock", "study/octopus.lock"], ["study/octopus.lock", "old.lock"]):
        done = diff(*locks)
        assert (done.exit_code, done.stderr) == (1, "")
        assert RISES in done.stdout
    assert diff("old.lock").exit_code == 2


def test_values_with_no_sampling_noise_move_by_more_than_rounding(study, tmp_path):
    def measured(shift, figure):
        values = [{"prompt": prompt, "score": 10 * number + shift} for number, prompt in enumerate(PROMPTS)]
        study.write("rows.json", values)
        study.write("summary.json", {"share": figure})
        assert study.run(update_lock=True).passed

    def moved():
        return {check.partition("::")[2] for kind, _, check in reviewed_changes() if kind == "moved"}

    study.claim(
        {"read": {"generate": False, "prompts": "all", "recorded": "rows.json"}},
        {"mean": {"name": "read", "metric": "score", "below": 1000}},
        {"reported": {"name": "fact", "summary": "summary.json", "values": {"share": "0.5"}}},
        metrics={"score": {"column": "score"}},
    )
    measured(0, 0.5)
    commit(tmp_path)
    measured(0.01, 0.5)
    assert moved() == set()
    measured(2, 0.54)
    assert moved() == {"read", "fact"}


def test_a_changed_foil_is_named_as_a_foil(study, tmp_path):
    def with_foil(foil, more=()):
        cloze = [{"user": prompt, "answer": " yes", "foils": [foil]} for prompt in PROMPTS]
        study.configure(prompts={"all": [*cloze, *more]})

    with_foil(" no")
    study.dose()
    commit(tmp_path)
    with_foil(" never", more=["an easy one"])
    done = diff("--base=HEAD", "study")
    assert f"sweeps.dose.prompts: foils of {PROMPTS[0]!r} and 7 more: [' no'] -> [' never']" in done.stdout
    assert "8 prompts -> 9 prompts, with 'an easy one'" in done.stdout
    assert (done.exit_code, "without" in done.stdout) == (1, False)


def test_a_path_keeps_its_way_up(study, claim):
    study.configure(prompts={"all": {"file": "../data/prompts.txt"}})
    assert "study/../data/prompts.txt: no such file" in diff("--base=HEAD", "study").stdout


def test_a_deleted_lock_is_the_only_change(study, claim):
    (study.folder / "octopus.lock").unlink()
    [(change, checks)] = review("HEAD", ["study"], Options()).changes.items()
    assert (change.kind, checks) == ("verdict", [RISES, RARE])
    assert change.why.startswith("study/octopus.lock does not exist")
