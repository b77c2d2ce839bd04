"""A study's corpus, or else the reference text, as a model reads it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from octopus_check.backend import reference_text
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.scan import Scan, Stretch
from octopus_check.backend.texts import Texts
from octopus_check.core import limits
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import REVISIONS
from octopus_check.core.data.sae_measurements import Neurons, windows
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import Setup
from octopus_check.evidence.corpus.files import Contents, CorpusFiles

REFERENCE = "the reference text"
STRETCH_CHARACTERS = 8000
LONGEST_WINDOW = 512
TOKENISED_TOGETHER = 256
TYPICAL_CHARACTERS = 4  # of a token


class _ReferenceText:
    def documents(self) -> Iterator[str]:
        return iter(reference_text.reference_text())

    def contents(self) -> Contents:
        return Contents(reference_text.identity(), sum(map(len, self.documents())))


def corpus_name(setup: Setup) -> str:
    return f"the corpus {setup.corpus.name}" if setup.corpus else REFERENCE


def scan_of(setup: Setup, runtime: Runtime, model: ModelSource, encoder: SaeSource | Neurons) -> Scan:
    """The text is plain in any study. It opens as the SAE's training texts did, or for neurons as a raw prompt does."""
    backend = runtime.backend
    if isinstance(encoder, Neurons):
        bos, size = backend.prompt_format(model, setup).bos, None
    else:
        bos, size = backend.bos_in_training(model, encoder), backend.sae_facts(encoder).context_size

    def build() -> Scan:
        if not setup.corpus and not isinstance(encoder, Neurons):
            return Corpus.reference(backend, model, encoder).scan
        texts, longest = (
            Texts(backend, model, Setup.raw(bos)),
            min(size or math.inf, backend.facts(model).context, LONGEST_WINDOW),
        )
        source = CorpusFiles(setup.corpus, runtime) if setup.corpus else _ReferenceText()
        contents, budget = source.contents(), setup.corpus.tokens if setup.corpus else limits.CORPUS_TOKENS

        def stretches() -> Iterator[Stretch]:
            yield from _stretches(source.documents(), texts, int(longest), budget)
            if source.contents() != contents:
                raise ClaimError(f"{corpus_name(setup)} changed during the run; run it again")

        identity = contents.version, budget, model.files, bos, longest, REVISIONS["texts"], REVISIONS["documents"]
        return Scan(
            backend, model, encoder, stretches, identity, min(budget, contents.characters // TYPICAL_CHARACTERS + 1)
        )

    return runtime.memo.once(("scan", setup.corpus, model, encoder, bos), build)


def _stretches(documents: Iterator[str], texts: Texts, size: int, budget: int) -> Iterator[Stretch]:
    """Windows do not overlap, which would double the work."""
    waiting = ((number, text) for number, document in enumerate(documents) for text in _cut(document))
    bos = texts.backend.bos(texts.model)
    while batch := list(islice(waiting, TOKENISED_TOGETHER)):
        for (number, _), text in zip(batch, texts.encoded([Prompt.of(text) for _, text in batch]), strict=True):
            if len(text.own) > budget:
                text = replace(
                    text, text=text.text[: text.spans[budget - 1][1]], own=text.own[:budget], spans=text.spans[:budget]
                )
            yield Stretch(number, text, list(windows(text.tokens, text.own, size, bos, overlap=False)))
            if not (budget := budget - len(text.own)):
                return


def _cut(document: str) -> Iterator[str]:
    """Between words, where there is a space to cut at."""
    start = 0
    while len(document) - start > STRETCH_CHARACTERS:
        end = start + STRETCH_CHARACTERS
        end = max(document.rfind(" ", end - STRETCH_CHARACTERS // 2, end), 0) or end
        yield document[start:end]
        start = end
    yield document[start:]
