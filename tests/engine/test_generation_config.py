"""A checkpoint's generation config is honoured or refused, and what was stored before that is retired only if wrong."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from transformers import GenerationConfig

from octopus_check import Session
from octopus_check.backend import generation_config
from octopus_check.backend.files.checkpoint import checkpoint_of
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.data.requests import Cell
from octopus_check.core.parsing.settings import SamplingSpec
from octopus_check.engine import Engine
from octopus_check.evidence.sources.generated import GeneratedSweep
from tests.support import reference
from tests.support.decoding import TINY_PROMPTS, generate
from tests.support.studies import SMOLLM
from tests.support.tiny_models import VOCABULARY

pytestmark = pytest.mark.slow

SWEEP = {"prompts": "first", "samples": 6}
CHECK = {"rate": {"metric": "loops", "below": 0.999}}
EOS, TURN = VOCABULARY.index("<eos>"), VOCABULARY.index("<turn>")


@pytest.fixture
def configured(tiny, live):
    """Makes the study's model a copy of the tiny one, with this generation config."""

    def configure(**generation):
        folder = shutil.copytree(tiny / "model", live.folder / "model", dirs_exist_ok=True)
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [EOS, TURN]} | generation))
        live.configure(model="model", sampling={"max_new_tokens": 12})
        return folder

    return configure


def completions(study, **keys):
    return [sample.exchange.completion for own in study.samples(**SWEEP | keys).values() for sample in own]


def test_the_tokenizers_eos_ends_a_sample_where_the_config_lacks_it(configured, live):
    configured(eos_token_id=TURN)
    drawn = completions(live, samples=60)
    assert {tokens[-1] for tokens in drawn if len(tokens) < 12} == {EOS, TURN}
    assert not any(EOS in tokens[:-1] for tokens in drawn)


@pytest.mark.parametrize(("name", "eos"), [(SMOLLM, 2), ("EleutherAI/pythia-70m-deduped", 0)])
def test_real_tokenizers_files_name_their_eos(name, eos, runtime):
    assert checkpoint_of(runtime.sources.model(name)).eos == eos


def test_a_study_adds_stop_tokens_by_text_or_id(live):
    commonest = max(range(5, len(VOCABULARY)), key=[t for tokens in completions(live) for t in tokens].count)
    by_text, by_id = (completions(live, sampling={"stop": each}) for each in (VOCABULARY[commonest], [commonest]))
    assert by_text == by_id
    assert any(tokens[-1] == commonest for tokens in by_id)
    assert not any(commonest in tokens[:-1] for tokens in by_id)


@pytest.mark.parametrize(
    ("stop", "cause"),
    [("cat dog", "not one token"), ("zebra", "not one token"), ("12", "not one token"), (9999, "no token 9999")],
)
def test_a_stop_that_is_no_token_is_refused(stop, cause, live):
    live.claim({"s": SWEEP | {"sampling": {"stop": stop}}}, CHECK)
    assert cause in live.error()


@pytest.mark.parametrize("difference", [{"stop": "cat"}, {"generation_config": False}])
def test_arms_must_agree_in_the_new_keys(difference, live):
    sweeps = {"a": SWEEP, "b": SWEEP | {"sampling": difference}}
    live.claim(sweeps, {"exceeds": {"metric": "loops", "of": "a", "over": "b"}})
    assert f"differ in sampling: {next(iter(difference))}" in live.error()


@pytest.mark.parametrize(
    ("generation", "stated", "temperature"),
    [
        ({"do_sample": False, "temperature": 0.7}, {}, 0),
        ({"do_sample": False}, {"repetition_penalty": 1.1}, 0),
        ({"do_sample": False}, {"temperature": 0.8}, 0.8),
        ({"do_sample": False, "temperature": 0.7}, {"top_p": 0.9}, 0.7),
        ({"do_sample": False}, {"generation_config": False}, 1),
        ({}, {}, 1),
    ],
)
def test_only_a_config_that_says_so_is_greedy(generation, stated, temperature, configured, live):
    configured(**generation)
    live.claim({"s": SWEEP | {"sampling": stated}}, CHECK)
    [origin] = live.result().origins.values()
    assert origin.sampling["temperature"] == temperature
    assert (len(set(completions(live, prompts="one", sampling=stated))) == 1) == (temperature == 0)


def test_copies_of_a_greedy_sample_are_not_evidence(configured, live):
    configured(do_sample=False)
    check = {"rate": {"metric": "never", "below": 0.2, "unit": "sample"}}
    live.claim({"s": {"prompts": "one", "samples": 100}}, check, metrics={"never": {"regex": "zebra"}})
    assert live.result().verdict == "inconclusive"


def test_settings_inside_an_old_config_json_count(configured, live):
    folder = configured()
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"do_sample": True, "temperature": 0.7}))
    live.claim({"s": SWEEP}, CHECK)
    assert [origin.sampling["temperature"] for origin in live.result().origins.values()] == [0.7]


@pytest.mark.parametrize("rule", ["suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "min_new_tokens"])
def test_suppression_equals_generate(rule, configured, runtime, tiny):
    usual = [reference.greedy(reference.load(tiny / "model"), prompt, 8, {})[0] for prompt in TINY_PROMPTS]
    favourites = sorted({token for tokens in usual for token in tokens[:2]})
    settings = {
        "bad_words_ids": {rule: [[token] for token in favourites]},
        "min_new_tokens": {rule: 3, "eos_token_id": [EOS, *favourites]},
    }.get(rule, {rule: [*favourites, 10**6]})
    source = runtime.sources.model(configured(do_sample=False, **settings))
    sampling = generation_config.resolve(SamplingSpec(), source, runtime.backend, 8)
    cells = [Cell(source, prompt, (), sampling, 0) for prompt in TINY_PROMPTS]
    expected = [reference.greedy(reference.load(source.folder), prompt, 8, {})[0] for prompt in TINY_PROMPTS]
    assert expected != usual
    for path in ("fast", "plain", "graphs"):
        found = generate(Engine("cpu", path), cells)
        assert [found[cell.key, 0].tokens for cell in cells] == expected
    assert cells[0].key != replace(cells[0], sampling=replace(sampling, suppressed=())).key


def test_a_suppressed_token_is_never_sampled(configured, live):
    configured(suppress_tokens=list(range(5, 60)), stop_strings="w50")
    drawn = completions(live)
    assert not {token for tokens in drawn for token in tokens} & set(range(5, 60))
    assert not any(VOCABULARY.index("w50") in tokens[:-1] for tokens in drawn)


@pytest.mark.parametrize(
    "generation", [{"num_beams": 4}, {"no_repeat_ngram_size": 3}, {"typical_p": 0.9}, {"bad_words_ids": [[7, 8]]}]
)
def test_what_the_engine_lacks_is_refused_with_a_way_out(generation, configured, live):
    configured(do_sample=True, **generation)
    live.claim({"s": SWEEP}, CHECK)
    assert f"sets `{next(iter(generation))}`" in live.error()
    assert len(completions(live, sampling={"generation_config": False})) == 24


def test_settings_that_are_switched_off_are_no_obstacle(configured, live):
    configured(**GenerationConfig._get_default_generation_params() | {"typical_p": 0.5})
    assert len(set(completions(live, prompts="one"))) == 1


def test_every_setting_of_generate_has_been_considered():
    """If this fails after an upgrade of transformers, honour the new setting, refuse it, or list it here."""
    change_no_token = """
        max_length max_new_tokens max_time early_stopping length_penalty diversity_penalty num_return_sequences
        renormalize_logits remove_invalid_values use_cache cache_implementation cache_config max_cache_len low_memory
        output_attentions output_hidden_states output_scores output_logits return_dict_in_generate prefill_chunk_size
        pad_token_id bos_token_id decoder_start_token_id compile_config disable_compile continuous_batching_config
        use_mtp is_assistant num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
        prompt_lookup_num_tokens max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind
        assistant_ensemble_weight speculation_type transformers_version
    """.split()  # noqa: SIM905
    honoured = {"do_sample", "eos_token_id", *generation_config.LIBRARY_SAMPLING, *generation_config.TOKEN_RULES}
    known = {*change_no_token, *honoured, *generation_config.UNSUPPORTED, *generation_config.UNSUPPORTED_IN_SAMPLING}
    assert {name for name in vars(GenerationConfig()) if not name.startswith("_")} == known


@pytest.mark.parametrize(
    ("text", "special", "words"),
    [("<bos> cat", None, "<bos> cat"), ("cat", None, "<bos> cat"), ("<bos> cat", True, "<bos> <bos> cat")],
)
def test_a_raw_prompt_gets_one_bos(text, special, words, runtime, tiny):
    source, form = runtime.sources.model(tiny / "model"), PromptFormat(False, add_special_tokens=special)
    messages = (("user", text),)
    if text.startswith("<bos>"):  # as an older version cached it
        runtime.memo.value(source.name, ("prompt", source.files, messages, vars(form)), lambda: [1, 1, 26])
    assert " ".join(VOCABULARY[token] for token in runtime.backend.prompt_tokens(source, messages, form)) == words


def lock_as_before(study, monkeypatch):
    """With the config's numbers and EOS tokens alone, and no `stop` in the lock."""
    origin = GeneratedSweep.origin.func

    def resolve(_spec, model, backend, _budget):
        return generation_config.Sampling(12, top_k=50, stop=tuple(backend.facts(model).stop))

    with monkeypatch.context() as patch:
        patch.setattr(generation_config, "resolve", resolve)
        patch.setattr(GeneratedSweep, "origin", property(lambda self: origin(self).model_copy(update={"stop": None})))
        study.run(update_lock=True)


@pytest.mark.parametrize(
    ("generation", "keys", "cause"),
    [
        ({}, {}, None),
        ({"do_sample": False}, {"sampling": {"temperature": 1}}, None),
        ({}, {"prompt_template": "<bos> {prompt}"}, None),  # inside a chat
        ({"do_sample": False}, {}, "now decides `temperature`"),
        ({"suppress_tokens": [9]}, {}, "now decides `suppress_tokens`"),
        ({"eos_token_id": TURN}, {}, "tokenizer's EOS"),
        ({}, {"chat": False, "prompt_template": "<bos> {prompt}"}, "no longer gets a second"),
    ],
)
def test_older_locks_and_caches_are_retired_only_where_wrong(generation, keys, cause, configured, live, monkeypatch):
    configured(**generation)
    live.claim({"s": SWEEP | keys}, CHECK)
    lock_as_before(live, monkeypatch)
    if cause is None:
        assert live.result(evidence="lock").verdict != "error"
    else:
        assert cause in live.error(evidence="lock")
    assert live.run(update_lock=True).generated_samples == (24 if cause and generation else 0)
    assert live.result(evidence="lock").verdict != "error"


def test_an_older_lock_with_no_model_at_hand_goes_by_its_name(configured, live, monkeypatch):
    folder = configured(eos_token_id=TURN).rename(live.folder / "Qwen3.5-2B")
    live.claim({"s": SWEEP}, CHECK, model="./Qwen3.5-2B")
    lock_as_before(live, monkeypatch)
    shutil.rmtree(folder)
    assert "tokenizer's EOS" in live.error(evidence="lock")


def test_float16_scores_do_not_overflow_on_pythia(monkeypatch):
    """With the layers and the cache of devices other than a CPU. test_half_precision.py has a CPU's own."""
    monkeypatch.setattr("octopus_check.engine.model.network.can_pack", lambda _device: False)
    monkeypatch.setattr("octopus_check.engine.decoding.runners.is_paged", lambda _device: False)
    with Session() as session:
        source = session.runtime.sources.model("EleutherAI/pythia-70m-deduped", dtype="float16")
        backend = session.runtime.backend
        prompt = backend.prompt_tokens(source, (("user", "The capital of France is"),), PromptFormat())
        cell = Cell(source, prompt, (), generation_config.greedy(source, backend, 4), 0)
        network = reference.AutoModelForCausalLM.from_pretrained(source.folder, dtype=torch.float16)
        found = generate(Engine("cpu", "fast"), [cell])[cell.key, 0]
    assert found.tokens == reference.greedy(network, prompt, 4, {})[0]
