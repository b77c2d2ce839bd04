"""`for_all` on a tiny model, from claim file to lock. A Python metric plants failures where a test needs them."""

import json
import shutil

import pytest

from octopus_check import Options, Session
from octopus_check.report.page.html import page
from tests.support.studies import DOSE, PROMPTS, command, rows

NOUNS = ["cat", "dog", "soup", "star", "river", "engine", "garden", "music"]
ENDS = ["today", "and you", "and it", "and me", "is good"]
SMALL = {"template": "the {a} {b}", "slots": {"a": NOUNS, "b": ENDS}}
LARGE = {"template": "{a} {b} {c} {d}", "slots": dict.fromkeys("abcd", NOUNS), "sample": 16}
READ = {"texts": {"generate": False, "prompts": "space"}}
WRITTEN = {"texts": {"prompts": "space", "samples": 8, "sampling": {"max_new_tokens": 2}}}
PLANTED = f"""
NOUNS = {NOUNS}

def rank(completion, prompt):
    return float(sum(NOUNS.index(word) for word in str(prompt["text"]).lower().split() if word in NOUNS))

def at_the_river(completion, prompt):
    return "river" in prompt["text"] or "music" in prompt["text"]
"""


@pytest.fixture
def planted(live, monkeypatch):
    monkeypatch.setenv("OCTOPUS_CHECK_ALLOW", "python")
    live.write("planted.py", PLANTED)
    metrics = {
        "rank": {"python": "planted.py:rank", "kind": "number"},
        "river": {"python": "planted.py:at_the_river", "kind": "rate"},
        "seven": {"activation": 7},
    }
    live.configure(metrics=metrics)
    return live


def claim(study, space, sweeps=READ, name="claim.yaml", seed=0, **keys):
    study.claim(sweeps, {"for_all": {"metric": "rank", **keys}}, prompts={"space": space}, name=name, seed=seed)


def test_a_small_space_is_covered_whole(planted):
    claim(planted, SMALL, below=7.5)
    result = planted.result()
    assert result.verdict == "holds"
    assert result.grounds == [
        "rank is below 7.5 on all 40 prompts of space",
        "nearest to failing: rank is 7 on 'the music today'",
    ]


def test_it_agrees_with_a_features_own_activations(planted):
    planted.configure(prompts={"space": SMALL})
    values = [row["seven"] for row in planted.samples(generate=False, prompts="space", metrics=["seven"])]
    for claim_check, verdict in ((max(values) * 1.001, "holds"), (max(values) * 0.999, "refuted")):
        planted.claim(READ, {"for_all": {"metric": "seven", "below": float(claim_check)}})
        assert planted.result().verdict == verdict


def test_the_counterexample_is_the_simplest_and_as_written_before_reworded(planted):
    claim(planted, SMALL | {"rewordings": "all"}, metric="river", **{"is": False})
    result = planted.result()
    assert result.verdict == "refuted"
    assert result.grounds == ["counterexample: river is yes on 'the river today', and must be no"]


def test_a_large_space_holds_only_as_a_bound_from_unguided_draws(planted):
    claim(planted, LARGE, below=29, failing_below="5%", search=20)
    result = planted.result()
    assert result.verdict == "holds"
    assert (
        "all 59 random fillings of space, so the share of its 4,096 that fail is shown to be below 5%"
        in result.grounds[0]
    )
    assert "20 more prompts" in result.grounds[0]


def test_the_metric_leads_to_a_failure_that_draws_miss(planted):
    claim(planted, LARGE, below=27, failing_below="20%", search=0)  # 5 of 4,096 fail
    assert planted.result().verdict == "holds"
    claim(planted, LARGE, below=27, failing_below="20%", search=64)
    assert planted.result().grounds == [
        "counterexample: rank is 27 on 'garden music music music', and must be below 27"
    ]


def test_a_counterexample_outlives_new_seeds_updates_renaming_and_the_cache(planted, tmp_path):
    claim(planted, LARGE, below=27, failing_below="20%", search=64)
    found = planted.run(update_lock=True).checks[0].grounds
    unguided = {"below": 27, "failing_below": "20%", "search": 0}
    for number in range(2):  # each time, only the lock can know of it
        claim(planted, LARGE, seed=1 + number, **unguided)
        assert planted.run(update_lock=True, cache=tmp_path / f"cache{number}").checks[0].grounds == found
    (planted.folder / "claim.yaml").unlink()
    claim(planted, LARGE, name="renamed.yaml", **unguided)
    assert planted.run(update_lock=True, cache=tmp_path / "cache2").checks[0].grounds == found
    (planted.folder / "octopus.lock").unlink()
    claim(planted, LARGE, name="renamed.yaml", seed=5, **unguided)
    assert planted.result(cache=tmp_path / "cache2").grounds == found


def test_a_kept_counterexample_that_no_longer_counts_is_named(planted):
    claim(planted, SMALL, below=7)
    assert planted.result().verdict == "refuted"
    claim(planted, SMALL, below=8)
    assert "the kept counterexample 'the music today' no longer fails" in planted.result().grounds
    claim(planted, SMALL | {"slots": {"a": NOUNS[:-1], "b": ENDS}}, below=7)
    result = planted.result()
    assert result.verdict == "holds"
    assert "'the music today' is no longer among the prompts" in result.grounds[-1]


def test_the_lock_judges_with_no_model_and_no_hypothesis_and_knows_the_whole_space(planted, tiny, tmp_path):
    shutil.copytree(tiny / "model", tmp_path / "model")
    planted.configure(model=str(tmp_path / "model"))
    claim(planted, LARGE, below=29, failing_below="20%", search=4)
    grounds = planted.run(update_lock=True).checks[0].grounds
    assert planted.result().grounds == grounds  # the audit agrees
    shutil.rmtree(tmp_path / "model")
    program = (
        "import sys, json, octopus_check as o; r = o.Session(o.Options(evidence='lock')).run(sys.argv[1]).checks[0];"
        "print(json.dumps([r.verdict, r.grounds, sorted({'torch', 'hypothesis'} & set(sys.modules))]))"
    )
    assert json.loads(command("-c", program, planted.folder).stdout) == ["holds", grounds, []]
    with Session() as session:
        drawn = session.claims(planted.folder)[0][0].prompt_sets["space"].listed
    unseen = next(number for number, noun in enumerate(NOUNS) if all(each.fields["a"] != noun for each in drawn))
    others = [*NOUNS[:unseen], "you", *NOUNS[unseen + 1 :]]
    claim(planted, LARGE | {"slots": LARGE["slots"] | {"a": others}}, below=29, failing_below="20%", search=4)
    assert "is stale" in planted.error(evidence="lock")


def test_on_samples_a_counterexample_is_confirmed_on_fresh_ones(planted):
    claim(planted, PROMPTS, WRITTEN, metric="river", below="50%")
    assert planted.result().grounds == [
        "counterexample: river is 100% in 32 fresh samples on 'tell me about the river', and must be below 50%"
    ]
    claim(planted, PROMPTS[:4], WRITTEN, metric="river", below="20%")  # 8 samples cannot show it, and 32 more do
    assert planted.result().verdict == "holds"
    claim(planted, PROMPTS[:4], WRITTEN, metric="river", below="2%")
    result = planted.result()
    assert (result.verdict, "raise `samples`" in result.advice) == ("inconclusive", True)


def test_broken_text_neither_clears_a_prompt_nor_convicts_it(planted):
    steered = {"texts": WRITTEN["texts"] | {"features": [7], "coefficients": [1]}}
    claim(planted, PROMPTS, steered, metric="hit", below="50%", coherence="river")
    for pattern in ("zzzz", "."):
        planted.configure(metrics=planted.settings["metrics"] | {"hit": {"all": ["river", {"regex": pattern}]}})
        result = planted.result()
        assert result.verdict == "inconclusive", result.grounds
        assert "gives broken text" in result.grounds[1]


def test_plan_counts_the_search_and_the_page_quotes_the_counterexample(planted):
    claim(planted, LARGE, metric="seven", above=1e6, failing_below="5%", search=20)
    with Session(Options()) as session:
        [planned], cost = session.plan(session.claims(planted.folder)[0][0].checks)
        assert (cost.texts, "5% of the fillings" in planned.detects) == (59 + 20, True)
        report = session.run(planted.folder)
        assert "cat cat cat cat" in page(report, session.page_data())


def test_a_recording_is_covered_whole_and_allows_for_every_prompt(study):
    study.write("claim.yaml", DOSE.split("  - exceeds")[0] + "  - for_all: {metric: disclaimer, at: 500, above: 40%}")
    for hits, verdict in ((12, "holds"), ([12] * 7 + [1], "inconclusive")):
        study.write("rows.json", rows({0: 0, 500: hits}))
        assert study.result().verdict == verdict
    study.write("claim.yaml", DOSE.split("  - exceeds")[0] + "  - for_all: {metric: disclaimer, at: 500, above: 70%}")
    assert "'tell me about the music' at 500" in study.result().grounds[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give `above`, `below` or both"),
        ({"is": True}, "samples cannot show always or never"),
        ({"below": 30}, "for a percentage write 30%"),
        ({"above": 0.6, "below": 0.5}, "must be greater"),
        ({"below": 0.5, "unit": "sample"}, "takes no `unit`"),
    ],
)
def test_a_property_that_cannot_be_judged_is_refused(study, keys, message):
    study.write("rows.json", rows({0: 0}))
    study.claim({"s": {"prompts": "all", "recorded": "rows.json"}}, {"for_all": {"metric": "disclaimer", **keys}})
    assert message in study.error()


@pytest.mark.parametrize(
    ("sweep", "keys", "message"),
    [
        ({}, {}, None),
        ({}, {"at": 1, "search": 100_000}, None),
        ({}, {"search": 100_000}, "259,912 cells (129,956 prompts × 2 coefficients), over the limit of 200,000"),
        ({"random": 500}, {}, "30,212,000 cells (30,212 prompts × 2 coefficients × 500 directions)"),
        ({"generate": True, "samples": 200}, {"at": 1}, "6,357,800 samples (31,789 prompts × 200 samples)"),
    ],
)
def test_a_search_has_the_limits_of_a_sweep(study, sweep, keys, message):
    space = LARGE | {"slots": {name: list(map(str, range(100))) for name in "abcd"}}
    sweeps = {"texts": READ["texts"] | {"random": 1, "coefficients": [1, 2]} | sweep}
    study.configure(model="an/absent-model", layer=1)
    claim(study, space, sweeps, metric="norm_ratio", below=2, failing_below="0.01%", **keys)
    with Session() as session:
        problems = [each.grounds[0] for each in session.claims(study.folder)[1]]
    assert len(problems) == bool(message), problems
    assert all(f"for_all: its search would run {message}" in each for each in problems), problems
