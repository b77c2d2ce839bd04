"""The paper's studies: from their locks anywhere, and from the released data where there is a copy."""

import csv
import json
import shutil
from collections import defaultdict

import pytest

from octopus_check import Options, Session
from octopus_check.backend.services import MetricServices
from octopus_check.checks.selections import Selection
from octopus_check.core.data.samples import Sample
from octopus_check.evidence.lock.file_format import read_lock
from octopus_check.explore.pilot import Pilot, Record
from octopus_check.metrics.base import Meter
from octopus_check.stats.arms import Arm
from octopus_check.stats.estimates import Gap, Level
from octopus_check.stats.rank_test import as_extreme, rank_p
from tests.support.studies import PYTEST_LISTING_IMPORTS, ROOT, command

STUDIES = ("qwen", "gemma", "llama")
THESE, LIKE = ("robustness", "these_prompts"), ("robustness", "like_prompts")
CLUSTERS = {f"cluster_qwen{size}": ("qwen", f"cluster{size}") for size in (4, 8, 9)}
CLUSTERS |= {
    "cluster_gemma6": ("gemma", "cluster"),
    "cluster_llama9": ("llama", "cluster"),
    "disclaimer_straight": ("qwen", "disclaimer"),
    "degenerate": ("qwen", "appendix_h"),
}


@pytest.fixture(scope="module")
def from_locks():
    with Session(Options(evidence="lock")) as session:
        report = session.run(*(ROOT / "claims" / name for name in STUDIES))
        yield session, report


@pytest.mark.slow
def test_a_bare_copy_verifies_the_paper_from_its_locks(tmp_path):
    for name in STUDIES:
        shutil.copytree(ROOT / "claims" / name, tmp_path / name)
    done = command("-c", PYTEST_LISTING_IMPORTS, *STUDIES, "-q", cwd=tmp_path)
    assert done.returncode == 0, done.text
    assert "Evidence: from the lock.\n" in done.stdout
    assert "12 not checked" in done.stdout
    assert not {"torch", "spacy", "pooch"} & set(done.stdout.partition("IMPORTED")[2].split())


def test_every_check_is_in_one_layer_and_each_erratum_has_its_recomputed_figure(from_locks):
    checks = from_locks[1].checks
    layers = {("published",), ("errata",), THESE, LIKE}
    with_a_role = {check.tags for check in checks} - layers
    assert {check.tags for check in checks} >= layers >= {tags[:-1] for tags in with_a_role}
    assert {tags[-1] for tags in with_a_role} == {"rival", "aside", "premise"}
    errata = [check.verdict for check in checks if check.tags == ("errata",)]
    assert errata == ["refuted", "holds"] * (len(errata) // 2)


def test_the_published_findings_hold_by_the_papers_own_detectors_but_for_one(from_locks):
    session, report = from_locks
    unshown = [check.id for check in report.checks if "published" in check.tags and check.verdict != "holds"]
    assert [name.rpartition("/")[2] for name in unshown] == ["3997_we_voice.yaml::inverted U"]
    for claim_check in (claim_check for claim_check in session.views if "published" in claim_check.check.tags):
        assert not {"degenerate", "incoherent"} & set(claim_check.metrics), claim_check.name


def test_the_robustness_layer_keeps_its_two_questions_apart(from_locks):
    for check in from_locks[1].checks:
        if check.tags[:2] == LIKE:
            assert check.name.endswith(" on prompts like them")
            assert check.unit == "prompt"
        elif check.tags[:2] == THESE and check.name.endswith(" on this prompt"):
            assert {len(cell.prompts) for cell in check.cells} == {1}
        elif check.tags[:2] == THESE:
            assert check.name.endswith(" on these prompts")
            assert check.unit == "sample" or check.check == "reproduces"


def test_the_robustness_layer_is_guarded_by_the_built_in_detectors(from_locks):
    for claim_check in (claim_check for claim_check in from_locks[0].views if "robustness" in claim_check.check.tags):
        assert not claim_check.check.allow_incoherent
        assert not claim_check.claim.registry["degenerate"].as_published
        named = {claim_check.check.coherence, *claim_check.check.metrics().values()}
        assert ("appendix_h" in named) == ("by Appendix H" in claim_check.name), claim_check.name
        assert ("loops" in named) == ("by loops alone" in claim_check.name), claim_check.name


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("26221_inverted_u.yaml::inverted U", "holds"),
        ("26221_inverted_u.yaml::coherent inverted U on these prompts", "refuted"),
        ("26221_inverted_u.yaml::a breakdown on these prompts", "holds"),
        ("random_50.yaml::disjoint intervals", "holds"),
        ("random_50.yaml::exceeds the pool of 50 directions on these prompts", "inconclusive"),
        ("random_50.yaml::outranks 50 directions on prompts like them", "inconclusive"),
        ("2932_breakdown.yaml::breakdown on these prompts", "holds"),
        ("base_against_instruct.yaml::instruct exceeds base on prompts like them", "holds"),
    ],
)
def test_what_the_released_data_shows(name, verdict, from_locks):
    assert [check.verdict for check in from_locks[1].checks if check.id.endswith(f"/{name}")] == [verdict]


def test_every_recorded_sweep_says_enough_to_be_regenerated(from_locks):
    claims = {claim_check.claim for claim_check in from_locks[0].views}
    for sweep in (sweep for claim in claims for sweep in claim.sweeps.values()):
        sweep.verify_live()
        assert sweep.setup.sampling.stated().keys() == {"temperature", "top_p", "top_k", "max_new_tokens"}
    assert len(claims) > 30


@pytest.mark.parametrize(("metric", "by_the_papers_rule"), [("loops", 8), ("appendix_h", 16)])
def test_the_placebo_of_each_random_direction_against_the_other_49(metric, by_the_papers_rule, from_locks):
    view = next(
        views[-1] for claim_check, views in from_locks[0].views.items() if claim_check.claim.name == "random_50.yaml"
    )
    whole = view.any_arm(Selection(sweep="random"), metric)

    def part(columns, random):
        arrays = (each[:, columns] for each in (whole.mean, whole.variance, whole.n, whole.independent))
        return Arm(*arrays, whole.prompts, is_rate=True, random=random)

    pairs = [
        (part([index], False), part([other for other in range(50) if other != index], True)) for index in range(50)
    ]
    disjoint = [
        Gap(Level(one, pooled=True), Level(rest, pooled=True), disjoint=True).limit(0.05, -1) > 0 for one, rest in pairs
    ]
    assert sum(disjoint) == by_the_papers_rule
    assert sum(rank_p(as_extreme(one, rest, 1), 49) <= 0.05 for one, rest in pairs) <= 3


def test_the_released_data_gives_the_locks_every_expected_count_and_the_authors_pools(release, tmp_path, monkeypatch):
    """One test, so that the 21,000 completions are parsed once. `incoherent` is slow, so the next test has it."""
    monkeypatch.setenv("OCTOPUS_CHECK_MIRROR", str(release))
    for name in STUDIES:
        shutil.copytree(ROOT / "claims" / name, tmp_path / name, ignore=shutil.ignore_patterns("*.lock"))
    with Session(Options(evidence="recorded")) as session:
        claims, broken = session.claims(*(tmp_path / name for name in STUDIES))
        checks = [
            claim_check for claim in claims for claim_check in claim.checks if "incoherent" not in claim_check.metrics
        ]
        session.begin_update()
        report = session.report([*broken, *session.judge(list(filter(session.runs, checks)))])
        assert report.passed
        assert {check.evidence for check in report.checks} == {"recorded"}
        for path in session.update_locks():
            committed = read_lock(ROOT / "claims" / path.parent.name / path.name)
            for sweep in committed.sweeps.values():
                sweep.metrics = {name: each for name, each in sweep.metrics.items() if "incoherent" not in name}
            assert committed.sweeps
            assert read_lock(path).model_dump() == committed.model_dump()
        registries = {name: session.loader.claim(tmp_path / name / "pools.yaml").registry for name in STUDIES}
        assert_authors_pools(session, release, tmp_path)
        if (expected := release.parent / "expected.csv").exists():  # counts by separate code, kept beside some copies
            assert_expected_counts(session, release, expected, registries, report)


def test_the_reference_model_gives_a_locked_count_of_incoherent_samples(release, from_locks, runtime):
    session, report = from_locks
    [check] = [each for each in report.checks if each.id.endswith("::coherent at 10 on these prompts")]
    [cell] = check.cells
    rows = json.loads((release / "data/interventions/llama_feat38565_narrow.json").read_text(encoding="utf-8"))
    arm = [row for row in rows if row["coefficient"] == 10 and row["prompt_idx"] >= 3]
    registry = session.loader.claim(ROOT / "claims/llama/38565_amplification.yaml").registry
    samples = [Sample(row["prompt"], row["completion"], row) for row in arm]
    flags = Meter(registry, MetricServices(runtime), samples).values("incoherent")
    assert (cell.metric, cell.n) == ("incoherent", len(flags))
    assert sum(flags) == pytest.approx(cell.k, abs=1)  # another processor's rounding may move a borderline text


def assert_authors_pools(session, release, studies):
    def read(name):
        return json.loads((release / "data" / name).read_text(encoding="utf-8"))

    for study, folder in (("qwen", "pools"), ("gemma", "pools_gemma"), ("llama", "pools_llama")):
        files = (
            ["pools/raw_generations_llama.json"]
            if study == "llama"
            else [f"{folder}/pool_{pool}.json" for pool in "ABC"]
        )
        lemmas = read(f"{folder}/pools_summary.json")["cluster"]
        record = Record(
            target="phase1_intro",
            control="phase1_control",
            samples=1,
            recorded=[str(release / "data" / file) for file in files],
            lemmas=lemmas,
        )
        pooled = Pilot(session, studies / study, record).pooled
        for ours, pool in zip((pooled.a, pooled.b, pooled.c), "ABC", strict=True):
            theirs = read(f"{folder}/pool_{pool}.json")
            assert {(each.prompt, each.columns["sample_idx"]) for each in ours} == {
                (row["prompt"], row["sample_idx"]) for row in theirs
            }
    assert [len(pooled.a), len(pooled.b), len(pooled.c)] == [752, 248, 989]


def assert_expected_counts(session, release, expected, registries, report):
    by_file, contradicted = defaultdict(list), 0
    for row in csv.DictReader(expected.read_text(encoding="utf-8").splitlines()):
        by_file[row["file"]].append(row)
    for file, wanted in by_file.items():
        table = json.loads((release / file).read_text(encoding="utf-8"))
        samples = [Sample(row["prompt"], row["completion"], row) for row in table]
        meters = {
            name: Meter(registry, MetricServices(session.runtime), samples) for name, registry in registries.items()
        }
        for row in wanted:
            study, metric = CLUSTERS.get(row["metric"], ("qwen", row["metric"]))
            prompts = {"all": range(99), "intro": range(3), "control": range(3, 6)}.get(row["prompts"]) or [
                int(row["prompts"])
            ]
            values = [
                value
                for each, value in zip(table, meters[study].values(metric), strict=True)
                if each["prompt_idx"] in prompts and row["coefficient"] in ("all", f"{each['coefficient']:g}")
            ]
            assert len(values) == int(row["n"]), row
            assert sum(values) == (
                int(row["k"]) if row["k"] else pytest.approx(float(row["value"]) * len(values), abs=0.01)
            ), row
            digits = len(row["printed"].partition(".")[2])
            contradicted += (
                bool(row["printed"]) and abs(float(row["printed"]) - float(row["value"])) > 0.5001 * 10**-digits
            )
    counted = [
        check
        for check in report.checks
        if check.expect == "refuted" and check.check == "reproduces" and check.cells[0].k is not None
    ]
    assert contradicted == len(counted) == 29
