"""A study's own corpus: its files, its scan, and the sweeps and locks that rest on it."""

import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octopus_check import ClaimError, Session, inspect
from octopus_check.backend.saes import scan
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import windows
from octopus_check.engine.reading.dictionaries import FeatureEngine
from octopus_check.evidence.corpus import scanning
from tests.support.corpora import CAT, DOG, WORDS, as_json_lines, documents, feature_of, with_corpus, with_word_features
from tests.support.servers import SECOND
from tests.support.studies import GIBBERISH

TEXTS = documents(60)


@pytest.fixture
def words(study, tiny):
    return with_word_features(study, tiny, context_size=16)


def counts(study):
    """On how many tokens each feature fires."""
    with Session() as session:
        return session.features(study.folder).scan().statistics.records["tokens"].tolist()


def counted(texts):
    return [" ".join(texts).split().count(word) for word in WORDS]


def parquet(texts, column="text"):
    pyarrow.parquet.write_table(pyarrow.table({"id": range(len(texts)), column: texts}), saved := io.BytesIO())
    return saved.getvalue()


SAVED = {
    "a.txt": "\n".join(TEXTS).encode(),
    "windows.TXT": ("\ufeff" + "\r\n\r\n".join(TEXTS) + " \r\n").encode(),
    "a.jsonl": as_json_lines([*TEXTS, None, " "], "Text").encode(),
    "bare.jsonl": "\n".join(map(json.dumps, TEXTS)).encode(),
    "a.jsonl.gz": gzip.compress(as_json_lines(TEXTS).encode(), mtime=0),
    "a.json": json.dumps([{"text": text} for text in TEXTS]).encode(),
    "a.csv": "\n".join(["id;text", *(f"1;{text}" for text in TEXTS)]).encode(),
    "a.parquet": parquet(TEXTS),
}


def test_every_format_gives_the_same_firings(words):
    for name, content in SAVED.items():
        words.write(name, content)
        words.configure(corpus=name)
        assert counts(words) == counted(TEXTS), name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "the corpus a.txt is empty"),
        ("a.jsonl", b'{"text": " "}\n', "the corpus a.jsonl is empty"),
        ("a.jsonl", b'{"body": "w1"}\n', "a.jsonl:1: the corpus has no column 'text'.*Valid choices: body"),
        ("a.parquet", parquet(["w1"], "body"), "a.parquet, row 1: the corpus has no column 'text'"),
        (
            "a.jsonl",
            b'{"text": "w1"}\n{"text": [3, 4]}\n',
            r"a.jsonl:2: a document of a corpus is text, and this is \[3",
        ),
        ("a.txt", "w1 w2".encode("utf-16"), "not UTF-8"),
        ("a.txt", "w1 w2".encode("utf-16-le"), "not UTF-8"),
        ("a.txt.gz", SAVED["a.jsonl.gz"][:99], "cannot read the corpus a.txt.gz"),
        ("a.jsonl.zst", b"w1", "give its `format`"),
        ("a.txt", None, "a.txt: no such file"),
    ],
)
def test_a_corpus_that_cannot_be_read_names_the_cause(words, name, content, message):
    if content is not None:
        words.write(name, content)
    words.configure(corpus=name)
    with pytest.raises(ClaimError, match=message):
        counts(words)


@pytest.mark.parametrize("bos", [True, False])
def test_a_long_document_is_read_once_and_up_to_the_budget(study, tiny, monkeypatch, bos):
    monkeypatch.setattr(scanning, "STRETCH_CHARACTERS", 300)
    texts = documents(3, words=400)
    with_corpus(with_word_features(study, tiny, context_size=16, prepend_bos=bos), texts, tokens=1000)
    found, expected = counts(study), counted(" ".join(texts).split()[:1000])
    # With no BOS, a word takes the first position of each stretch.
    assert found == expected if bos else 0 < sum(expected) - sum(found) < 20


@given(st.integers(2, 90), st.integers(4, 20), st.booleans())
def test_windows_with_no_overlap_read_each_token_once(length, size, has_bos):
    tokens = tuple(range(length))
    found = [window for _, window in windows(tokens, range(length), size, 0 if has_bos else None, overlap=False)]
    assert [window.tokens[position] for window in found for position in window.read] == list(tokens[1:])
    assert all(len(window.tokens) <= size and window.read[0] == 1 for window in found)


def test_an_interrupted_scan_goes_on_where_it_stopped(words, monkeypatch):
    monkeypatch.setattr(scan, "PART_TOKENS", 80)
    with_corpus(words, TEXTS)
    active, read = FeatureEngine.active, []

    def failing_once(*arguments):
        read.append(arguments[3])
        if len(read) == 4:
            raise KeyboardInterrupt
        return active(*arguments)

    monkeypatch.setattr(FeatureEngine, "active", failing_once)
    with pytest.raises(KeyboardInterrupt):
        counts(words)
    assert counts(words) == counted(TEXTS)
    assert sum(map(len, read)) == len(TEXTS) + len(read[3])
    with_corpus(words, TEXTS, tokens=160)
    assert (counts(words), len(read)) == (counted(TEXTS[:20]), 7)


def test_a_data_set_is_streamed_once_for_each_commit(words, hub):
    folder = hub.folder("datasets/some/texts", "data")
    for name, texts in {"test-0": [DOG], "train-0": TEXTS[:30], "train-1": TEXTS[30:]}.items():
        (folder / f"{name}.parquet").write_bytes(parquet(texts))
    words.configure(corpus={"dataset": "some/texts", "tokens": 80})
    assert counts(words) == counted(TEXTS[:10])
    assert not any("train-1" in path for path in hub.requests)
    words.configure(corpus={"dataset": "some/texts"})
    assert counts(words) == counted(TEXTS)
    hub.requests.clear()
    assert counts(words) == counted(TEXTS)
    assert not any("parquet" in path for path in hub.requests)
    (hub.folder("datasets/some/texts", commit=SECOND) / "all.jsonl.gz").write_bytes(SAVED["a.jsonl.gz"])
    words.configure(corpus={"dataset": "some/texts", "files": "all.*", "tokens": 16})
    assert counts(words) == counted(TEXTS[:2])
    for corpus, message in [
        ({"files": "none*"}, "has no file that matches"),
        ({"revision": "v9"}, "cannot get the data set"),
    ]:
        words.configure(corpus={"dataset": "some/texts"} | corpus)
        with pytest.raises(ClaimError, match=message):
            counts(words)


def test_only_the_sweeps_that_measure_features_rest_on_the_corpus(words, monkeypatch):
    dose = {"coefficients": [1], "prompts": "first", "samples": 1, "sampling": {"max_new_tokens": 2}}
    sweeps = {
        "plain": dose | {"features": [feature_of(CAT)]},
        "scaled": dose | {"features": [feature_of(CAT)], "scale": "activation"},
        "drawn": dose | {"random_features": 2},
    }
    words.claim(
        sweeps, *({"rate": {"name": name, "sweep": name, "metric": DOG, "below": 0.9, **GIBBERISH}} for name in sweeps)
    )

    def errors(**options):
        return {check.name: check.grounds[0] for check in words.run(**options).checks if check.verdict == "error"}

    assert "never fires on the reference text" in errors()["scaled"]
    with_corpus(words, documents(9, vocabulary=[CAT, "w7", "w8"]))
    assert set(words.run(update_lock=True).checks[2].origins["drawn"].features) == {feature_of("w7"), feature_of("w8")}
    words.write("texts.jsonl", (words.folder / "texts.jsonl").read_bytes().replace(b"\n", b"\r\n"))
    assert errors(evidence="lock") == {}
    with monkeypatch.context() as patch:
        patch.setitem(REVISIONS, "documents", REVISIONS["documents"] + 1)
        assert errors(evidence="lock").keys() == {"scaled", "drawn"}
    with_corpus(words, TEXTS)
    stale = errors(evidence="lock")
    assert stale.keys() == {"scaled", "drawn"}
    assert "the corpus texts.jsonl have changed" in stale["drawn"]
    (words.folder / "texts.jsonl").unlink()
    assert errors(evidence="lock") == {}
    assert errors().keys() == {"scaled", "drawn"}


def test_a_sweep_cannot_have_a_corpus_of_its_own(words):
    words.claim({"own": {"prompts": "all", "samples": 1, "corpus": "a.txt"}}, {"rate": {"metric": DOG, "below": 0.5}})
    assert "a claim's sweeps share one corpus" in words.error()


def test_inspect_shows_the_whole_feature_in_the_corpus(words):
    with_corpus(words, texts := documents(300))
    with Session() as session:
        profile = inspect(session, words.folder, feature_of(CAT), top=20)
    found, count = profile.occurrences["the corpus texts.jsonl"], counted(texts)[feature_of(CAT)]
    assert (found.tokens, found.documents, found.fires_on) == (2400, 300, count)
    assert found.fires_in == sum(CAT in text.split() for text in texts)
    assert sum(tokens for *_, tokens in found.histogram) == count
    assert {token.strip(): len(own) for token, own in found.commonest.items()} == {CAT: count}
    assert len(found.contexts) == 20
    assert all(low < each.activation <= high for (low, high), own in found.examples.items() for each in own)
