"""The small pinned model that reads texts for the metric `incoherent`. Its readings are cached."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from octopus_check.backend.runtime import Runtime
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Exchange
from octopus_check.core.data.samples import Sample

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
PROMPT_TURN, REPLY_TURN = "<|im_start|>user\n{}<|im_end|>\n", "<|im_start|>assistant\n"
# A long text is read in chunks, each after the ends of the prompt and of the chunk before, so its cost is linear.
# Even at four byte tokens for a character, they fit the model's context.
PASSAGE_CHARACTERS, CONTEXT_CHARACTERS = 1500, 200


class Token(NamedTuple):
    text: str
    surprisal: float  # in nats
    entropy: float  # of the prediction: the surprisal that the model expected


class Chunk(NamedTuple):
    context: str
    text: str


def _chunks(sample: Sample, prompted: bool) -> list[Chunk]:
    # A lone surrogate, which JSON can hold, has no encoding for the tokenizer to read.
    prompt, text = (each.strip().encode(errors="replace").decode() for each in (sample.prompt, sample.text))
    opening = PROMPT_TURN.format(prompt[-CONTEXT_CHARACTERS:]) + REPLY_TURN if prompted else REPLY_TURN
    return [
        Chunk(opening + text[max(0, start - CONTEXT_CHARACTERS) : start], text[start : start + PASSAGE_CHARACTERS])
        for start in range(0, len(text), PASSAGE_CHARACTERS)
    ]


def read(samples: Sequence[Sample], runtime: Runtime, prompted: bool = True) -> Iterator[list[Token]]:
    """The tokens of each sample's text, as a reply to its prompt or to none."""

    def compute(missing: list[Chunk]) -> Iterator[tuple[int, bytes]]:
        model = runtime.sources.model(MODEL, COMMIT)
        tokenizer = runtime.engine.tokenizer(model)
        text_of = cache(lambda token: tokenizer.text([token]))
        exchanges = [Exchange(tokenizer.completion(each.context), tokenizer.completion(each.text)) for each in missing]
        passages = [Passage.of_completion(model, each) for each in exchanges]
        for index, rows in runtime.engine.read(model, passages, Probe("surprisal"), as_reference=True):
            pairs = zip(exchanges[index].completion, rows.tolist(), strict=True)
            tokens = [Token(text_of(token), round(row[0], 2), round(row[1], 2)) for token, row in pairs]
            yield index, json.dumps(tokens, separators=(",", ":")).encode()

    by_sample = [_chunks(sample, prompted) for sample in samples]
    chunks = [chunk for own in by_sample for chunk in own]
    # The commit stands for the weights, so a cached text needs neither the model's files nor the hub.
    stored = iter(
        runtime.memo.each(MODEL, "scoring coherence", chunks, lambda chunk: ("surprisals", COMMIT, *chunk), compute)
    )
    return ([Token(*token) for _ in own for token in json.loads(next(stored))] for own in by_sample)


def read_charitably(samples: Sequence[Sample], runtime: Runtime) -> Iterator[list[Token]]:
    """Each token with the lesser of its two surprises. The prompt explains names, but makes a new topic surprising."""
    for prompted, alone in zip(read(samples, runtime), read(samples, runtime, prompted=False), strict=True):
        pairs = zip(prompted, alone, strict=True)
        yield [Token(a.text, min(a.surprisal, b.surprisal), min(a.entropy, b.entropy)) for a, b in pairs]
