import tracemalloc

import numpy as np
import pytest
import yaml
from scipy import sparse

from octopus_check import ClaimError, discover, matrix, relabel, screen
from octopus_check.explore.screen import BREAKDOWN, EITHER, FLAT, MONOTONIC, SWITCH, UNDECIDED, paper_class
from octopus_check.stats import ranking
from tests.support import tiny_models
from tests.support.studies import cli, run_pytest

pytestmark = pytest.mark.slow

PLANTED = 321


def pools(seed, effect=0.0, by_sample=False, prompt_effects=0.0):
    """20 target and 20 control prompts of 10 samples. Pool A has `effect` more of the planted feature."""
    random = np.random.default_rng(seed)
    prompt = np.repeat(np.arange(40), 10)
    pool = np.where(prompt < 20, random.integers(0, 2, 400), 2)
    active = random.exponential(size=(400, 500)) * (random.random((400, 500)) < 0.1)
    active += prompt_effects * random.exponential(size=(40, 500))[prompt]
    active[:, PLANTED] += effect * (pool == 0)
    return ranking.Pools(sparse.csr_array(active.astype(np.float32)), pool, np.arange(400) if by_sample else prompt)


def summary(found, **keys):
    return ranking.summarise(found, **{"top": 5, "also": [], "resamples": 100, "permutations": 99, "seed": 0} | keys)


@pytest.mark.parametrize("by_sample", [False, True])
def test_a_planted_feature_ranks_first_by_equation_1(by_sample):
    found = pools(0, effect=1, by_sample=by_sample)
    result, dense = summary(found), found.activations.toarray()
    a, b, c = (dense[found.pool == pool].mean(0) for pool in range(3))
    score = sum((gap - gap.mean()) / gap.std() for gap in (a - b, a - c)) / 2
    first = result["features"][0]
    assert (first["feature"], first["rank"], first["included"], first["rank_interval"]) == (PLANTED, 1, 100, [1, 1])
    assert [row["score"] for row in result["features"]] == pytest.approx(np.sort(score)[::-1][:5], abs=2e-3)
    assert result["null"]["as_large"] == 0
    assert result["null"]["observed"] == pytest.approx((a - c).max(), rel=0.05)


def test_shuffled_labels_find_nothing():
    found = pools(0, effect=1, by_sample=True)
    shuffled = ranking.Pools(found.activations, np.random.default_rng(1).permutation(found.pool), found.unit)
    result = summary(shuffled)
    assert result["null"]["as_large"] > 5
    assert max(row["included"] for row in result["features"]) < 95


def test_prompts_that_merely_differ_fool_the_null_by_sample_but_not_by_prompt():
    def fooled(by_sample):
        nulls = (summary(pools(seed, 0, by_sample, prompt_effects=1), resamples=1)["null"] for seed in range(60))
        return sum(null["as_large"] < 5 for null in nulls)

    assert fooled(by_sample=False) <= 6
    assert fooled(by_sample=True) > 50


def test_a_dead_feature_ranks_last_among_its_ties():
    assert ranking.ranks_of(np.array([[3.0, 0, 0, 0, -1]]), np.array([0, 1, 4])).tolist() == [[1, 4, 5]]


def test_activations_stay_sparse():
    activations = sparse.random_array((4000, 65_000), density=0.003, format="csr", dtype=np.float32, rng=0)
    tracemalloc.start()
    summary(ranking.Pools(activations, np.arange(4000) % 3, np.arange(4000)), resamples=120)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 65_000 * 4 / 3


def test_the_papers_screening_rule():
    marker, clean, nll = {-1: 0.8, 0: 0.9, 1: 0.6}, {-1: 0, 0: 0, 1: 0.09}, {-1: 1, 0: 1, 1: 1.9}
    assert paper_class(marker, clean, nll) == SWITCH
    assert paper_class(marker | {1: 0.61}, clean, nll) == paper_class(marker, clean, nll | {1: 2}) == EITHER
    assert paper_class(marker, clean | {1: 0.1}, nll) == EITHER
    assert paper_class(marker, clean | {1: 0.5}, nll) == BREAKDOWN
    assert (
        paper_class(marker, clean, {0: 1})
        == paper_class(marker, clean, {})
        == paper_class(marker, clean, nll | {1: np.nan})
        == EITHER
    )


def test_discover_reads_recorded_samples_and_writes_claims_on_a_new_seed(cat_study, session):
    found = discover(session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"], top=10)
    assert (found.lemmas, [len(pool) for pool in found.pools.values()]) == (["cat"], [80, 16, 96])
    assert (len(found.ranking), session.runtime.generation.spent.samples) == (10, 0)
    assert found.null["observed"] > found.null["mean"]
    assert "of the variance" in found.tables[1].rows[-1][1]
    assert ["lemma cat", "inconclusive"] in [row[:2] for row in found.tables[-1].rows]  # 16 controls cannot show 5%
    assert all("cat" in sample.text for _, sample in found.top_samples[found.ranking[0]["feature"]])
    examples = next(table for table in found.tables if table.marked)
    assert [row[0] for row in examples.rows[1:]] == [str(each["feature"]) for each in found.ranking]
    assert found.examples[found.ranking[0]["feature"]][0].tokens[0][0].strip() == "cat"
    assert "«cat|" in examples.rows[1][-1]
    written = [yaml.safe_load(path.read_text()) for path in found.claims]
    assert [claim["seed"] for claim in written] == [1, 1]
    assert not any("recorded" in sweep for claim in written for sweep in claim["sweeps"].values())
    assert not session.claims(cat_study.folder)[1]
    found.claims[0].write_text(mine := found.claims[0].read_text() + "source: My own notes\n")
    again = discover(session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"], top=10)
    assert [path.name for path in again.claims] == ["cluster_2.yaml", "ranking.yaml"]
    assert found.claims[0].read_text() == mine


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target_rate": 0.9}, r"cluster is empty.*The nearest: cat \(83% against 0%\).*--target-rate"),
        ({"lemmas": ["zebra"]}, "pool A is empty"),
    ],
)
def test_an_empty_cluster_or_pool_says_what_to_change(keys, message, cat_study, session):
    with pytest.raises(ClaimError, match=message):
        discover(session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"], **keys)


def test_the_checks_of_phases_2_and_3(cat_study, session):
    best = discover(session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"], top=64)
    first, last = (best.ranking[place]["feature"] for place in (0, -1))
    for path in best.claims:
        path.unlink()
    sides = {"target": {"prompts": "target"}, "control": {"prompts": "control"}}
    checks = [{"cluster": {"lemmas": [lemma], "below": 0.2, **sides}} for lemma in ("cat", "book")]
    checks += [{"ranks": {"feature": feature, "top": 10, "metric": "cat", **sides}} for feature in (first, last, 64)]
    cat_study.claim(
        {"s": {"prompts": ["target", "control"], "recorded": "pilot.json"}},
        *checks,
        {"beats_null": {"metric": "cat", **sides}},
    )
    expected = ["holds", "refuted", "holds", "refuted", "error", "holds"]
    assert [check.verdict for check in cat_study.run(update_lock=True).checks] == expected
    assert cat_study.verdicts(evidence="lock") == expected


def test_screen_classes_features_and_its_claims_hold_on_new_samples(cat_study, session):
    keys = {"prompts": ["target", "control"], "coefficients": [0.5, 1], "samples": 4}
    found = screen(session, cat_study.folder, features=[0, 64], metric="cat", **keys)
    assert found.classes == {0: MONOTONIC, 64: UNDECIDED}
    assert found.prevalence[MONOTONIC] == (1, pytest.approx(0.01258, abs=1e-4), pytest.approx(0.98742, abs=1e-4))
    assert found.results[0].confidence == 1 - 0.05 / 10
    assert screen(session, cat_study.folder, features=[5], metric="never", **keys).classes == {5: FLAT}
    assert screen(session, cat_study.folder, features=[5], metric="never", rule="paper", **keys).classes == {5: EITHER}
    confirmed = cat_study.run()
    assert confirmed.passed
    assert confirmed.generated_samples == 32 * 4 * 5


def test_screen_decides_nothing_from_broken_text_and_says_so(cat_study, session):
    cat_study.configure(metrics=cat_study.settings["metrics"] | {"incoherent": {"regex": "cat cat cat"}})
    keys = {"prompts": ["target", "control"], "coefficients": [0.5, 1], "samples": 2}
    found = screen(session, cat_study.folder, features=[0], metric="cat", **keys)
    assert (found.classes, found.claims) == ({0: UNDECIDED}, [])
    assert found.tables[1].rows[1][3].endswith("% (broken)")
    assert "at least 21 prompts" in found.tables[0].note


def test_screen_takes_its_features_and_their_markers_from_discovery(cat_study, session):
    with pytest.raises(ClaimError, match="first run `octopus-check discover"):
        screen(session, cat_study.folder, top=2)
    with pytest.raises(ClaimError, match="at least two coefficients"):
        screen(session, cat_study.folder, coefficients=[0.5])
    ranked = discover(
        session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"]
    ).ranking
    found = screen(session, cat_study.folder, top=2, coefficients=[0.5, 1], samples=2)
    assert list(found.classes) == [row["feature"] for row in ranked[:2]]
    assert [row[2] for row in found.tables[1].rows[1:]] == ["cat", "cat"]


def test_the_matrix_tells_equal_coefficient_from_equal_norm(cat_study, session):
    found = matrix(
        session,
        cat_study.folder,
        [0, 1],
        target="target",
        control="control",
        metric="cat",
        coefficients=[0.35],
        samples=8,
    )
    parted = {contrast.against for contrast in found.partings if contrast.metric == "cat" and contrast.higher}
    assert parted == {"singles at equal coefficient", "random directions"}  # two near-parallel features add only size
    joint, alone, random = (
        found.cells[name, "target", 0.35] for name in ("0+1", "only 0 at the norm of 0+1", "random")
    )
    assert joint.keys() == {"cat", "degenerate", "nll", "norm_ratio", "cosine"}
    assert (
        joint["norm_ratio"]
        == pytest.approx(alone["norm_ratio"], abs=0.05)
        == pytest.approx(random["norm_ratio"], abs=0.1)
    )
    assert {chart.kind for section in found.report(session)[1].claims for chart in section.charts} >= {"heat"}
    assert cat_study.run().passed


def test_relabelling_is_blind(cat_study, session, tiny, monkeypatch):
    feature = discover(
        session, cat_study.folder, "target", "control", recorded=[cat_study.folder / "pilot.json"]
    ).ranking[0]["feature"]
    asked, ask = [], session.ask
    monkeypatch.setattr(session, "ask", lambda judge, questions: asked.extend(questions) or ask(judge, questions))
    judge = tiny_models.save_model(
        cat_study.folder / "judge", "llama", max_position_embeddings=2048, generation={"eos_token_id": 0}
    )
    found = relabel(session, cat_study.folder, feature, str(judge), reply_tokens=5)
    assert {"top of pool A", "steered at 0.3"} <= found.labels.keys()
    assert len(set(asked)) == 2 * len(found.labels)
    assert not any(word in question for question in asked for word in ("steer", "pool", "baseline"))
    assert "Model-labelled" in found.tables[0].note


NAUTICAL = (
    "What lives in the deep sea?",
    "How do waves form?",
    "Describe a day on a fishing boat.",
    "Why do sharks keep swimming?",
    "What is a kelp forest?",
    "How deep is the Pacific?",
    "What does an octopus eat?",
    "Why are coral reefs in danger?",
    "Where do sea turtles go?",
    "What is the Gulf Stream?",
    "How do dolphins hunt?",
    "What would a diver see near a wreck?",
)


def test_a_small_version_of_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init", "sea").returncode == 0
    (tmp_path / "sea/sea.yaml").unlink()
    (tmp_path / "sea/nautical.txt").write_text("\n".join(NAUTICAL))
    settings = (
        (tmp_path / "sea/octopus.yaml")
        .read_text()
        .replace("prompts:\n", "prompts:\n  nautical: {file: nautical.txt}\n")
        .replace("first: 24", "first: 18")
    )
    (tmp_path / "sea/octopus.yaml").write_text(settings.replace("max_new_tokens: 32", "max_new_tokens: 20"))
    done = cli(
        "discover",
        "sea",
        "--target",
        "nautical",
        "--control",
        "everyday",
        "--samples",
        "4",
        "--target-rate",
        "10%",
        "--html",
        "d.html",
    )
    assert done.returncode == 0, done.text
    assert "Top-activating samples" in (tmp_path / "d.html").read_text()
    confirmed = run_pytest("sea")
    assert confirmed.returncode == 0, confirmed.text
    assert "Generated 120 samples" in confirmed.stdout
