"""Noun lemmas, by spaCy. Each text or excerpt is parsed once, and the result is cached."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from octopus_check.backend.services import MetricServices
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.garbage import uncollected
from octopus_check.datatypes.samples import Sample
from octopus_check.metrics.base import Meter, Metric, Span
from octopus_check.metrics.excerpts import Excerpt, Morphology, excerpts, whole
from octopus_check.parsing.values import Several

PIPELINE, VERSION = "en_core_web_sm", "3.8.0"
BATCH = 64
SHORT_TEXT = 300  # characters. It is parsed whole, which serves every cluster
NOUNS = ("NOUN", "PROPN")
Nouns = dict[str, list[Span]]


@cache
def _load(pipeline: str, version: str) -> Any:
    with uncollected():
        import spacy  # which imports torch

    advice = f"install it with `python -m spacy download {pipeline}-{version} --direct`"
    with explained(f"lemma metrics need spaCy's {pipeline} {version}; {advice}"):
        loaded = spacy.load(pipeline, exclude=["parser", "senter", "ner"])
    if loaded.meta["version"] != version:
        raise ClaimError(
            f"{pipeline} is at version {loaded.meta['version']}, and counts shift with it; "
            f"set the metric's `version` to that, or for {version} {advice}"
        )
    if pipeline == PIPELINE:  # matching all its rules takes a third of the time, and few of them concern nouns
        ruler: Any = loaded.get_pipe("attribute_ruler")
        rules = list(filter(_may_concern_a_noun, ruler.patterns))
        ruler.clear()
        ruler.add_patterns(rules)
    return loaded


def _may_concern_a_noun(rule: dict[str, Any]) -> bool:
    tags = [pattern[rule["index"]].get("TAG") for pattern in rule["patterns"]]
    return rule["attrs"].get("POS") in NOUNS or not all(
        isinstance(tag, str) and not tag.startswith("NN") for tag in tags
    )


def parse(texts: Sequence[str], pipeline: str, version: str) -> Iterator[Nouns]:
    loaded = _load(pipeline, version)
    lemmatizer = loaded.get_pipe("lemmatizer")
    by_rule = hasattr(lemmatizer, "lemmatize")  # then it can be asked for the nouns alone
    for document in loaded.pipe(texts, batch_size=BATCH, disable=["lemmatizer"] * by_rule):
        found: Nouns = {}
        for token in document:
            if token.pos_ in NOUNS:
                lemma = token.lemma_ or (lemmatizer.lemmatize(token)[0] if by_rule else token.text)
                found.setdefault(lemma.lower(), []).append((token.idx, token.idx + len(token)))
        yield found


def nouns(
    texts: Sequence[str], services: MetricServices, pipeline: str = PIPELINE, version: str = VERSION
) -> list[Nouns]:
    """For each text, where each lower-cased lemma of a noun or proper noun stands."""

    def compute(missing: list[str]) -> Iterator[tuple[int, bytes]]:
        return enumerate(
            json.dumps(found, separators=(",", ":")).encode() for found in parse(missing, pipeline, version)
        )

    stored = services.cached(pipeline, "parsing", texts, lambda text: ("nouns", pipeline, version, text), compute)
    return [json.loads(value) for value in stored]


def _lemma(word: str) -> str:
    if len(word.split()) != 1:
        raise ValueError(f"{word!r} is not one word; list lemmas as [first, second], and use `regex` for a phrase")
    return unicodedata.normalize("NFC", word.strip().lower())


Lemma = Annotated[str, AfterValidator(_lemma)]


class Lemmas(Metric):
    """Some noun or proper noun has one of these lemmas."""

    key = "lemmas"
    batched = True
    lemmas: Several[Lemma]
    """Dictionary forms: `emotion`, not `emotions`. Case is ignored."""
    pipeline: str = Field(PIPELINE, pattern=r"^[a-z]{2,3}_core_(web|news)_(sm|md|lg|trf)$")
    """One of spaCy's own pipelines."""
    version: str = Field(VERSION, pattern=r"^\d+(\.\d+)*$")
    """The pipeline's version. Counts shift with it, so another is refused."""

    def identity(self) -> object:
        return sorted(self.lemmas), self.pipeline, self.version

    def spans(self, samples: Sequence[Sample], meter: Meter) -> Sequence[list[Span]]:
        key, texts = (self.key, tuple(self.lemmas), self.pipeline, self.version), [sample.text for sample in samples]
        return meter.services.remembered(key, texts, partial(self._find, meter.services))

    def _find(self, services: MetricServices, texts: list[str]) -> Iterator[list[Span]]:
        spellings = self._spellings(services) if max(map(len, texts)) > SHORT_TEXT else None
        by_text = [excerpts(text, spellings) if spellings and len(text) > SHORT_TEXT else whole(text) for text in texts]
        parsed = iter(nouns([each.text for own in by_text for each in own], services, self.pipeline, self.version))
        for own in by_text:
            yield sorted({span for excerpt in own for span in self._spans_in(excerpt, next(parsed))})

    def _spellings(self, services: MetricServices) -> set[str] | None:
        """Only of the default pipeline is it known how far it looks, and how it finds lemmas."""
        if (self.pipeline, self.version) != (PIPELINE, VERSION):
            return None
        key = "morphology", PIPELINE, VERSION
        stored = services.cached_value(PIPELINE, key, lambda: vars(Morphology.of(_load(PIPELINE, VERSION))))
        return Morphology(**stored).spellings(self.lemmas)

    def _spans_in(self, excerpt: Excerpt, found: Nouns) -> list[Span]:
        spans = [span for lemma in self.lemmas for span in found.get(lemma, ())]
        placed = [(excerpt.offset + start, excerpt.offset + end) for start, end in spans]
        return [(start, end) for start, end in placed if start in excerpt.core]

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [bool(spans) for spans in self.spans(samples, meter)]
