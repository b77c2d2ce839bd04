"""The tutorial and the recipes, as they are typed, on the real model."""

import json
import re
import subprocess

import pytest

from tests.support.docs import as_typed, code_blocks
from tests.support.studies import ROOT, run_pytest

pytestmark = pytest.mark.slow
NUMBER = re.compile(r"\d+(\.\d+)?")


def test_the_tutorial_and_then_the_recipes(tmp_path, monkeypatch):
    """One test, since the recipes reuse the tutorial's samples."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    printed = ""
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
        if language == "yaml":
            (tmp_path / "demo/mine.yaml").write_text(block, encoding="utf-8")
        elif language == "sh":
            command = ["bash", "-e", "-c", as_typed(block)]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout + done.stderr
            printed = NUMBER.sub("N", done.stdout)  # samples differ a little between processors
        else:
            assert all(NUMBER.sub("N", line).removesuffix(" ...") in printed for line in block.splitlines()), printed

    recipes = code_blocks("recipes.md", "yaml")
    for number, recipe in enumerate(recipes):
        (tmp_path / f"demo/recipe_{number}.yaml").write_text(recipe, encoding="utf-8")
    done = run_pytest("demo", "-k", "recipe_", "--claims-json=r.json", cwd=tmp_path, timeout=1200)
    assert done.returncode == 0, done.text
    assert len(json.loads((tmp_path / "r.json").read_text())["findings"]) == len(recipes) > 10
