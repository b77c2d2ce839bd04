"""One input: all the metrics, arms and interventions of a claim see the same tokens for a prompt."""

import itertools
import json
import shutil
from functools import cache
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import Options, Session
from octopus_check.backend.files.model_names import says_base
from octopus_check.claims.prompts.first_words import varying_the_first_word
from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.requests import Exchange
from octopus_check.core.data.samples import Prompt
from tests.support import reference, tiny_coders, tiny_models
from tests.support.studies import Study, cli

pytestmark = pytest.mark.slow
BOS, EOS = 1, 2
HOOKS = ["hook_embed"] + [
    f"blocks.1.{place}"
    for place in ("hook_resid_pre", "attn.hook_z", "hook_attn_out", "hook_resid_mid", "hook_mlp_out", "hook_resid_post")
]
FORMATS = {
    "chat": {},
    "raw": {"chat": False},
    "typed BOS": {"chat": False, "prompt_template": "<bos> {prompt}"},
    "template": {"chat": False, "prompt_template": "tell me {prompt}"},
}
PROMPT = {"user": "the cat is in", "answer": " the garden", "foils": [" a city"]}
LIVE_AND_LOCKED = ({"update_lock": True}, {"evidence": "lock"})
METRICS = ["here", "there", "answer_logprob", "answer_margin", "loss", "kl", "norm_ratio"]


def ids(text):
    return tuple(map(tiny_models.VOCABULARY.index, text.split()))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Models by what their tokenizer does about BOS, and SAEs by their hook point and metadata."""
    folder = tmp_path_factory.mktemp("parts")

    class Parts:
        @staticmethod
        @cache
        def model(tokenizer):
            own = tiny_models.save_model(folder / tokenizer, "llama")
            if tokenizer != "adds":
                edit_json(own / "tokenizer.json", post_processor=None)
            if tokenizer == "lacks":
                edit_json(own / "tokenizer_config.json", bos_token=None)
            return str(own)

        @staticmethod
        @cache
        def sae(hook=HOOKS[-1], silent=(), **metadata):
            name = f"{hook}{silent}{sorted(metadata.items())}"
            return str(tiny_models.save_sae(folder / name, hook, metadata=metadata, silent=silent))

    return Parts


@pytest.fixture
def raw(study, parts):
    """Like GPT-2: the tokenizer has a BOS that it does not add, and the SAE was trained with it."""
    study.configure(model=parts.model("has"), sae=parts.sae(prepend_bos=True), chat=False, metrics={})
    return study


def expected_prompt(form, tokenizer, bos, prepend_bos):
    if form == "chat":
        return (BOS,) * (tokenizer != "lacks") + ids("user the cat is in <turn> assistant think")
    words = ids("tell me " * (form == "template") + "the cat is in")
    decided = bos if bos is not None else prepend_bos if tokenizer != "lacks" else None
    has_bos = form == "typed BOS" or (tokenizer == "adds" if decided is None else decided)
    return (BOS,) * has_bos + words


def inputs_of(study, **keys):
    """Every text that the engine is given for a sweep's prompt, by whatever metric."""
    from octopus_check.engine import Engine

    seen, read, generate = [], Engine.read, Engine.generate

    def reading(engine, source, passages, probe):
        if probe.kind != "norm":  # that is of fixed text
            seen.extend(each.tokens for each in passages)
        return read(engine, source, passages, probe)

    def generating(engine, source, requests):
        seen.extend(each.cell.prompt for each in requests)
        return generate(engine, source, requests)

    with patch.multiple(Engine, read=reading, generate=generating):
        study.samples(Options(cache=study.folder / "cache"), prompts=[PROMPT], **keys)
    return seen


def require_one_input(folder, parts, hook, mode, form, tokenizer, bos, prepend_bos, own_sae, generates):
    study = Study(folder)
    other = parts.sae("blocks.2.hook_resid_post", prepend_bos=not prepend_bos)
    study.configure(
        model=parts.model(tokenizer),
        sae=parts.sae(hook, prepend_bos=prepend_bos),
        metrics={"here": {"activation": 3}, "there": {"activation": 3, "sae": other}},
        **FORMATS[form] | ({} if bos is None else {"bos": bos}),
    )
    keys = {"mode": mode, "coefficients": [0, 1]} | ({} if mode == "reconstruct" else {"features": [5]})
    keys |= {"sae": other} if own_sae else {}
    if generates:
        keys |= {"samples": 1, "sampling": {"max_new_tokens": 3}, "metrics": ["here", "there"]}
    else:
        keys |= {"generate": False, "metrics": METRICS}
    prompt, seen = expected_prompt(form, tokenizer, bos, prepend_bos), inputs_of(study, **keys)
    assert seen
    assert {tokens[: len(prompt)] for tokens in seen} == {prompt}


@settings(max_examples=120)
@given(
    hook=st.sampled_from(HOOKS),
    mode=st.sampled_from(["add", "ablate", "clamp", "reconstruct"]),
    form=st.sampled_from(list(FORMATS)),
    opening=st.sampled_from([*itertools.product(["adds", "has"], [None, True, False]), ("lacks", None)]),
    prepend_bos=st.sampled_from([True, False, None]),
    own_sae=st.booleans(),
    generates=st.booleans(),
)
def test_every_metric_in_a_row_saw_the_same_tokens(
    tmp_path_factory, parts, hook, mode, form, opening, prepend_bos, own_sae, generates
):
    folder = tmp_path_factory.mktemp("study")
    require_one_input(folder, parts, hook, mode, form, *opening, prepend_bos, own_sae, generates)


def test_the_property_fails_if_a_metrics_own_sae_decides(tmp_path, parts):
    from octopus_check.backend.texts import Texts
    from octopus_check.evidence import sweep_evidence

    def by_its_own(backend, model, setup, system):
        return Texts(backend, model, setup.model_copy(update={"bos": False}), system)

    def queries(metric, activations, samples, texts):
        own = activations.texts.encoded([sample.asked for sample in samples])
        return [activations.queries(text, 3, sample.edits) for sample, text in zip(samples, own, strict=True)]

    with (
        patch.object(sweep_evidence, "Texts", by_its_own),
        patch("octopus_check.metrics.model.activations.OfFeature._queries", queries),
        pytest.raises(AssertionError),
    ):
        require_one_input(tmp_path, parts, HOOKS[-1], "add", "raw", "has", None, True, False, False)


def logprob(model, tokens, change=None):
    network = reference.load(model)
    with torch.no_grad(), reference.hooked(network, {1: change} if change else {}):
        return float(network(torch.tensor([tokens[:-1]])).logits[0, -1].log_softmax(-1)[tokens[-1]])


def test_a_clamp_on_the_first_word_moves_the_answer_as_it_moves_the_activation(raw):
    raw.configure(metrics={"own": {"activation": 5}})
    keys = {"generate": False, "prompts": [{"user": "cat", "answer": " soup"}], "metrics": ["answer_logprob"]}
    [clean], [clamped] = raw.samples(**keys), raw.samples(features=[5], mode="clamp", coefficients=[0], **keys)
    assert clean["answer_logprob"] == pytest.approx(logprob(raw.settings["model"], ids("<bos> cat soup")), abs=1e-4)
    assert abs(clamped["answer_logprob"] - clean["answer_logprob"]) > 0.01


def test_bos_is_refused_for_a_tokenizer_that_has_none(raw, parts):
    raw.configure(model=parts.model("lacks"), bos=True)
    raw.claim({"s": {"generate": False, "prompts": "all"}}, {"mean": {"metric": "loss", "below": 99}})
    assert "`bos` is true, but the tokenizer of model" in raw.error()


def test_arms_that_state_different_openings_are_unfair(raw):
    sweeps = {name: {"generate": False, "prompts": "all", "bos": name == "a"} for name in "ab"}
    raw.claim(sweeps, {"exceeds": {"metric": "loss", "of": "a", "over": "b"}})
    assert "bos=True against chat=False, bos=False" in raw.error()


def test_a_lock_goes_stale_with_the_sae_that_opens_the_prompts_of_a_sweep_with_another(raw, parts):
    shutil.copytree(parts.sae(prepend_bos=True), raw.folder / "sae")
    raw.configure(sae="./sae")
    sweep = {"generate": False, "prompts": "all", "sae": parts.sae(HOOKS[1])}
    raw.claim({"s": sweep}, {"mean": {"metric": "loss", "below": 99, "unit": "sample"}})
    raw.run(update_lock=True)
    assert raw.verdicts(evidence="lock") == ["holds"]
    shutil.copy(f"{parts.sae(prepend_bos=False)}/cfg.json", raw.folder / "sae")
    assert "is stale" in raw.error(evidence="lock")
    raw.configure(sae=parts.sae(prepend_bos=False))
    assert "is stale" in raw.error(evidence="lock")


def test_show_and_the_page_have_the_tokens_that_the_model_was_given(raw):
    raw.configure(prompts={"all": [PROMPT]})
    check = {"mean": {"metric": "answer_logprob", "below": 0, "unit": "sample"}}
    path = raw.claim({"s": {"generate": False, "prompts": "all"}}, check)
    tokens = "['<bos>', ' the', ' cat', ' is', ' in', ' the', ' garden']"
    assert f"tokens: {tokens}" in cli("show", path).stdout
    with Session() as session:
        session.run(raw.folder)
        page = session.page_data()
    assert [page.texts[index] for index in page.claims[0].sweeps["s"].tokens.values()] == [tokens]


@pytest.mark.parametrize(
    ("name", "is_base"),
    [
        ("Qwen/Qwen3-1.7B-Base", True),
        ("google/gemma-3-1b-pt", True),
        ("/hub/models--Qwen--Qwen3-4B-Base/snapshots/0123", True),
        ("C:\\models\\qwen_base\\", True),
        ("Qwen/Qwen3-1.7B", False),
        ("base/gpt2", False),
        ("me/qwen3-base-instruct", False),
        ("me/database-llm", False),
    ],
)
def test_a_name_says_whether_a_model_is_a_base_model(name, is_base):
    assert says_base(name) is is_base


def test_a_base_model_with_a_chat_template_must_be_told_whether_to_use_it(study, parts):
    shutil.copytree(parts.model("adds"), study.folder / "Tiny-Base")
    study.configure(model="./Tiny-Base")
    study.claim({"s": {"generate": False, "prompts": "all"}}, {"mean": {"metric": "loss", "below": 99}})
    assert "its name says that it is a base model" in study.error()
    for chat in (True, False):
        study.configure(chat=chat)
        assert study.verdicts() != ["error"]


# The first position


@pytest.mark.parametrize("path", ["plain", "fast"])
def test_an_ablation_leaves_the_first_position_alone(raw, path):
    with Session() as session:
        direction = torch.tensor(session.features(raw.folder).direction(5), dtype=torch.float32)

    def ablate(states):
        spared = torch.arange(states.shape[1])[:, None] == 0
        return torch.where(spared, states, states - (states @ direction)[..., None] * direction)

    keys = {"features": [5], "mode": "ablate", "coefficients": [1]}
    [row] = raw.samples(Options(engine=path), generate=False, prompts=[{"user": "a cat", "answer": " is"}], **keys)
    model, tokens = raw.settings["model"], ids("<bos> a cat is")
    assert row["answer_logprob"] == pytest.approx(logprob(model, tokens, ablate), abs=1e-4)

    greedy = {"temperature": 0, "max_new_tokens": 6}
    [sample] = raw.samples(Options(engine=path), prompts=["a cat"], samples=1, sampling=greedy, **keys)[1]
    network, text = reference.load(model), list(tokens[:-1])
    with torch.no_grad(), reference.hooked(network, {1: ablate}):
        for _ in sample.exchange.completion:
            text.append(int(network(torch.tensor([text])).logits[0, -1].argmax()))
    assert tuple(text) == sample.exchange.prompt + sample.exchange.completion


SENTENCES = ["the cat is good", "a dog is in the garden", "I think it is soup"]
FIRES = {"metric": "own", "above": 0.1}


@pytest.mark.parametrize(
    ("keys", "metric", "missed"),
    [
        ({}, "own", "measured"),
        ({}, "loss", "measured"),
        ({}, "last", None),
        ({"features": [5], "mode": "ablate", "coefficients": [1]}, "loss", "measured or steered"),
        ({"features": [5], "mode": "clamp", "coefficients": [0], "generate": True, "samples": 2}, "own", "steered"),
        ({"features": [5], "coefficients": [1], "generate": True, "samples": 2}, "own", None),
    ],
)
def test_a_verdict_says_that_a_first_word_was_missed(raw, keys, metric, missed):
    metrics = {"own": {"activation": 3}, "last": {"activation": 3, "pool": "last"}}
    raw.configure(prompts={"all": SENTENCES}, metrics=metrics, sampling={"max_new_tokens": 4})
    raw.claim({"s": {"generate": False, "prompts": "all"} | keys}, {"mean": {"metric": metric, "above": 0.1}})
    assert not [text for text in raw.result().caveats if "first token" in text]
    raw.configure(bos=False)
    expected = [f"a prompt's own first token was not {missed}, since no BOS stands before it"]
    for options in LIVE_AND_LOCKED:
        [result] = raw.run(**options).checks
        assert result.verdict != "error", result.grounds
        assert [text for text in result.caveats if "first token" in text] == expected * bool(missed)


WORDS = tiny_models.NOUNS.split()


@pytest.mark.parametrize(
    "prompts",
    [
        {"template": "{w} is a book", "slots": {"w": WORDS}},
        {"template": "{w} {a} {b} {c}", "slots": dict.fromkeys("wabc", WORDS), "sample": 8},
        [f"{word} is a book" for word in WORDS],
    ],
)
@pytest.mark.parametrize("kind", ["for_all", "mean"])
def test_a_claim_about_the_first_word_is_refused_with_its_remedy(raw, prompts, kind):
    raw.configure(prompts={"all": prompts}, metrics={"own": {"activation": 3}}, bos=False)
    raw.claim({"s": {"generate": False, "prompts": "all"}}, {kind: FIRES})
    assert "differ in their first word" in raw.error()
    assert "set `bos: true`" in raw.error()
    raw.configure(bos=True)
    assert raw.verdicts() != ["error"]


def test_reconstructs_says_that_it_missed_the_first_token(raw):
    raw.claim({}, {"reconstructs": {"prompts": "all", "l0": 99}})
    assert not any("first token" in text for text in raw.result().caveats)
    raw.configure(bos=False)
    for options in LIVE_AND_LOCKED:
        assert any("first token was not measured" in text for text in raw.run(**options).checks[0].caveats)


def test_a_mean_difference_is_not_fitted_without_the_word_that_it_contrasts(raw):
    sets = {name: [f"{name} is a {word}" for word in WORDS] for name in ("I", "you")}
    raw.configure(prompts=sets | {"all": SENTENCES}, bos=False)
    sweep = {"generate": False, "prompts": "all", "vector": {"mean_difference": {"of": "I", "over": "you"}}}
    raw.claim({"s": sweep | {"coefficients": [1]}}, {"mean": {"metric": "loss", "below": 99}})
    assert "which a mean difference would leave out" in raw.error()
    raw.configure(bos=True)
    assert raw.verdicts() != ["error"]


@pytest.mark.parametrize(
    ("texts", "varies"),
    [
        (["今天天气很好", "他在厨房做饭", "河水流向大海"], False),
        (["猫在睡觉", "狗在睡觉"], True),
        (["Never", "Once"], True),
    ],
)
def test_a_word_needs_no_spaces_around_it(texts, varies):
    assert varying_the_first_word({"all": PromptSet.of(map(Prompt.of, texts))}) == ["all"] * varies


def test_a_model_that_is_named_for_chat_and_has_no_template_must_be_told_so(study, parts):
    tiny_models.save_model(study.folder / "tiny-it", "llama", template=None)
    study.configure(model="./tiny-it", sae=parts.sae(prepend_bos=True))
    study.claim({"s": {"generate": False, "prompts": "all"}}, {"mean": {"metric": "loss", "below": 99}})
    assert "Set `chat: false`" in study.error()


# The context size

LONG = " ".join(WORDS)


@pytest.fixture
def short(raw, parts):
    raw.configure(sae=parts.sae(prepend_bos=True, context_size=8), prompts={"long": [LONG], "short": ["a cat"]})
    return raw


@pytest.mark.parametrize("steering", [{"mode": "clamp", "features": [5]}, {"mode": "reconstruct"}])
def test_a_clamp_or_a_splice_beyond_the_context_size_is_refused(short, steering):
    def error(**keys):
        metric = "loss" if keys.get("generate") is False else "norm_ratio"
        short.claim({"s": steering | {"coefficients": [1]} | keys}, {"mean": {"metric": metric, "below": 99}})
        return "\n".join(short.result().grounds)

    assert "reaches 17 tokens, but SAE" in error(generate=False, prompts="long")
    assert "was trained on" not in error(generate=False, prompts="short")
    generating = {"prompts": "short", "samples": 1}
    assert "Lower `max_new_tokens`" in error(**generating, sampling={"max_new_tokens": 7})
    assert "was trained on" not in error(**generating, sampling={"max_new_tokens": 6})
    assert "was trained on" not in error(**generating, sampling={"max_new_tokens": 9}, positions="prompt")


def test_a_window_never_cuts_off_what_was_steered(short, parts):
    later = parts.sae("blocks.2.hook_resid_post", context_size=8)
    short.configure(metrics={"later": {"activation": 3, "sae": later}})
    sweep = {"generate": False, "prompts": "long", "features": [5], "coefficients": [1], "positions": "prompt"}
    short.claim({"s": sweep}, {"mean": {"metric": "later", "below": 99}})
    assert "was trained on 8 positions" in short.error()
    short.claim(
        {"s": {"generate": False, "prompts": "long", "system": "good"}}, {"mean": {"metric": "later", "below": 99}}
    )
    assert "was trained on 8 positions" in short.error()
    short.claim({"s": {"generate": False, "prompts": "long"}}, {"mean": {"metric": "later", "below": 99}})
    assert any("exceed the SAE's context size" in text for text in short.result().caveats)


def test_a_ranking_reads_a_long_completion_in_the_windows_that_activation_does(short):
    short.configure(metrics={"own": {"activation": 3, "pool": "mean"}})
    with Session() as session:
        features = session.features(short.folder)
        model, sae = features.sources()
        exchange = Exchange(ids("<bos> a cat"), ids(LONG))
        [means] = session.runtime.backend.mean_activations(model, sae, [exchange])
        activations = features.corpus([]).activations
        queries = activations.queries(activations.completion(LONG, exchange), 3)
        values = [value for own in session.store.services.read([queries])[0] for value in own]
    assert max(len(query.passage.tokens) for query in queries) == 8
    assert len(values) == len(WORDS)
    assert means[means["feature"] == 3]["value"] == pytest.approx(sum(values) / len(values), rel=1e-5)


# Attention sinks


def test_only_the_residual_stream_tells_a_sink(study):
    """In Pythia, a text's first full stop is one. A head's own norm is outsized on ordinary words too."""
    text = "The rain fell on the old town. Nobody came to the market, and the baker closed his shop before noon"
    sae = tiny_models.save_sae(study.folder / "sae", "blocks.2.attn.hook_z", 64, metadata={"hook_head_index": 1})
    study.configure(
        model="EleutherAI/pythia-70m-deduped", sae={"path": str(sae), "allow_unfit": "random", "other_model": "random"}
    )
    with Session() as session:
        backend, corpus = session.runtime.backend, session.features(study.folder).corpus([Prompt.of(text)])
        [query] = corpus.activations.queries(corpus.texts[0], 0)
        [sinks] = backend.readings.sinks([query.passage], corpus.sae, [0])
        words = corpus.activations.texts.pieces([query.passage.tokens])[0][query.passage.start :]
    assert list(itertools.compress(words, sinks)) == ["."]

    study.configure(
        prompts={"all": ["The rain fell on the old town."]}, metrics={"own": {"activation": 0, "pool": "last"}}
    )
    study.claim({"s": {"generate": False, "prompts": "all"}}, {"mean": FIRES})
    assert "whose last token is an attention sink" in study.error()

    words = ["Never", "Rain", "Cats", "Paris", "He", "Soap", "Bake", "Why", "John", "Blue"]
    study.configure(bos=True, metrics={"own": {"activation": 0}})
    study.configure(prompts={"all": [f"{word} is {number}" for number, word in enumerate(words)]})
    remarks = [[text for text in study.run(**each).checks[0].caveats if "sink" in text] for each in LIVE_AND_LOCKED]
    assert len(remarks[0]) == 1
    assert remarks[0] == remarks[1]
    study.configure(prompts={"all": {"template": "{w} is a word.", "slots": {"w": words}}})
    assert "makes the slot's token" in study.error()
    study.configure(prompts={"all": [f"{word} is a word." for word in words]})
    assert "the model makes it an attention sink" in study.error()
    study.configure(prompt_template="Read this. {prompt}")
    assert study.verdicts() != ["error"]


def test_a_search_refuses_a_sink_in_a_slot_that_the_sweep_did_not_draw(study):
    sae = tiny_models.save_sae(study.folder / "sae", "blocks.2.hook_resid_post", 512)
    slots = {"p": [" and", " or", " but", " so", " when", " while", " as", "."], "s": ["dog", "cat", "man"]}
    study.configure(
        model="EleutherAI/pythia-70m-deduped",
        sae={"path": str(sae), "allow_unfit": "random", "other_model": "random"},
        prompts={"all": {"template": "The {s} went home{p} then", "slots": slots, "sample": 2}},
        metrics={"own": {"activation": 0}},
    )
    sweep = {"s": {"generate": False, "prompts": "all"}}
    study.claim(sweep, {"mean": {"metric": "own", "below": 1e6}}, {"for_all": {"metric": "own", "below": 1e6}})
    drawn, searched = study.run().checks
    assert drawn.verdict != "error"
    assert "makes the slot's token '.' an attention sink" in searched.grounds[0]

    study.claim(sweep, {"mean": {"metric": "own", "below": 1e6}})
    study.configure(prompts={"all": {"template": 'He said "hello{p}" and left', "slots": {"p": [".", ","]}}})
    assert "an attention sink" in study.error()
    study.configure(prompts={"all": {"template": "He left. Then {x} came", "slots": {"x": [".NET", "Java"]}}})
    assert study.verdicts() != ["error"]

    study.configure(prompts={"of": ["Always is a word"], "over": ["Why is a word"], "all": SENTENCES}, bos=True)
    fitted = {"vector": {"mean_difference": {"of": "of", "over": "over"}}, "coefficients": [1]}
    study.claim({"s": sweep["s"] | fitted}, {"mean": {"metric": "loss", "below": 99}})
    assert "would leave out, since the model makes it an attention sink" in study.error()


def test_a_token_that_is_outsized_only_in_its_head_is_read(raw, parts):
    network = reference.load(parts.model("has"))
    with torch.no_grad():  # nothing reads the first two heads, which write a hundred times as much on some tokens
        attention = network.model.layers[0].self_attn
        attention.o_proj.weight[:, :16] = 0
        network.model.embed_tokens.weight[:, 0] = 0
        network.model.embed_tokens.weight[ids("soup")[0], 0] = 1
        attention.v_proj.weight[:8, 0] = 100
    shutil.copytree(parts.model("has"), raw.folder / "model")
    network.save_pretrained(raw.folder / "model")
    sae = tiny_models.save_sae(raw.folder / "sae", "blocks.0.attn.hook_z", 8, metadata={"hook_head_index": 0})
    raw.configure(model="./model", sae=str(sae), bos=True, metrics={"own": {"activation": 3, "pool": "last"}})
    [row] = raw.samples(generate=False, prompts=["the cat is soup"], metrics=["own"])
    heads = tiny_coders.states_at(network, HookPoint(0, "z", 0), [ids("<bos> the cat is soup")])[0]
    assert heads[-1].norm() > 5 * heads[1:].norm(dim=-1).median()
    with Session() as session:
        expected = session.runtime.engine.sae(session.runtime.sources.sae(sae)).encode(heads)[-1, 3]
    assert row["own"] == pytest.approx(float(expected), rel=1e-4)
