"""The docs' examples are valid, and their generated parts are current."""

import json
import pkgutil
import re
import shlex

import pytest
import typer.main
import yaml

from octopus_check.claims.loading import Loader
from octopus_check.claims.reference import reference
from octopus_check.cli import app, spread
from tests.support.docs import code_blocks
from tests.support.studies import ROOT

MANUAL = sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs/reference.md"})
PAGES = [ROOT / "README.md", *MANUAL]
RESULTS = [page for folder in ("benchmarks", "claims", "fixtures") for page in sorted((ROOT / folder).rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_is_short_and_the_readme_lists_it():
    assert len(MANUAL) <= 15
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) < 30_000
    assert all(f"]({name_of(page)})" in PAGES[0].read_text(encoding="utf-8") for page in MANUAL)


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8").strip() == reference().strip(), (
        "run `make reference`"
    )


def test_the_paper_page_is_current():
    from scripts.paper_table import MARKER, table

    assert (ROOT / "claims/README.md").read_text(encoding="utf-8").partition(MARKER)[2].strip() == table(), (
        "run `make reference`"
    )


# The claim in python.md needs its package, and test_providers.py runs it.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "python.md"], ids=name_of)
def test_yaml_examples_are_valid_in_the_starter_study(page, tmp_path):
    from octopus_check.cli.starter import write_study

    write_study(tmp_path, None, None)
    (tmp_path / "metrics.py").write_text("def words(text): return len(text.split())")
    (tmp_path / "nautical.txt").write_text("How do waves form?")
    for name in ("ioi.csv", "greater_than.csv"):
        (tmp_path / name).write_text("clean,corrupted,correct_idx,incorrect_idx\na,b,1,2")
    columns = ("clean_prefix", "patch_prefix", "clean_answer", "patch_answer")
    (tmp_path / "agreement.jsonl").write_text(json.dumps({name: name for name in columns}))
    for number, example in enumerate(block for block in code_blocks(page, "yaml") if "jobs:" not in block):
        keys = yaml.load(example, yaml.CSafeLoader)
        if "title" in keys:  # only an octopus.yaml has one
            (folder := tmp_path / f"study{number}").mkdir()
            (folder / "octopus.yaml").write_text(example, encoding="utf-8")
            assert Loader().study(folder).description.title
            continue
        example += "claim: An example\n" * ("claim" not in keys)
        example += "checks: [orthogonal: {features: [1, 2], below: 0.5}]\n" * ("checks" not in keys)
        (path := tmp_path / f"example{number}.yaml").write_text(example, encoding="utf-8")
        assert Loader().claim(path).checks


@pytest.mark.parametrize("page", [*PAGES, *RESULTS, ROOT / "CHANGELOG.md", ROOT / "docs/reference.md"], ids=name_of)
def test_commands_and_links_exist(page):
    lines = [line for block in code_blocks(page, "sh") for line in re.split(r"\n| && ", block.replace("\\\n", ""))]
    for words in (
        spread(shlex.split(re.split(r" > | \|\| ", line)[0], comments=True)[1:])
        for line in lines
        if line.startswith("octopus-check")
    ):
        found = typer.main.get_command(app)
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        assert found.make_context("octopus-check", words)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.slow
def test_the_code_that_the_architecture_names_exists():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    dotted = [
        each
        for each in re.findall(r"`([a-z]+(?:\.\w+)+)`", text)
        if not each.endswith((".yaml", ".lock", ".txt", ".py", ".json"))
    ]
    assert len(dotted) > 30
    for each in dotted:
        assert pkgutil.resolve_name(f"octopus_check.{each}") is not None
    for path in re.findall(r"`((?:tests|benchmarks|requirements)/[\w./]*)`", text):
        assert (ROOT / path).exists(), path
