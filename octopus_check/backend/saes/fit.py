"""How well an SAE reconstructs each text of a corpus. It measures any SAE, however unfit."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.scan import no_tokens
from octopus_check.core.data.hook_points import READ_ONLY
from octopus_check.core.data.passages import Passage
from octopus_check.core.data.requests import Edit
from octopus_check.core.data.sae_measurements import Window
from octopus_check.core.errors import ClaimError, explained

SumsByText = NDArray[np.float64]


def errors(corpus: Corpus) -> SumsByText:
    """[texts, 4]: the tokens that count, and their squared error, squared deviation and active features.

    The deviation is from the mean over the whole corpus.
    """
    rows = window_errors(corpus)
    if not rows[:, 0].any():
        raise no_tokens()
    return _by_text(corpus, about_their_mean(rows))


def window_errors(corpus: Corpus) -> SumsByText:
    """[windows, 4 + width]: as `errors`, but about each window's own mean, which follows."""
    _require_encodable(corpus)

    def compute(missing: list[Window]) -> Iterator[tuple[int, bytes]]:
        with explained(f"reconstructing with SAE {corpus.sae.name} failed"):
            for index, values in corpus.backend.inner.features.errors(corpus.model, corpus.sae, missing, corpus.sinks):
                yield index, values.astype("<f4").tobytes()

    def key(window: Window) -> tuple[object, ...]:
        return "reconstruction errors", *corpus.key, corpus.activations.facts.output_hook.key, window

    stored = corpus.backend.memo.each(corpus.model.name, "reconstructing", corpus.windows, key, compute)
    return np.array([np.frombuffer(values, "<f4") for values in stored], float)


def about_their_mean(rows: SumsByText) -> SumsByText:
    (tokens, error, within, active), means = rows[:, :4].T, rows[:, 4:]
    between = tokens * np.square(means - np.average(means, axis=0, weights=tokens)).sum(-1)
    return np.stack([tokens, error, within + between, active], axis=1)


def losses(corpus: Corpus) -> SumsByText:
    """[texts, 4]: the tokens that are predicted, and their loss as it is, with the reconstruction, and with zeros."""
    facts, readings = corpus.activations.facts, corpus.backend.readings
    if facts.output_hook.place in READ_ONLY:
        raise ClaimError(f"SAE {corpus.sae.name} is {facts.output_hook}, where a reconstruction cannot be spliced in")
    splice = Edit(facts.output_hook, "reconstruct", levels=(1.0,), sae=corpus.sae, sae_weights=facts.weights)
    conditions = (), (splice,), (Edit(facts.output_hook, "ablate", levels=(1.0,)),)
    _require_encodable(corpus)
    passages = [Passage.of_window(corpus.model, window, *own) for window in corpus.windows for own in conditions]
    found = readings.log_probabilities(passages)
    plain, spliced, zeroed = (found[first :: len(conditions)] for first in range(len(conditions)))
    rows = [
        [len(window.read), *(-each[np.subtract(window.read, window.read[0])].sum(dtype=float) for each in own)]
        for window, *own in zip(corpus.windows, plain, spliced, zeroed, strict=True)
    ]
    return _by_text(corpus, np.array(rows))


def _require_encodable(corpus: Corpus) -> None:
    if fault := corpus.activations.facts.encoding_fault:
        raise ClaimError(f"SAE {corpus.sae.name} {fault}")
    if not corpus.windows:
        raise no_tokens()


def _by_text(corpus: Corpus, by_window: SumsByText) -> SumsByText:
    sums = np.zeros((len(corpus.texts), by_window.shape[1]))
    np.add.at(sums, corpus.owners, by_window)
    return sums
