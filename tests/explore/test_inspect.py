"""The reference text, features' statistics on it, and `inspect`."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sae_lens import SAE
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from torch.profiler import profile
from transformers import AutoTokenizer
from typer.testing import CliRunner

from octopus_check import ClaimError, Session, inspect
from octopus_check.backend import reference_text
from octopus_check.cli import app, spread
from octopus_check.core.data.contexts import Context
from octopus_check.core.data.encoded_text import Firing
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.sae_measurements import Window
from octopus_check.engine.saes import hub_registry
from octopus_check.evidence.corpus.occurrences import occurrences
from octopus_check.explore import doses
from tests.support import reference, sae_formats, tiny_models
from tests.support.studies import MANY, SMOLLM, SMOLLM_SAE, command
from tests.support.tiny_models import FEATURES, LAYER, SPECIAL, WIDTH

SPARSE, SILENT = 3, 4


def save_sparse_sae(folder, **metadata):
    """One feature fires now and then, and one never. The others reconstruct the model."""
    sae = SAE.load_from_disk(tiny_models.save_sae(folder, silent=(SPARSE, SILENT), metadata=metadata))
    with torch.no_grad():
        sae.W_enc[:, SPARSE] = torch.linspace(-0.2, 0.2, WIDTH)
        sae.W_dec[SPARSE] *= 0.01
    sae.save_model(folder)
    return folder


@pytest.fixture
def sparse(live, tmp_path):
    live.configure(sae=str(save_sparse_sae(tmp_path / "sae")), chat=False, prompts={"many": MANY})
    return live


def plain_activations(tiny, sae, texts):
    """For each text, [tokens, features] without the first position and special tokens."""
    network, sae = reference.load(tiny / "model"), SAE.load_from_disk(sae)
    found = [sae.encode(reference.residual(network, tokens, LAYER)).detach().numpy() for tokens in texts]
    return [own[1:][np.array(tokens[1:]) >= len(SPECIAL)] for own, tokens in zip(found, texts, strict=True)]


def test_the_reference_text_is_pinned():
    assert reference_text.identity() == "cd41446fc2a0e8569087b9c9d92988d6"
    assert len(set(reference_text.reference_text())) == 232


@pytest.mark.parametrize("bos", [None, False])
def test_statistics_equal_sae_lens_and_honour_bos(sparse, tiny, tmp_path, bos):
    sae = save_sparse_sae(tmp_path / "sae", prepend_bos=bos)
    texts = AutoTokenizer.from_pretrained(tiny / "model")(MANY, add_special_tokens=bos is None)["input_ids"]
    expected = plain_activations(tiny, sae, texts)
    with Session() as session:
        corpus = session.features(sparse.folder).corpus(session.study(sparse.folder).prompts["many"].listed)
        found, [own] = corpus.scan.statistics, occurrences(corpus.scan, [SPARSE])
    joined, peaks = np.concatenate(expected), np.array([own[:, SPARSE].max() for own in expected])
    assert found.tokens == len(joined)
    assert found.largest == pytest.approx(joined.max(0), abs=1e-4)
    assert found.frequency == pytest.approx((joined > 0).mean(0))
    assert 0 < found.frequency[SPARSE] < 1
    words = MANY[peaks.argmax()].split()[bos is False :]
    assert own.top_tokens()[0].strip() == words[expected[peaks.argmax()][:, SPARSE].argmax()]
    assert found.live.tolist() == [feature for feature in range(FEATURES) if feature != SILENT]
    falling = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)].tolist()
    strongest = list(own.excerpts.one_of_each_document(falling))[:12]
    assert peaks[own.top(12)] == pytest.approx(peaks[strongest], abs=1e-4)  # texts that open alike are tied


def test_the_reference_text_fits_the_saes_context_and_the_models(sparse, tmp_path):
    read = []
    for size, longest in ((16, 16), (None, 256)):
        save_sparse_sae(tmp_path / "sae", context_size=size)
        with Session() as session:
            windows = session.features(sparse.folder).reference().windows
        assert max(len(window.tokens) for window in windows) <= longest
        assert {window.tokens[0] for window in windows} == {SPECIAL.index("<bos>")}
        read.append([window.tokens[position] for window in windows for position in window.read])
    assert read[0] == read[1]


def test_attention_sinks_are_left_out(runtime, tiny):
    model, sae = runtime.sources.model(tiny / "model"), runtime.sources.sae(tiny / "sae")
    tokens = (1, *range(10, 20))
    norms = reference.residual(reference.load(tiny / "model"), tokens, LAYER).norm(dim=-1)[1:]
    limit, engine, windows = (
        float(norms.sort().values[6:8].mean()),
        runtime.engine.features,
        [Window(tokens, tuple(range(1, 11)))],
    )
    sinks = ((HookPoint(LAYER), limit),)
    [(_, active)], [(_, errors)] = engine.active(model, sae, windows, sinks), engine.errors(model, sae, windows, sinks)
    assert active.tokens == errors[0] == 7
    assert np.unique(active.entries["token"]).tolist() == (norms < limit).nonzero()[:, 0].tolist()


def test_no_tensor_grows_with_the_text_for_131072_features(runtime, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny_models, "FEATURES", 2**17)
    sae = runtime.sources.sae(
        tiny_models.save_sae(tmp_path / "wide", change=lambda sae: sae.b_enc.fill_(-99), reconstructs=False)
    )
    model = runtime.sources.model(tiny / "model")
    runtime.engine.sae(sae)

    def peak_memory(count):
        windows = [Window((1, 10 + index % 80, *range(10, 16)), tuple(range(1, 8))) for index in range(count)]
        with profile(profile_memory=True) as profiled:
            assert sum(each.tokens for _, each in runtime.engine.features.active(model, sae, windows, ())) == 7 * count
        events = profiled.profiler.kineto_results.events()
        changes = sorted((each.start_ns(), each.nbytes()) for each in events if each.name() == "[memory]")
        return np.cumsum([size for _, size in changes]).max()

    assert 2**17 < peak_memory(192) < 1.1 * peak_memory(64)


def test_a_features_profile_equals_plain_values(sparse, tiny, tmp_path):
    save_sparse_sae(tmp_path / "sae", neuronpedia_id="tiny/1-res")
    with Session() as session:
        found = inspect(session, sparse.folder, SPARSE, text=MANY[9], prompts="many")
        silent = inspect(session, sparse.folder, np.int64(SILENT), text=MANY[9])
    tokenizer = AutoTokenizer.from_pretrained(tiny / "model")
    expected = [own[:, SPARSE] for own in plain_activations(tiny, tmp_path / "sae", tokenizer(MANY)["input_ids"])]
    for context in found.occurrences["prompt set many"].contexts + found.given:
        words = zip(context.text.split(), expected[MANY.index(context.text)], strict=True)
        assert dict(context.tokens) == pytest.approx({word: value for word, value in words if value}, abs=1e-4)
    assert found.occurrences["prompt set many"].contexts[0].activation == pytest.approx(
        max(map(max, expected)), abs=1e-4
    )
    assert len(found.occurrences["the reference text"].contexts) == 8
    decoder = SAE.load_from_disk(tmp_path / "sae").W_dec
    cosines, features = torch.cosine_similarity(decoder, decoder[SPARSE][None]).topk(6)
    assert dict(found.nearest) == pytest.approx(
        dict(zip(features.tolist()[1:], cosines.tolist()[1:], strict=True)), abs=1e-5
    )
    assert found.neuronpedia == f"https://neuronpedia.org/tiny/1-res/{SPARSE}"
    assert "Logit lens" in found._repr_html_()
    assert (silent.occurrences["the reference text"].fires_on, silent.given[0].firings) == (0, ())


@pytest.mark.parametrize("publish", [sae_formats.old_sae_lens, sae_formats.llama_scope])
def test_the_registrys_neuronpedia_id_reaches_the_saes_facts(publish, hub, runtime):
    listed = hub_registry.find(*(name := publish(hub)))
    expected = get_pretrained_saes_directory()[listed.release].neuronpedia_id[listed.id]
    assert expected
    assert runtime.backend.sae_facts(runtime.sources.sae(*name)).neuronpedia_id == expected


def test_the_suggested_doses_have_the_stated_divergence(sparse, tiny, tmp_path):
    with Session() as session:
        features = session.features(sparse.folder)
        response = doses.DoseResponse(features.reference(), 7)
        found = {level: response.dose_for(level) for level in (1e-4, 0.1, 1000)}
        direction = torch.tensor(features.direction(7) * features.residual_norm(), dtype=torch.float32)
    assert found.pop(1000) is None
    network, texts = reference.load(tiny / "model"), [torch.tensor([each[:-1]]) for each in response.texts]
    for level, dose in found.items():
        plain = torch.cat([network(each).logits[0] for each in texts]).log_softmax(-1)
        with reference.hooked(network, {LAYER: lambda states, dose=dose: states + dose * direction}):
            steered = torch.cat([network(each).logits[0] for each in texts]).log_softmax(-1)
        assert (plain.exp() * (plain - steered)).sum(-1).mean().item() == pytest.approx(level, rel=0.15)


def test_a_texts_features_are_those_that_a_claim_measures(sparse, tmp_path):
    """In a chat, and past the SAE's context size."""
    save_sparse_sae(tmp_path / "sae", context_size=8)
    text = " ".join(MANY[:4])
    sparse.configure(
        chat=True, prompts={"one": [text]}, metrics={f"f{each}": {"activation": each} for each in (SPARSE, 9)}
    )
    with Session() as session:
        found = inspect(session, sparse.folder, text=text, reference=False, top=3)
        [row] = session.sweep(sparse.folder, generate=False, prompts="one", metrics=True)
    [own] = found.texts
    assert [own.features[SPARSE], own.features[9]] == pytest.approx([row[f"f{SPARSE}"], row["f9"]], abs=1e-4)
    assert SILENT not in own.features
    assert [token for token, _ in own.tokens] == text.split()
    assert [row[0] for row in found.tables[0].rows[1:]] == list(map(str, own.features))[:3]


@pytest.mark.slow
def test_the_cooking_feature_fires_on_soap_and_compost(study):
    study.configure(model=SMOLLM, sae=str(SMOLLM_SAE))
    text = "Wash your hands with soap, and put the peelings on the compost."
    with Session() as session:
        [found] = inspect(session, study.folder, text=text, reference=False, top=1).texts
    assert {" soap", " compost"} <= {token for token, features in found.tokens if 1118 in dict(features)}


def test_the_command_prints_marks_and_writes_a_page_in_which_text_stays_text(sparse, tmp_path):
    save_sparse_sae(tmp_path / "sae", neuronpedia_id='a"><b>/c')
    hostile = "tell me <img src=x onerror=alert(1)> about \x1b[31m the cat"
    sparse.write("own.txt", "\n".join(MANY))
    arguments = [
        "inspect",
        "study",
        "#9",
        "--text",
        hostile,
        "--file",
        "study/own.txt",
        "--no-reference",
        "--html",
        "f.html",
    ]
    done = CliRunner().invoke(app, spread(arguments), catch_exceptions=False)
    assert re.search(r"«me\|[\d.]+» <img", done.stdout)
    assert "Top contexts in study/own.txt" in done.stdout
    assert "\x1b" not in done.stdout
    assert "in the reference text" not in done.stdout
    page = Path("f.html").read_text()
    assert re.search(r"<mark[^>]*> ?cat</mark>", page)
    assert '<a href="https://neuronpedia.org/a%22%3E%3Cb%3E/c/9"' in page
    assert "<img" not in page
    assert "no checks" not in page
    program = (
        "import sys; from octopus_check.cli import app; "
        "app(sys.argv[1:], standalone_mode=False); print('torch' in sys.modules)"
    )
    assert command("-c", program, *arguments).stdout == done.stdout + "False\n"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "give a feature"),
        ({"feature": FEATURES}, "out of range"),
        ({"feature": -1}, "whole number"),
        ({"feature": 1, "reference": False}, "nothing to read"),
        ({"feature": 1, "prompts": "any"}, "Did you mean 'many'"),
        ({"feature": 1, "files": "absent.txt"}, "no such file"),
        ({"text": " "}, "empty"),
        ({"text": "<eos>"}, "no token to encode"),
        ({"text": "cat " * 300}, "context length"),
    ],
)
def test_a_question_that_cannot_be_answered_names_the_cause(sparse, keys, cause):
    with Session() as session, pytest.raises(ClaimError, match=cause):
        inspect(session, sparse.folder, **keys)


@given(st.lists(st.tuples(st.text("ab \n", min_size=1, max_size=6), st.integers(0, 3)), min_size=1, max_size=60))
def test_an_excerpt_is_part_of_its_text_and_holds_the_strongest_token(tokens):
    ends = np.cumsum([len(text) for text, _ in tokens]).tolist()
    marks = tuple(Firing(end - len(text), end, value) for (text, value), end in zip(tokens, ends, strict=True) if value)
    context = Context("".join(text for text, _ in tokens), marks)
    pieces = context.excerpt(15).pieces(3)
    assert "".join(piece.text for piece in pieces).strip("…").replace("↵", "\n") in context.text
    assert max(piece.value for piece in pieces) == context.activation
    assert len(context.line(40)) <= 40
    assert not marks or f"|{context.activation}»" in context.line(40)
