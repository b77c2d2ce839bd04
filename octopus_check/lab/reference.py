"""The small pinned model that reads texts for the metric `incoherent`. Its readings are cached."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from octopus_check.jobs import Exchange
from octopus_check.lab import Lab

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
# A text is read as a reply, without its prompt, so that its score is the same in every sweep and recording.
OPENING = "<|im_start|>assistant\n"
PASSAGE_CHARACTERS = 1500  # at four byte tokens for a character, still within the model's context


def _passages(text: str) -> list[str]:
    """The text in even parts, so that the cost of a long one is linear."""
    count = -(-len(text) // PASSAGE_CHARACTERS)
    return [text[len(text) * number // count : len(text) * (number + 1) // count] for number in range(count)]


def surprisals(texts: Sequence[str], lab: Lab) -> list[NDArray[np.float64]]:
    """For each text, a row for each token: its surprisal, and the entropy of the prediction before it, in nats."""

    def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
        model = lab.model(MODEL, COMMIT)
        tokenizer = lab.engine.tokenizer(model)
        opening = tokenizer.completion(OPENING)
        exchanges = [Exchange(opening, tokenizer.completion(passage)) for passage in missing]
        return ((index, rows.astype("<f2").tobytes()) for index, rows in lab.engine.surprisals(model, exchanges))

    # A lone surrogate, which JSON can hold, has no encoding for the tokenizer to read.
    by_text = [_passages(text.encode(errors="replace").decode()) for text in texts]
    passages = [passage for own in by_text for passage in own]
    # The commit stands for the weights, so a cached text needs neither the model's files nor the hub.
    stored = iter(
        lab.memo.each(MODEL, "scoring coherence", passages, lambda each: ("surprisals", COMMIT, OPENING, each), compute)
    )
    joined = [b"".join(next(stored) for _ in own) for own in by_text]
    return [np.frombuffer(value, "<f2").reshape(-1, 2).astype(np.float64) for value in joined]
