"""How tokens are drawn: a study's `sampling`, over what the checkpoint's generation config says."""

from dataclasses import replace
from typing import Any

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.files.checkpoint import Checkpoint, as_list, checkpoint_of
from octopus_check.core.data.models import ModelSource, Tokens
from octopus_check.core.data.requests import Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import SAMPLING_NUMBERS, SamplingSpec

# What `generate` falls back on where the generation config is silent.
LIBRARY_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
ASKS_TO_SAMPLE = {"temperature", "top_k", "top_p", "min_p"}
TOKEN_RULES = ("suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "min_new_tokens", "stop_strings")
# Settings of `generate` that the engine lacks, each with the value that switches it off.
UNSUPPORTED: dict[str, object] = {
    **dict.fromkeys(("num_beams", "num_beam_groups", "guidance_scale", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "min_length", "penalty_alpha"), 0),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"), None),
    **dict.fromkeys(("watermarking_config", "dola_layers", "constraints", "force_words_ids", "sequence_bias"), None),
    "token_healing": False,
}
UNSUPPORTED_IN_SAMPLING: dict[str, object] = {"typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": None}


def numbers(spec: SamplingSpec, checkpoint: Checkpoint) -> dict[str, float]:
    """Only `do_sample: false` means greedy. A checkpoint that is silent on it is sampled, since claims are on rates."""
    config, stated = _config(spec, checkpoint), spec.stated()
    inherited = {name: config.get(name, default) for name, default in LIBRARY_SAMPLING.items()}
    if config.get("do_sample") is False and ASKS_TO_SAMPLE.isdisjoint(stated):
        inherited["temperature"] = 0
    return {name: float(value) for name, value in (inherited | stated).items()}


def other_settings(spec: SamplingSpec, checkpoint: Checkpoint) -> dict[str, Any]:
    """What else in the generation config would change this study's samples, whether it is supported or not."""
    config, samples = _config(spec, checkpoint), numbers(spec, checkpoint)["temperature"] > 0
    off = dict.fromkeys(TOKEN_RULES, 0) | UNSUPPORTED | (UNSUPPORTED_IN_SAMPLING if samples else {})
    return {name: config[name] for name in off if name in config and config[name] not in (off[name], [])}


def _config(spec: SamplingSpec, checkpoint: Checkpoint) -> dict[str, Any]:
    return {} if spec.generation_config is False else checkpoint.generation


def resolve(spec: SamplingSpec, model: ModelSource, backend: CachedBackend, new_tokens: int) -> Sampling:
    """`new_tokens` is the budget where `spec` has none."""
    checkpoint = checkpoint_of(model)
    rules, settings = other_settings(spec, checkpoint), numbers(spec, checkpoint)
    _refuse_unsupported(rules, model)
    budget, top_k = int(settings.pop("max_new_tokens", new_tokens)), int(settings.pop("top_k"))
    named = (*(spec.stop or ()), *as_list(rules.get("stop_strings", [])))
    stop = tuple(sorted({*end_tokens(model, backend), *(_stop_token(each, model, backend) for each in named)}))
    sampling = Sampling(budget, top_k=top_k, stop=stop, **settings)  # type: ignore[arg-type]
    suppressed = _suppressed(rules, sampling)
    return replace(sampling, suppressed=suppressed) if suppressed else sampling


def greedy(model: ModelSource, backend: CachedBackend, new_tokens: int) -> Sampling:
    """The likeliest token at each step, whatever the generation config says."""
    return Sampling(new_tokens, temperature=0, stop=end_tokens(model, backend))


def reported(sampling: Sampling) -> dict[str, int | float]:
    return {name: value for name, value in vars(sampling).items() if name in SAMPLING_NUMBERS}


def end_tokens(model: ModelSource, backend: CachedBackend) -> Tokens:
    """The config's EOS tokens and the tokenizer's. Qwen3.5 ends its turn with one that only its tokenizer names."""
    eos = checkpoint_of(model).eos
    return tuple(sorted({*backend.facts(model).stop, *([] if eos is None else [eos])}))


def eos_is_unlisted(checkpoint: Checkpoint) -> bool:
    listed = checkpoint.generation.get("eos_token_id")
    return listed is not None and checkpoint.eos is not None and checkpoint.eos not in as_list(listed)


def _refuse_unsupported(rules: dict[str, Any], model: ModelSource) -> None:
    lacking = [f"`{name}`" for name in rules if name not in TOKEN_RULES]
    if any(len(word) > 1 for word in rules.get("bad_words_ids", ())):
        lacking.append("`bad_words_ids` of several tokens")
    if lacking:
        raise ClaimError(
            f"the generation config of model {model.name} sets {', '.join(lacking)}, which the engine cannot apply; "
            "to sample without that config, set `sampling: {generation_config: false}`"
        )


def _stop_token(written: str | int, model: ModelSource, backend: CachedBackend) -> int:
    def compute() -> int:
        tokenizer = backend.inner.tokenizer(model)
        tokens = (written,) if isinstance(written, int) else tokenizer.completion(written)
        text = tokenizer.text(tokens, keep_special=True)
        if isinstance(written, int) and not text:
            raise ClaimError(f"model {model.name} has no token {written} to stop on")
        if isinstance(written, str) and (len(tokens) != 1 or text.strip() != written.strip()):
            raise ClaimError(
                f"cannot stop on {written!r}: it is not one token of model {model.name}, which reads it as "
                f"{list(tokens)}. Give `stop` one token's text or id, and if the text is from the generation config, "
                "set `sampling: {generation_config: false}`"
            )
        return tokens[0]

    return int(backend.memo.value(model.name, ("stop token", model.files, written), compute))


def _suppressed(rules: dict[str, Any], sampling: Sampling) -> tuple[tuple[int, int], ...]:
    """(token, for how many of a completion's first positions). As in `generate`, EOS is never a bad word."""
    bad = [token for [token] in rules.get("bad_words_ids", ()) if token not in sampling.stop]
    spans = [
        *((token, sampling.max_new_tokens) for token in (*rules.get("suppress_tokens", ()), *bad)),
        *((token, 1) for token in rules.get("begin_suppress_tokens", ())),
        *((token, rules.get("min_new_tokens", 0)) for token in sampling.stop),
    ]
    longest = dict(sorted(spans))
    return tuple((token, span) for token, span in longest.items() if span)
