"""`explains`, where the truth is known and on the bundled SAE."""

import csv
import gzip
import json
import re
from itertools import permutations, product

import numpy as np
import pytest
import yaml

from benchmarks.stats.label_calibration import VAGUE, false_verdicts, scores_of, simulated
from octopus_check import Session, inspect
from octopus_check.claims.loading import Loader
from octopus_check.core.errors import ClaimError
from octopus_check.metrics.model.about import About
from octopus_check.stats.labels import label_statement
from octopus_check.stats.statements import decide
from tests.support.corpora import CAT, DOG, WORDS, documents, feature_of, with_corpus, with_word_features
from tests.support.studies import PYTEST_LISTING_IMPORTS, ROOT, SMOLLM, SMOLLM_SAE, cli, command

TEXTS = documents(900)
OF_CAT = {"feature": feature_of(CAT), "as": {"metric": CAT}}


@pytest.fixture
def words(study, tiny):
    return with_corpus(with_word_features(study, tiny), TEXTS)


@pytest.fixture
def literal_reader(monkeypatch):
    """It counts a label's words in the text, since the real reader knows nothing of the tiny model's."""

    def scores(self, labels, texts, services):
        return np.array(
            [[len({*re.findall(r"\w+", label)} & {*text.split()}) / 9 for text in texts] for label in labels]
        )

    monkeypatch.setattr(About, "scores", scores)


def explains(study, *checks, **keys):
    study.claim({}, *({"explains": each} for each in checks), **keys)
    return study.run().checks


def text_of(result):
    return "\n".join([*result.evidence_lines, *result.caveats, result.advice or ""])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"as": "cats"}, "give one of `feature`, `component` and `labels`"),
        ({"feature": 1}, "give the explanation"),
        ({"feature": 1, "as": " "}, "has no value"),
        ({"feature": 1, "as": "?!"}, "has no words"),
        ({"feature": 1, "as": 'text without the word "day"'}, "the negation 'without'"),
        ({"feature": 1, "as": "cats", "above": 0.3}, "chance is 0.5"),
        ({"feature": 1, "as": "cats", "recall": 0.3}, "needs a yes/no metric"),
        ({"feature": 1, "as": "cats", "unit": "sample"}, "its unit is the corpus's document"),
        ({"feature": 1, "as": "cats", "seen_top": 2}, "greater than or equal to 8"),
        ({"feature": 1, "as": "cats", "suggested_by": "none"}, "unknown prompt set"),
        ({"feature": 1, "as": "cats", "share_of_features": 0.5}, "this is for `labels`"),
        ({"labels": "a.csv"}, "say what share"),
        ({"component": "L1H1", "as": "cats"}, "only a neuron"),
        *(
            ({"feature": 1, "as": {"metric": name}}, "reads something else")
            for name in ("own", "wrapped", "nll", "loss")
        ),
    ],
)
def test_what_means_nothing_is_refused_on_loading(study, keys, message):
    metrics = {"own": {"activation": 1}, "wrapped": {"any": [{"fires": 1}, {"regex": "a"}]}}
    study.configure(model="a/model", sae={"release": "a", "id": "b"}, metrics=metrics)
    with pytest.raises(ClaimError, match=re.escape(message)):
        Loader().claim(study.claim({}, {"explains": keys}))


def test_false_verdicts_stay_within_the_error_rate():
    generator = np.random.default_rng(0)
    rates = [false_verdicts(*each, 30, 200, generator) for each in simulated(generator).values()]
    assert np.max(rates) <= 0.05


def test_a_verdict_must_be_the_same_with_and_without_the_seen_texts():
    def verdict(unseen, seen):
        scores = scores_of([unseen] * 60 + [seen] * 60, [0.5] * 100)
        scores["firing"]["seen"] = list(range(60, 120))
        return tuple(map(bool, decide(label_statement(scores, 0.6, None, None), 0.05)))

    assert [verdict(1, 1), verdict(0, 0)] == [(True, False), (False, True)]
    assert verdict(0.5, 1) == verdict(1, 0) == (False, False)


def test_firing_texts_that_cannot_be_read_count_against_either_verdict():
    def verdict(firing, unread):
        scores = scores_of([firing] * 100, [0.5] * 100)
        scores["firing"]["unread"] = unread
        return tuple(map(bool, decide(label_statement(scores, 0.7, None, None), 0.05)))

    assert [verdict(1, 0), verdict(0.5, 0)] == [(True, False), (False, True)]
    assert verdict(1, 100) == verdict(0.5, 100) == (False, False)


def test_only_the_true_label_holds(words):
    right, wrong, silent = explains(
        words, OF_CAT, OF_CAT | {"as": {"metric": DOG}}, OF_CAT | {"as": {"metric": "disclaimer"}}
    )
    assert [each.verdict for each in (right, wrong, silent)] == ["holds", "refuted", "refuted"]
    assert right.effects[0].estimate == 1
    assert "the corpus texts.jsonl (7,200 tokens in 900 documents)" in text_of(right)
    ranges, errors = wrong.tables
    assert len(ranges.rows[1]) == 5
    assert all(f"«{CAT}|" in text for kind, text in errors.rows[1:] if kind == "misses")
    assert errors.rows[1][0] == "misses"


def test_precision_is_of_the_corpus_and_not_of_a_balanced_sample(words):
    metrics = {"pets": {"regex": rf"\b({CAT}|{DOG}|w3|w4)\b"}}
    broad = OF_CAT | {"as": {"metric": "pets"}, "texts": 300}
    recall, precision = explains(words, OF_CAT | {"recall": 0.9}, broad | {"precision": 0.5}, metrics=metrics)
    covered = [text.split() for text in TEXTS if re.search(metrics["pets"]["regex"], text)]
    assert (recall.verdict, precision.verdict) == ("holds", "refuted")
    assert precision.effects[0].estimate == pytest.approx(np.mean([CAT in text for text in covered]), abs=0.04)


def test_a_label_that_fits_every_feature_does_not_hold(words):
    """Every feature fires in prose and none elsewhere, so that `prose` separates for each."""
    filler = documents(2000, vocabulary=["the", "a", "is", "and", "of", "to"])
    [result] = explains(
        with_corpus(words, TEXTS + filler), OF_CAT | {"as": {"metric": "prose"}}, metrics={"prose": {"regex": r"w\d"}}
    )
    assert result.verdict == "inconclusive"
    assert "it does as well for 39 of 39 other features" in text_of(result)
    assert "not particular to this feature" in result.advice


def test_too_few_firings_give_the_size_of_corpus_that_is_needed(words):
    others = documents(900, vocabulary=[word for word in WORDS if word != CAT])
    own = [f"{CAT} {text}" for text in others[:12]]
    [rare] = explains(with_corpus(words, others + own), OF_CAT)
    assert (rare.verdict, rare.advice.split(" takes ")[1]) == ("inconclusive", "a `corpus` of about 72,000 tokens.")
    [copies] = explains(
        with_corpus(words, others + [f"{text}{' .' * count}" for text in own for count in range(30)]), OF_CAT
    )
    [never] = explains(with_corpus(words, others), OF_CAT)
    assert (copies.verdict, never.verdict) == ("inconclusive", "inconclusive")
    assert "at least" in never.advice


def test_near_copies_of_a_document_count_once(words):
    rest = [word for word in WORDS if word not in (CAT, DOG)]
    [form] = documents(1, 20, vocabulary=rest)
    filled_in = [f"{CAT} {DOG} {form} {tail}" for tail in documents(400, 2, 1, rest)]
    own = [f"{text} {CAT}" for text in documents(60, seed=2, vocabulary=rest)]
    with_corpus(words, documents(900, seed=3, vocabulary=rest) + own + filled_in)
    [result] = explains(words, OF_CAT | {"as": {"metric": DOG}})
    assert (result.verdict, "in 961 documents" in text_of(result)) == ("refuted", True)


def test_a_first_token_that_is_not_measured_is_not_read(study, tiny):
    with_corpus(with_word_features(study, tiny, prepend_bos=False), documents(4000, 4))
    [result] = explains(study, OF_CAT | {"precision": 0.9})
    assert (result.verdict, {effect.estimate for effect in result.effects} - {None}) == ("holds", {1})
    assert "first token was neither measured nor read" in text_of(result)


def test_long_documents_that_count_once_are_remarked_on(words):
    books = [documents(1, 6000, seed, [*WORDS, CAT])[0] for seed in (1, 2)]
    assert "a few long ones" not in text_of(explains(words, OF_CAT)[0])
    assert "a few long ones" in text_of(explains(with_corpus(words, TEXTS + books), OF_CAT)[0])


def test_a_further_criterion_never_lowers_the_threshold(words):
    half = {"half": {"regex": rf"^(\w+ ){{0,1}}{CAT}\b"}}
    weak = OF_CAT | {"as": {"metric": "half"}}
    assert "holds" not in [each.verdict for each in explains(words, weak, weak | {"recall": 0.01}, metrics=half)]


def test_the_words_that_a_label_names_must_separate_by_themselves(words, monkeypatch):
    def blurring(self, labels, texts, services):
        found = [set(re.findall(r"\w+", label.replace(f"word {DOG}", CAT))) for label in labels]
        return np.array([[len(own & {*text.split()}) / 9 for text in texts] for own in found])

    monkeypatch.setattr(About, "scores", blurring)
    right, near = explains(words, *(OF_CAT | {"as": f"the word {word}"} for word in (CAT, DOG)))
    assert (right.verdict, near.verdict) == ("holds", "inconclusive")
    assert "the very words that it names" in text_of(near)
    assert "not what it fires on" in near.advice


def test_texts_that_suggested_a_label_do_not_test_it(words):
    firing = [text for text in TEXTS if CAT in text.split()]
    by_set, by_top = explains(
        words,
        OF_CAT | {"suggested_by": "seen"},
        OF_CAT | {"seen_top": len(firing)},
        prompts={"seen": [text.upper() for text in firing]},
    )
    assert all("there are 0 firing" in text_of(result) for result in (by_set, by_top))
    assert {by_set.verdict, by_top.verdict} == {"inconclusive"}


def test_a_neuron_takes_the_place_of_a_feature(words):
    neuron = {"component": "L0N3", "as": {"metric": "disclaimer"}}
    found, absent = explains(words, neuron, neuron | {"component": "L0N48"})
    assert (found.verdict, found.saes) == ("refuted", [])
    assert "the 1% of tokens where it is highest" in text_of(found)
    assert "L0N48 is out of range" in text_of(absent)


def test_seeds_draw_other_texts(words):
    results = explains(words, OF_CAT | {"as": {"metric": DOG}, "texts": 40}, vary={"seed": [0, 1, 2]})
    assert len({result.effects[0].estimate for result in results}) > 1
    assert len(words.run(seed=5).not_checked) == 0
    assert "mostly the same documents" not in text_of(explains(words, OF_CAT)[0])
    assert "mostly the same documents" in text_of(words.result(seed=5))
    assert "mostly the same documents" in text_of(explains(words, OF_CAT, vary={"seed": [0, 1]})[1])


def test_the_lock_is_judged_with_no_corpus_and_holds_none_of_it(words, tmp_path):
    explains(words, OF_CAT | {"recall": 0.9, "precision": 0.9})
    live = words.result(update_lock=True)
    lock = (words.folder / "octopus.lock").read_text(encoding="utf-8")
    assert not any(text in lock for text in TEXTS)
    with_corpus(words, TEXTS[1:])
    assert "have changed" in words.error(evidence="lock")
    (words.folder / "texts.jsonl").unlink()
    assert words.result(evidence="lock").evidence_lines == live.evidence_lines
    done = command(
        "-c", PYTEST_LISTING_IMPORTS, words.folder, "--claims-evidence=lock", f"--claims-html={tmp_path}/a.html"
    )
    assert (done.returncode, "torch" in done.text.split()) == (0, False)
    assert "no such file" in words.error()
    for change in ({"as": {"metric": DOG}}, {"feature": 3}, {"texts": 50}, {"suggested_by": "all"}):
        words.claim({}, {"explains": OF_CAT | {"name": live.name, "recall": 0.9, "precision": 0.9} | change})
        assert "is stale" in words.error(evidence="lock"), change


def test_a_corpus_that_is_partly_here_is_not_taken_on_trust(words):
    words.write("more.txt", TEXTS[0])
    words.configure(corpus={"file": ["texts.jsonl", "more.txt"]})
    explains(words, OF_CAT)
    words.result(update_lock=True)
    (words.folder / "more.txt").unlink()
    assert "more.txt" in words.error(evidence="lock")


def labelled(study, labels, share=0.5, **keys):
    study.write("labels.csv", "Feature,Label\n" + "".join(f"{feature_of(word)},{label}\n" for word, label in labels))
    [result] = explains(study, {"labels": {"file": "labels.csv", **keys}, "share_of_features": share})
    return result


@pytest.mark.usefixtures("literal_reader")
def test_many_labels_are_one_check_with_the_worst_listed(words):
    right, swapped = [(word, word) for word in WORDS[:20]], list(zip(WORDS[20:24], WORDS[31:35], strict=True))
    most = labelled(words, right + swapped)
    assert (most.verdict, most.features["holds"], most.features["refuted"]) == (
        "holds",
        list(range(20)),
        [20, 21, 22, 23],
    )
    assert {row[0] for row in most.tables[0].rows[1:5]} == {"20", "21", "22", "23"}
    assert labelled(words, right + swapped, share=0.9).verdict == "refuted"
    sampled = labelled(words, right + swapped, sample=5)
    assert (sampled.verdict, "the 24 labelled features, of which 5 were drawn" in text_of(sampled)) == (
        "inconclusive",
        True,
    )
    guesses = labelled(words, [(word, label) for word in WORDS[:20] for label in WORDS[:20]])
    assert (guesses.verdict, "380 others were left out" in text_of(guesses)) == ("refuted", True)


@pytest.mark.usefixtures("literal_reader")
def test_labels_that_cannot_be_read_count_neither_way(words):
    odd = list(zip(WORDS[5:14], ["", "猫に関する言葉", f"anything but {WORDS[7]}"] * 3, strict=True))
    result = labelled(words, [(word, word) for word in WORDS[:5]] + odd)
    assert (result.verdict, result.features["holds"], result.features["refuted"]) == ("inconclusive", [*range(5)], [])
    assert "count neither way. For the first, '' has no words" in text_of(result)
    assert "No label can be read" in labelled(words, odd).advice


@pytest.mark.usefixtures("literal_reader")
@pytest.mark.parametrize(
    ("header", "row", "outcome"),
    [
        ("index,feature_id,label", "0,{},{}", "holds"),
        ("index,label", "{},{}", "there is no column 'feature'"),
        ("feature,label,explanation", "{},ok,{}", "'label' and 'explanation' could each be meant"),
        ("model_id,source,index,label", "gpt2-small,0-res,{},{}", "are for gpt2-small/0-res"),
    ],
)
def test_no_column_is_guessed(words, header, row, outcome):
    words.write("labels.csv", "\n".join([header, *(row.format(feature_of(word), word) for word in WORDS[5:10])]))
    [result] = explains(words, {"labels": "labels.csv", "share_of_features": 0.5})
    assert outcome in result.verdict + text_of(result)


@pytest.mark.usefixtures("literal_reader")
def test_an_export_must_be_of_the_claims_own_sae(words, tiny):
    def judged(model="tiny", layer="0-res", index=None, **keys):
        for batch in (0, 1):
            rows = [
                {
                    "id": "x",
                    "modelId": model,
                    "layer": layer,
                    "index": str(index or feature),
                    "description": WORDS[feature],
                }
                for feature in range(batch, 12, 2)
            ]
            words.write(
                f"explanations/batch-{batch}.jsonl.gz", gzip.compress("\n".join(map(json.dumps, rows)).encode())
            )
        [result] = explains(words, {"labels": {"file": "explanations", **keys}, "share_of_features": 0.5})
        return f"{result.verdict}: {text_of(result)}"

    assert re.match("error: .* the SAE's files do not say that it is that one", judged())
    assert re.match(r"holds: .*do not confirm that it is tiny/0-res", judged(neuronpedia="tiny/0-res"), re.DOTALL)
    assert "these labels are for layer 7-res" in judged(layer="7-res", neuronpedia="tiny/7-res")
    with_word_features(words, tiny, neuronpedia_id="tiny/0-res")
    assert judged().startswith("holds")
    assert "are for gpt2-small/0-res, but the claim's SAE is tiny/0-res" in judged("gpt2-small")
    assert "are for tiny/0-mlp" in judged(layer="0-mlp")
    assert "but the SAE's files say tiny/0-res" in judged(layer="0-mlp", neuronpedia="tiny/0-mlp")
    assert "a label of 9000 is for another" in judged(index=9000)


def test_a_judge_that_fails_is_an_error(words, endpoint):
    reader = {"model": "m", "endpoint": endpoint.address}
    words.claim({}, {"explains": {"feature": 1, "as": "cats", "texts": 10, "reader": reader}})
    endpoint.reply = "It depends."
    assert "is not a score" in words.error(allow=endpoint.address)


@pytest.mark.usefixtures("literal_reader")
def test_inspect_tests_a_label_and_writes_the_claim(words):
    with Session() as session:
        found = inspect(session, words.folder, feature_of(CAT), text=TEXTS[0], top=10, explain=CAT)
    claim = yaml.safe_load(found.claims[0].read_text(encoding="utf-8"))
    assert (found.explained.verdict, claim["seed"], claim["prompts"]) == ("holds", 1, {"inspected": [TEXTS[0]]})
    assert claim["checks"][0]["explains"].items() >= {"seen_top": 10, "suggested_by": ["inspected"]}.items()
    assert words.verdicts() == ["holds"]


@pytest.mark.slow
def test_swapped_and_vague_labels_of_the_bundled_sae_do_not_hold(study, tmp_path):
    folder = ROOT / "claims" / "smollm" / "labels"
    study.configure(model=SMOLLM, sae=str(SMOLLM_SAE), corpus=str(folder / "texts.jsonl"))
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        labels = {int(each["feature"]): each["label"] for each in csv.DictReader(file)}
    features = 1166, 1517, 1533

    def holding(pairs, **keys):
        verdicts = [
            each.verdict for each in explains(study, *({"feature": one, "as": label, **keys} for one, label in pairs))
        ]
        assert "error" not in verdicts
        return verdicts.count("holds") / len(verdicts)

    swapped = [(feature, labels[other]) for feature, other in permutations(features, 2)]
    swapped += [(1533, "the word week"), (1517, "the number 7 that starts a numbered list")]
    vague = list(product(features, VAGUE))
    assert holding([(feature, labels[feature]) for feature in features], above=0.5) == 1
    assert holding(swapped + vague) == holding(swapped, above=0.5) == 0
    # The null ranks a label among 39 others, so at the lowest threshold one in 20 can pass by luck.
    assert holding(vague, above=0.5) <= 0.05
    done = cli(
        "inspect", study.folder, 1533, "--explain", labels[1533], "--above", "50%", "--html", tmp_path / "a.html"
    )
    for part in (
        "Activations in the corpus",
        "Examples from each range",
        "Commonest tokens",
        "Each quarter",
        "model-labelled",
    ):
        assert part in done.text
        assert part in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_workers_scan_the_corpus(words, tmp_path):
    words.claim({}, {"explains": OF_CAT})
    assert words.result(workers=1, cache=tmp_path / "own").evidence_lines == words.result().evidence_lines
