"""Patches, circuits and their controls, crossed with the rules, the lock, recordings and the other commands."""

import json
import random
import re

import pytest

from octopus_check import Session, challenge
from octopus_check.claims.loading import Loader
from octopus_check.core.errors import ClaimError
from tests.support.patching import GPT2, OTHERS, PAIRS, opened, values_of
from tests.support.studies import GIBBERISH, PYTEST_LISTING_IMPORTS, cli, command

READ = {"generate": False, "prompts": "pairs"}
PATCH = READ | {"mode": "patch"}
MEAN = READ | {"mode": "mean", "mean_of": "others"}
HEAD = {"components": ["L1H0"]}
SAME = {"equivalent": {"metric": "answer_margin", "of": "edited", "to": "clean", "within": 100}}
NAMES = ["Mary", "John", "Anna", "Paul", "Sarah", "Tom", "Kate", "James"]


@pytest.fixture
def paired(study, tiny):
    opened(study, tiny / "model", sae=str(tiny / "sae"))
    return study


@pytest.fixture
def names(study):
    """GPT-2, on sentences whose answer the source changes."""
    slots, sentence = dict.fromkeys("abc", NAMES), "When {{a}} and {{b}} left, {} gave a key to".format
    two = {"slots": {"a": NAMES, "b": NAMES}, "distinct": ["a", "b"], "sample": 32}
    pairs = two | {"template": sentence("{b}"), "source": sentence("{a}"), "answer": " {a}", "foils": [" {b}"]}
    others = {"template": sentence("{c}"), "slots": slots, "distinct": list("abc"), "sample": 32}
    study.configure(model=GPT2, bos=True, prompts={"pairs": pairs, "others": others})
    return study


def edited(study, keys, *checks, **more):
    return study.claim({"clean": READ, "edited": keys, **more}, *checks or [SAME])


def remarks(result):
    return "\n".join(remark.text for remark in result.remarks)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (READ | HEAD | {"coefficients": [1]}, "say what is done to the components"),
        (READ | HEAD | {"mode": "clamp", "coefficients": [1]}, "Neurons also take"),
        (PATCH | {"components": [9.10]}, "write the head 9.1 as L9H1"),
        (PATCH | {"components": ["head 3"]}, "is no component"),
        (PATCH | {"components": ["L1H0", "l1h0"]}, "listed twice"),
        (PATCH | {"components": ["L1.resid_pre", "L0.resid_post"]}, "would count as two"),
        (PATCH | {"components": ["heads", "L1H0"]}, "would count as two"),
        (PATCH | HEAD | {"features": [1]}, "not both"),
        (PATCH | HEAD | {"layers": [0]}, "say which block they are in"),
        (PATCH | HEAD | {"coefficients": [2]}, "from 0 to 1"),
        (PATCH | HEAD | {"positions": "completion"}, "no completion"),
        (PATCH | HEAD | {"positions": "final"}, "Valid choices: all, prompt"),
        (PATCH | HEAD | {"positions": {"field": "verb"}}, "unknown field 'verb'"),
        (PATCH | HEAD | {"mean_of": "others"}, "this is for `mode: mean`"),
        (PATCH | HEAD | {"prompts": "others"}, "has no `source`"),
        (PATCH | HEAD | {"source_from": "nothing"}, "unknown prompt set"),
        (READ | HEAD | {"mode": "mean"}, "with `mean_of`"),
        (PATCH | {"complement": True}, "list what is spared"),
        (PATCH | {"complement": True, "components": ["L1.resid_pre"]}, "has no complement"),
        (PATCH | {"complement": True, "components": ["L1H0", "L0.attn_out"]}, "overlap"),
        (PATCH | HEAD | {"complement": True, "also": [{"components": ["L0H0"]}]}, "list groups there"),
        (READ | {"features": [1], "complement": True, "coefficients": [1]}, "this needs `mode: patch`"),
        (PATCH | {"features": [1], "layers": [0]}, "only at its own place"),
        (
            PATCH | HEAD | {"positions": "last", "also": [{"features": [1], "mode": "add"}]},
            "give this its `positions` too",
        ),
        (PATCH | {"random_components": 19}, "with `match`"),
        (PATCH | {"each_component": "heads", "recorded": "rows.csv"}, "no model to count"),
    ],
)
def test_what_means_nothing_is_refused_on_loading(study, keys, message):
    study.configure(model="a/model", sae={"release": "a", "id": "b"}, prompts={"pairs": PAIRS, "others": OTHERS})
    study.write("rows.csv", "prompt")
    with pytest.raises(ClaimError, match=re.escape(message)):
        Loader().claim(edited(study, keys))


ALIKE = [PAIRS[0] | {"user": f"the w{number} is"} for number in range(8)]
LONGER = [pair | {"source": f"I {pair['source']}"} for pair in PAIRS]


@pytest.mark.parametrize(
    ("keys", "pairs", "message"),
    [
        (PATCH | {"components": ["L3H0"]}, PAIRS, "layer 3 is out of range"),
        (PATCH | {"components": ["L3.resid_pre"]}, PAIRS, "layer 3 is out of range"),
        (PATCH | {"components": ["L1H4"]}, PAIRS, "L1H4 is out of range"),
        (PATCH | {"components": ["L1N48"]}, PAIRS, "L1N48 is out of range"),
        (PATCH | HEAD, LONGER, "is very good and.* has \\d+ tokens and its source has"),
        (PATCH | HEAD | {"positions": {"field": "noun"}}, LONGER, "do not line up"),
        (PATCH | HEAD | {"positions": [20]}, PAIRS, "are not different tokens of"),
        (PATCH | HEAD | {"positions": [0]}, PAIRS, "an attention sink"),
        (PATCH | HEAD | {"positions": [1]}, PAIRS, "the same as their sources"),
        (MEAN | HEAD | {"positions": [1], "mean_of": "pairs"}, PAIRS[::3] + ALIKE, "the same as their sources"),
        (PATCH | HEAD | {"positions": [2]}, PAIRS, "on 8 of its 12 prompts"),
        (PATCH | {"components": "heads", "complement": True}, PAIRS, "the complement is empty"),
        (READ | {"mode": "zero", "components": ["L1.mlp_out"], "layers": [1], "complement": True}, PAIRS, "is empty"),
        (
            PATCH
            | {"components": [{"components": "heads", "positions": "last"}], "positions": "last", "complement": True},
            PAIRS,
            "the complement is empty",
        ),
        (PATCH | {"components": ["L0.resid_pre"], "positions": "last"}, PAIRS, "have the same activations"),
        (PATCH | {"components": ["L2H0"], "positions": [-2]}, PAIRS, "bear on nothing that the metric reads"),
        (PATCH | HEAD | {"also": [{"components": ["L1.z"], "positions": "last"}]}, PAIRS, "parts that overlap"),
        (PATCH | {"features": [1], "also": [{"all_features": True}]}, PAIRS, "parts that overlap"),
        (
            PATCH | HEAD | {"source_from": "others"},
            [pair | {"user": f"I I I I {pair['user']}"} for pair in PAIRS],
            "lines up",
        ),
        (MEAN | HEAD | {"mean_of": "pairs", "mean_by": "position"}, PAIRS, "prompts in its own mean"),
        (MEAN | HEAD | {"mean_by": "noun"}, PAIRS, "no prompt of others has the same noun"),
    ],
)
def test_an_edit_that_cannot_be_made_or_does_nothing_is_an_error(paired, keys, pairs, message):
    paired.configure(prompts={"pairs": pairs, "others": OTHERS})
    edited(paired, keys)
    assert re.search(message, paired.error())


def test_a_pair_that_differs_in_the_first_position_is_an_error_only_where_that_is_patched(paired):
    pairs = [pair | {"source": f"I {pair['user'].partition(' ')[2]}"} for pair in PAIRS]
    paired.configure(bos=False, prompts={"pairs": pairs})
    edited(paired, PATCH | HEAD)
    assert "differs from its source in its first token" in paired.error()
    edited(paired, PATCH | HEAD | {"positions": "last"})
    assert "first token" not in remarks(paired.result())
    assert paired.verdicts() == ["holds"]


def test_an_error_names_the_row_of_a_file(paired):
    paired.write("pairs.jsonl", "\n".join(map(json.dumps, [*PAIRS[:3], LONGER[3]])))
    paired.configure(prompts={"pairs": {"file": "pairs.jsonl"}})
    edited(paired, PATCH | HEAD)
    assert re.search(r"pairs\.jsonl(:|, line )4", paired.error())


def test_a_generated_patch_that_no_later_token_can_see_is_an_error(paired):
    sweeps = {"clean": {}, "edited": {"mode": "patch", "components": ["L2H0"], "positions": [-2]}}
    settings = {"prompts": "pairs", "samples": 1, "sampling": {"max_new_tokens": 3}}
    paired.claim(
        {name: keys | settings for name, keys in sweeps.items()},
        {"equivalent": SAME["equivalent"] | {"metric": "correct", "within": 0.9} | GIBBERISH},
    )
    assert "steering did not take effect" in paired.error()


def test_random_sets_are_as_many_distinct_and_of_the_same_kinds(paired, session):
    listed = ["L0H1", "L2H3", "L1N5"]
    claim = session.loader.claim(
        edited(paired, PATCH | {"components": listed}, random=READ | {"random_components": 40, "match": "edited"})
    )
    drawn = session.origin(claim.sweeps["random"]).features
    sets = {frozenset(drawn[start : start + 3]) for start in range(0, 120, 3)}
    assert len(sets | {frozenset(listed)}) == 41
    assert all(sorted(re.sub(r"\d+$", "", name)[2] for name in own) == ["H", "H", "N"] for own in sets)
    assert {name[:3] for name in drawn if "N" in name} == {"L1N"}
    assert len({name[:2] for name in drawn if "H" in name}) == 3


def test_a_part_that_changes_nothing_is_remarked_on(paired):
    groups = [{"components": ["L0H0"], "positions": [2]}, {"components": ["L1H0"], "positions": "last"}]
    edited(paired, PATCH | {"components": groups})
    assert "on 8 prompts, sweep 'edited' replaces some tokens before any differ" in remarks(paired.result())


def test_also_takes_the_sweeps_positions(paired):
    listed = values_of(paired, mode="patch", components=["L1H0", "L0.mlp_out"], positions="last")
    assert values_of(paired, mode="patch", **HEAD, positions="last", also=[{"components": ["L0.mlp_out"]}]) == listed


@pytest.mark.parametrize(
    ("own", "matched"),
    [
        ({"components": "heads", "layers": [1]}, HEAD),
        ({"components": "neurons", "layers": [1]}, {"components": ["L1N0"]}),
        ({"components": ["L1H0", "L1H1", "L1N0"]}, {"components": ["L1H0", "L1N0", "L1N1"]}),
    ],
)
def test_a_control_has_as_many_parts_of_each_kind(paired, own, matched):
    exceeds = {"exceeds": {"metric": "answer_margin", "of": "random", "over": "edited"}}
    edited(
        paired, PATCH | own, exceeds, other=PATCH | matched, random=READ | {"random_components": 5, "match": "other"}
    )
    assert "the comparison is unfair" in paired.error()


def test_a_patch_with_no_other_set_like_it_says_that_it_is_not_controlled(paired):
    edited(paired, PATCH | {"components": "neurons", "layers": [0]})
    assert "no check shows that the patch" in remarks(paired.result())


@pytest.mark.slow
def test_challenge_passes_over_rewordings_that_do_not_line_up(names, session):
    exceeds = {"exceeds": {"name": "lowers", "metric": "answer_margin", "of": "clean", "over": "edited"}}
    path = edited(names, PATCH | {"components": ["L0.resid_pre"]}, exceeds)
    assert not challenge(session, f"{path}::lowers", tokens=3000, over=["rewordings"]).claims


def test_a_control_needs_enough_other_sets_and_the_same_edit(paired):
    exceeds = {"exceeds": {"metric": "answer_margin", "of": "random", "over": "edited"}}
    control = READ | {"random_components": 19, "match": "edited"}
    edited(paired, PATCH | HEAD, exceeds, random=control)
    assert "the model has only 11 others" in paired.error()
    weaker = PATCH | HEAD | {"positions": "last"}
    edited(paired, PATCH | HEAD, exceeds, weaker=weaker, random=control | {"match": "weaker", "random_components": 5})
    assert "the comparison is unfair" in paired.error()


@pytest.mark.parametrize("change", ["source", "mean", "field"])
def test_the_lock_judges_a_scan_with_no_model_and_knows_what_it_rests_on(paired, change):
    scan = MEAN | {"each_component": "heads", "layers": [0, 1], "positions": {"field": "noun"}}
    checks = [{"equivalent": SAME["equivalent"] | {"share_of_features": "50%"} | GIBBERISH}]
    edited(paired, PATCH | {"each_component": "heads"} if change == "source" else scan, *checks)
    [live] = paired.run(update_lock=True).checks
    assert (live.verdict, len(live.by_member.members)) == ("holds", 12 if change == "source" else 8)
    assert re.search(r"it holds for \d+: L\dH\d \(-?[\d.]+\)", "\n".join(live.grounds))
    done = command("-c", PYTEST_LISTING_IMPORTS, "study", "--claims-evidence=lock", cwd=paired.folder.parent)
    assert (done.returncode, "torch" in done.text.partition("IMPORTED")[2].split()) == (0, False), done.text
    assert paired.result(evidence="lock").by_member == live.by_member
    prompts = {
        "source": {"pairs": [PAIRS[0] | {"source": "the city is very good and"}, *PAIRS[1:]]},
        "mean": {"others": OTHERS[1:]},
        "field": {"others": [each | {"noun": "is"} for each in OTHERS]},
    }
    paired.configure(prompts={"pairs": PAIRS, "others": OTHERS} | prompts[change])
    assert "is stale" in paired.error(evidence="lock")


def test_a_scan_is_planned_and_validated(paired):
    edited(paired, PATCH | {"each_component": "heads"})
    assert cli("validate", paired.folder).returncode == 0
    planned = cli("plan", paired.folder)
    assert (planned.returncode, "156" in planned.text) == (0, True), planned.text


def test_an_export_is_judged_alike_and_only_as_the_parts_that_it_has(paired):
    keys = PATCH | {"each_component": ["L1H0", "L0N3"], "positions": [-5, -1]}
    path = edited(paired, keys)
    live = paired.result()
    with Session() as session:
        claim = session.loader.claim(path)
        for name, sweep in claim.sweeps.items():
            session.export(claim, sweep, paired.folder / f"{name}.csv")
    recorded = {"clean": READ | {"recorded": "clean.csv"}, "edited": keys | {"recorded": "edited.csv"}}
    paired.claim(recorded | {"edited": recorded["edited"] | {"each_component": ["L0N3", "L1H0"]}}, SAME)
    assert paired.result().by_member == live.by_member
    for change, message in (
        ({"each_component": ["L1H1", "L0N3"]}, "not in `each_component`"),
        ({"positions": "last"}, "its positions"),
    ):
        paired.claim(recorded | {"edited": recorded["edited"] | change}, SAME)
        assert message in paired.error()


def test_vary_takes_each_ablation_from_the_sweeps_own_set(paired):
    keys = {"components": ["L1H0"], "positions": "last"}
    edited(
        paired,
        MEAN | keys,
        {"equivalent": SAME["equivalent"] | GIBBERISH | {"vary": {"ablation": ["zero", "mean", "resample"]}}},
    )
    varied = [result.cells[0].mean for result in paired.run().checks]
    alone = []
    for own in (READ | {"mode": "ablate"}, MEAN, PATCH | {"source_from": "others"}):
        edited(paired, own | keys)
        alone.append(paired.result().cells[0].mean)
    assert (varied, len(set(varied))) == (alone, 3)
    edited(paired, PATCH | keys, {"equivalent": SAME["equivalent"] | {"vary": {"ablation": ["zero", "mean"]}}})
    assert "has no `mean_of` or `source_from`" in paired.error()


def test_a_complement_of_features_says_that_it_keeps_the_error_term(paired):
    edited(paired, PATCH | {"features": [1], "complement": True})
    assert "keeps the SAE's error term" in remarks(paired.result())
    edited(paired, PATCH | {"features": [1], "complement": True, "error_term": True})
    assert "error term" not in remarks(paired.result())


@pytest.mark.slow
def test_a_large_edit_is_not_shown_to_be_necessary(names):
    arbitrary = random.Random(0).sample([f"L{layer}H{head}" for layer in range(12) for head in range(12)], 100)
    sweeps = {
        "most": PATCH | {"components": arbitrary},
        "split": PATCH | {"components": arbitrary[:1], "also": [{"components": [name]} for name in arbitrary[1:]]},
        "right": PATCH | {"components": ["L7H3", "L7H9", "L8H6", "L8H10"]},
    }
    checks = [{"exceeds": {"metric": "answer_margin", "of": "clean", "over": name}} for name in sweeps]
    waived = {"exceeds": checks[0]["exceeds"] | {"allow_incoherent": "To show what the guard stops."}}
    names.claim(
        {"clean": READ}
        | {name: keys | {"positions": "last"} if name != "split" else keys for name, keys in sweeps.items()},
        *checks,
        waived,
    )
    results = names.run().checks
    assert [result.verdict for result in results] == ["inconclusive", "inconclusive", "holds", "holds"]
    assert "as many random parts" in results[0].grounds[0]


@pytest.mark.slow
def test_a_wrecked_complement_can_show_only_how_much_is_left(names):
    margin = {"metric": "answer_margin"}
    sweeps = {"clean": READ, "few": READ | {"mode": "zero", "components": ["L9H9"], "complement": True}}
    sweeps["none"] = READ | {"mode": "zero", "components": "heads"}
    lost = {"exceeds": margin | {"of": "clean", "over": "few"}}
    of_damage = [
        lost,
        {"rate": {"metric": "wrong", "sweep": "few", "above": "50%"}},
        {"exceeds": {"metric": "wrong", "of": "few", "over": "clean"}},
        {"recovers": margin | {"of": "few", "from": "clean", "to": "none", "above": "50%"}},
    ]
    faithful = {"recovers": margin | {"of": "few", "from": "none", "to": "clean", "above": "80%"}}
    names.claim(sweeps, *of_damage, faithful, metrics={"wrong": {"not": "top_answer"}})
    *others, kept = names.run().checks
    assert ([bool(result.broken_arms) for result in others], kept.verdict) == ([True] * 4, "refuted")
    assert "replaces all but a few parts" in remarks(kept)
