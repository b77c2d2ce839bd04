"""How well an SAE reconstructs each text of a corpus. It measures any SAE, however unfit."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.corpus import Corpus, no_tokens
from octopus_check.common.errors import ClaimError, explained
from octopus_check.datatypes.features import Window
from octopus_check.datatypes.hook_points import READ_ONLY
from octopus_check.datatypes.readings import Passage
from octopus_check.datatypes.requests import Edit

Table = NDArray[np.float64]
Compute = Callable[[list[Window]], Iterable[tuple[int, NDArray[np.float32]]]]


def errors(corpus: Corpus) -> Table:
    """[texts, 4]: the tokens that count, and their squared error, squared deviation and active features.

    The deviation is from the mean over the whole corpus.
    """
    rows = window_errors(corpus)
    if not rows[:, 0].any():
        raise no_tokens()
    return _by_text(corpus, about_their_mean(rows))


def window_errors(corpus: Corpus) -> Table:
    """[windows, 4 + width]: as `errors`, but about each window's own mean, which follows."""

    def compute(missing: list[Window]) -> Iterable[tuple[int, NDArray[np.float32]]]:
        return corpus.backend.inner.features.errors(corpus.model, corpus.sae, missing, corpus.sink_norm)

    return np.array(_stored(corpus, "reconstruction errors", compute), float)


def about_their_mean(rows: Table) -> Table:
    (tokens, error, within, active), means = rows[:, :4].T, rows[:, 4:]
    between = tokens * np.square(means - np.average(means, axis=0, weights=tokens)).sum(-1)
    return np.stack([tokens, error, within + between, active], axis=1)


def losses(corpus: Corpus) -> Table:
    """[texts, 4]: the tokens that are predicted, and their loss as it is, with the reconstruction, and with zeros."""
    facts, readings = corpus.activations.facts, corpus.backend.readings
    if facts.output_hook.place in READ_ONLY:
        raise ClaimError(f"SAE {corpus.sae.name} is {facts.output_hook}, where a reconstruction cannot be spliced in")

    def with_zeros(missing: list[Window]) -> Iterable[tuple[int, NDArray[np.float32]]]:
        passages = [_passage(corpus, window) for window in missing]
        return corpus.backend.inner.features.zeroed(corpus.model, facts.output_hook, passages)

    zeroed = _stored(corpus, "zeroed log-probabilities", with_zeros)
    splice = Edit(facts.output_hook, "reconstruct", "all", levels=(1.0,), sae=corpus.sae, sae_weights=facts.weights)
    passages = [_passage(corpus, window, *edits) for edits in ((), (splice,)) for window in corpus.windows]
    found = readings.log_probabilities(passages)
    plain, spliced = found[: len(zeroed)], found[len(zeroed) :]
    rows = [
        [len(window.read), *(-each[np.subtract(window.read, window.read[0])].sum(dtype=float) for each in own)]
        for window, *own in zip(corpus.windows, plain, spliced, zeroed, strict=True)
    ]
    return _by_text(corpus, np.array(rows))


def _passage(corpus: Corpus, window: Window, *edits: Edit) -> Passage:
    return Passage(corpus.model, window.tokens, len(window.tokens), window.read[0], edits)


def _stored(corpus: Corpus, kind: str, compute: Compute) -> list[NDArray[np.float32]]:
    facts = corpus.activations.facts
    if facts.encoding_fault:
        raise ClaimError(f"SAE {corpus.sae.name} {facts.encoding_fault}")
    if not corpus.windows:
        raise no_tokens()

    def as_bytes(missing: list[Window]) -> Iterator[tuple[int, bytes]]:
        with explained(f"reconstructing with SAE {corpus.sae.name} failed"):
            yield from ((index, values.astype("<f4").tobytes()) for index, values in compute(missing))

    def key(window: Window) -> tuple[object, ...]:
        return kind, *corpus.key, facts.output_hook.key, window

    stored = corpus.backend.memo.each(corpus.model.name, "reconstructing", corpus.windows, key, as_bytes)
    return [np.frombuffer(values, "<f4") for values in stored]


def _by_text(corpus: Corpus, by_window: Table) -> Table:
    sums = np.zeros((len(corpus.texts), by_window.shape[1]))
    np.add.at(sums, corpus.owners, by_window)
    return sums
