"""The later two papers: from their locks anywhere, and from the released files where there is a copy."""

import csv
import os
import shutil
from collections import Counter
from subprocess import run

import pytest

from octopus_check import Options, Session
from scripts.paper_table import estimate
from tests.support.docs import as_typed, code_blocks
from tests.support.studies import PYTEST_LISTING_IMPORTS, ROOT, command

STUDIES = ("descriptions", "probing")
SAES = ("Llama residual", "Llama MLP", "GPT-2 resid-mid", "GPT-2 resid-post", "GPT-2 mlp-out")
NO_NETWORK = "import socket; socket.socket.connect = socket.getaddrinfo = None; "

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def from_locks():
    """Each check with its result and its estimate, by FILE::NAME."""
    with Session(Options(evidence="lock")) as session:
        claims, broken = session.claims(*(ROOT / "claims" / name for name in STUDIES))
        checks = [claim_check for claim in claims for claim_check in claim.checks]
        judged = list(zip(checks, session.judge(checks), strict=True))
        assert not broken
        return {
            claim_check.lock_key: (claim_check, result, estimate(session, claim_check, result))
            for claim_check, result in judged
        }


def results_of(from_locks, file):
    return [result for key, (_, result, _) in from_locks.items() if key.startswith(f"{file}::")]


def test_a_bare_copy_passes_from_its_locks_with_no_network_and_no_torch(tmp_path):
    for name in STUDIES:
        shutil.copytree(ROOT / "claims" / name, tmp_path / name)
        assert (tmp_path / name / "octopus.lock").stat().st_size < 300_000
    done = command("-c", NO_NETWORK + PYTEST_LISTING_IMPORTS, *STUDIES, "-q", cwd=tmp_path)
    assert done.returncode == 0, done.text
    assert "Evidence: from the lock.\n" in done.stdout
    assert "127 passed, 43 xfailed" in done.stdout
    assert not {"torch", "pooch"} & set(done.stdout.partition("IMPORTED")[2].split())


def test_every_check_is_in_one_layer_and_all_that_was_published_holds(from_locks):
    results = [result for _, result, _ in from_locks.values()]
    assert {result.tags for result in results} == {("published",), ("robustness",)}
    published = Counter((result.check, result.verdict) for result in results if result.tags == ("published",))
    assert published == {("reproduces", "holds"): 80, ("equivalent", "holds"): 1}
    assert {result.unit for result in results if result.check != "reproduces"} == {"feature", "data set"}


@pytest.mark.parametrize(
    ("file", "verdicts"),
    [
        ("outputs.yaml", {"refuted": 1, "inconclusive": 9}),
        ("inputs.yaml", {"holds": 10}),
        ("ensembles_inputs.yaml", {"holds": 25, "refuted": 2, "inconclusive": 3}),
        ("ensembles_outputs.yaml", {"holds": 4, "inconclusive": 26}),
        ("added.yaml", {"holds": 3, "inconclusive": 2}),
        ("alone.yaml", {"holds": 5}),
    ],
)
def test_what_the_released_files_show(file, verdicts, from_locks):
    assert Counter(result.verdict for result in results_of(from_locks, file)) == verdicts


@pytest.mark.parametrize(("sae", "points"), list(zip(SAES, (-7.6, -1.4, 0.6, -0.2, 4.8), strict=True)))
def test_the_paired_gaps_agree_with_separate_code(sae, points, from_locks):
    *_, gap = from_locks[f"outputs.yaml::VocabProj over MaxAct on {sae}"]
    rounding = 0.1 if sae == "Llama MLP" else 0.05  # that code counts the repeated feature twice
    assert 100 * gap == pytest.approx(points, abs=rounding)


@pytest.mark.parametrize(("layer", "together", "alone"), [(8, -0.0002, -0.0188), (16, -0.0002, -0.0228)])
def test_the_gaps_in_auc_agree_with_separate_code(layer, together, alone, from_locks):
    assert round(from_locks[f"added.yaml::within 0.01 of the baselines of layer {layer}"][2], 4) == together
    assert round(from_locks[f"alone.yaml::below the baselines of layer {layer}"][2], 4) == -alone


def test_the_80_rates_have_the_expected_figures_and_counts(more_papers, from_locks):
    expected = more_papers["descriptions"].parent / "descriptions_expected.csv"
    if not expected.exists():
        pytest.skip("needs the counts by separate code that are kept beside some copies")
    rows = csv.DictReader(expected.read_text(encoding="utf-8").splitlines())
    wanted = {(row["sae_type"], row["column"]): (row["printed"], int(row["k"]), int(row["n"])) for row in rows}
    found = {}
    for claim_check, result, _ in (own for key, own in from_locks.items() if key.startswith("rates.yaml::")):
        [cell] = result.cells
        [kind] = claim_check.claim.sweeps[cell.sweep].spec.recorded[0].where["Sae Type"]
        found[kind, claim_check.claim.registry[cell.metric].column] = (
            claim_check.check.values["all"].text,
            cell.k,
            cell.n,
        )
    assert found == wanted


@pytest.mark.parametrize("name", STUDIES)
def test_the_released_files_give_the_same_lock(name, more_papers, tmp_path, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", os.pathsep.join([str(tmp_path), str(more_papers[name])]))
    shutil.copytree(ROOT / "claims" / name, tmp_path / name, ignore=shutil.ignore_patterns("*.lock"))
    with Session(Options(evidence="recorded")) as session:
        assert session.run(tmp_path / name).passed
        [path] = session.update_locks()
    assert path.read_text(encoding="utf-8") == (ROOT / "claims" / name / path.name).read_text(encoding="utf-8")


def test_the_page_on_verifying_a_paper_works_as_typed(more_papers, tmp_path):
    _, importing, judging, locking = code_blocks("recordings.md", "sh", "Verifying a paper")
    [finding] = code_blocks("recordings.md", "yaml", "Verifying a paper")
    (tmp_path / "finding.txt").write_text(finding, encoding="utf-8")
    shutil.copytree(more_papers["probing"] / "results", tmp_path / "clone" / "results", copy_function=shutil.copyfile)
    script = as_typed(importing + "cp finding.txt probes/results.yaml\n" + judging + locking)
    done = run(["bash", "-e", "-c", script], cwd=tmp_path / "clone", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 refuted, as expected" in done.stdout
    assert "1 holds. Evidence: from the lock" in done.stdout
    assert "leaves out 678 rows" in (tmp_path / "probes.html").read_text(encoding="utf-8")
