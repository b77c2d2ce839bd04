"""Installed outside the checkout, `octopus-check init demo && pytest demo` runs real sweeps."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.studies import ROOT
from tests.support.wheelhouse import offline_pip

pytestmark = pytest.mark.slow


def run(*arguments, cwd):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of what a commit would now hold."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "checkout" / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "x"],
    ):
        run("git", *step, cwd=tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """The copies share it, so that only the first one samples."""
    return tmp_path_factory.mktemp("installed")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_starter_study(source, checkout, cache, tmp_path, monkeypatch):
    is_first = not any(cache.iterdir())
    for name, value in offline_pip(tmp_path, ["hatchling"]).items():
        monkeypatch.setenv(name, value)
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    # The dependencies are gigabytes, so they are linked from this environment, without its copy of the package.
    packages = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=tmp_path).strip())
    for part in Path(sysconfig.get_path("purelib")).iterdir():
        if "octopus" not in part.name and part.name != "__pycache__":
            (packages / part.name).symlink_to(part)
    requirement = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", cwd=checkout)
        [requirement] = (tmp_path / "dist").iterdir()
    run(python, "-m", "pip", "install", "--no-deps", requirement, cwd=tmp_path)
    shutil.rmtree(checkout)
    assert run(python, "-c", "import octopus_check; print(octopus_check.__file__)", cwd=tmp_path).startswith(
        str(packages)
    )
    run(tmp_path / "env/bin/octopus-check", "init", "demo", cwd=tmp_path)
    reports = "--claims-json=r.json", "--claims-html=r.html"
    assert "4 passed" in run(python, "-m", "pytest", "demo", *reports, f"--claims-cache={cache}", cwd=tmp_path)
    assert json.loads((tmp_path / "r.json").read_text())["generated_samples"] == 2 * 24 * 4 * is_first


def test_no_modules_import_each_other_in_a_circle_even_for_types():
    import graphlib

    import grimp

    graph = grimp.build_graph("octopus_check", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100
