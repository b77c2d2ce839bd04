"""What `screen` says of its metric, its doses, and the words that steering raised."""

import itertools
from collections import Counter

import numpy as np
import pytest
import yaml

from octopus_check import ClaimError, screen
from octopus_check.explore.definitions import definition
from octopus_check.explore.risen_words import Candidate, RisenWord, beyond_noise, candidates, chance_of
from octopus_check.explore.screen import FLAT
from octopus_check.report.text import table_lines
from tests.support.studies import LOOP, MANY

KEYS = {"prompts": ["target", "control"], "coefficients": [0.5, 1], "samples": 2}
PLAIN, SHIP = "Here is a plain and useful answer.", "Here is a useful answer about the ship."


def words_of(study, session, text, samples=4):
    """`text` gives the completion for a coefficient, a prompt's number and a sample's."""
    cells = itertools.product((0, 1), enumerate(MANY), range(samples))
    rows = [
        {"prompt": prompt, "coefficient": at, "sample_idx": index, "completion": text(at, number, index)}
        for at, (number, prompt), index in cells
    ]
    study.write("rows.json", rows)
    study.configure(prompts={"all": MANY})
    keys = {"features": [7], "coefficients": [0, 1], "prompts": "all", "samples": samples, "recorded": "rows.json"}
    session.refresh()
    own = candidates(session, session.define_sweep(study.folder, keys), "degenerate")
    return None if own is None else beyond_noise({7: own})[7]


def test_a_word_is_listed_with_its_counts(study, session):
    found = words_of(study, session, lambda at, prompt, index: SHIP if (at and index) or not prompt else PLAIN)
    assert found == [RisenWord("ship", 1, unsteered=4, steered=121, samples=160)]


def test_many_samples_of_a_few_prompts_are_not_a_rise(study, session):
    assert words_of(study, session, lambda at, prompt, _: SHIP if at and prompt < 4 else PLAIN, samples=20) == []


def test_broken_samples_neither_supply_a_word_nor_hide_one_from_the_baseline(study, session):
    assert words_of(study, session, lambda at, _, index: SHIP + LOOP if at and not index else PLAIN) == []
    assert words_of(study, session, lambda at, _, index: SHIP + LOOP * (not at and not index)) == []
    assert words_of(study, session, lambda at, _, index: SHIP + LOOP * (index > 0) if at else PLAIN) is None


def test_the_chance_is_that_of_all_changes_of_sign():
    changes = [3, -1, 0, 2, 2, -4, 1]
    totals = [np.dot(signs, changes) for signs in itertools.product((-1, 1), repeat=len(changes))]
    assert chance_of(changes) == pytest.approx(np.mean(np.array(totals) >= sum(changes)))


def test_noise_among_many_words_and_features_lists_few():
    def lists_any(seed):
        random = np.random.default_rng(seed)
        rates = random.beta(0.3, 1, size=(3, 20, 30))  # by feature, word and prompt, and the same in both arms
        before, after = random.binomial(4, rates), random.binomial(4, rates)
        by_feature = {
            feature: [
                Candidate(RisenWord(str(word), 1, a.sum(), b.sum(), 120), (b - a)[a + b > 0].tolist())
                for word, (a, b) in enumerate(zip(before[feature], after[feature], strict=True))
            ]
            for feature in range(3)
        }
        return any(beyond_noise(by_feature).values())

    assert sum(map(lists_any, range(60))) <= 1


def test_a_definition_is_spelled_out_as_the_study_has_it(study, session):
    study.write("own.py", "def long(text):\n    return len(text) > 9\n")
    metrics = {
        "sea": {"lemmas": ["sea", "wave"]},
        "clean": {"all": ["sea", {"not": "loops"}]},
        "ai": {"regex": r"\bAI\b", "ignore_case": True},
        "long": {"python": "own.py:long"},
        "sad": {"judge": "Is it sad?", "model": "some/judge"},
        "on": {"fires": 3, "sae": "other"},
    }
    study.write("other/cfg.json", {})
    registry = session.define_sweep(
        study.folder, {"prompts": "all", "samples": 1}, model="a/b", metrics=metrics
    ).registry
    assert definition(registry, "clean").startswith(
        "{all: [sea, {not: loops}]}; `sea` is whether a sample has any of the nouns sea, wave; `loops` is the built-in"
    )
    assert definition(registry, "ai") == r"{regex: \bAI\b, ignore_case: true}"
    assert definition(registry, "long") == "{python: own.py:long}"
    assert all(part in definition(registry, "sad") for part in ("Is it sad?", "some/judge"))
    assert not any(str(study.folder) in definition(registry, name) for name in metrics)


def test_a_flat_feature_says_on_what_and_what_rose_instead(cat_study, session):
    found = screen(session, cat_study.folder, features=[0, 64], metric="never", **KEYS)
    assert session.runtime.generation.spent.samples == 32 * 2 * 3
    assert (found.classes[0], found.metrics[0], list(found.words)) == (FLAT, "{regex: xyz never}", [0])
    (cat,) = found.words[0]
    cells = session.samples(found.trials[0].sweeps["dose"])
    with_cat = Counter(point.coefficient for point, own in cells.items() for sample in own if "cat" in sample.text)
    assert (cat.word, cat.samples) == ("cat", 64)
    assert cat.unsteered <= with_cat[0] < cat.steered <= with_cat[cat.coefficient]  # not each is tagged as a noun
    assert found.tables[2].rows[1:] == [["0", cat.text], ["64", "not counted"]]
    terminal = "\n".join(line for table in found.tables for line in table_lines(table))
    sentence = yaml.safe_load(found.claims[0].read_text())["claim"]
    for said in (terminal, sentence, found._repr_html_(), found.report(session)[1].model_dump_json()):
        assert all(part in said for part in ("xyz never", "typical residual norm", cat.text, "picked from many"))
    absolute = screen(session, cat_study.folder, features=[0], metric="never", **KEYS | {"scale": "absolute"})
    assert "decoder vector" in absolute.tables[1].note


def test_a_chant_supplies_no_words(cat_study, session):
    cat_study.configure(metrics=cat_study.settings["metrics"] | {"incoherent": {"regex": "cat cat"}})
    found = screen(session, cat_study.folder, features=[0], metric="cat", **KEYS | {"coefficients": [2, 3]})
    assert found.words == {}
    assert "most steered samples are broken" in found.tables[2].note


def test_a_number_is_refused_with_a_way_to_screen_it(cat_study, session):
    with pytest.raises(ClaimError, match=r"'nll' is a number.*\{metric: nll, above: THRESHOLD\}"):
        screen(session, cat_study.folder, features=[0], metric="nll", **KEYS)
    assert session.runtime.generation.spent.samples == 0
    cat_study.configure(metrics=cat_study.settings["metrics"] | {"high": {"metric": "nll", "above": 3}})
    found = screen(session, cat_study.folder, features=[0], metric="high", **KEYS)
    assert found.metrics[0].startswith("{above: 3")
