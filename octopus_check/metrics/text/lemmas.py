"""Noun lemmas, by spaCy. Each text or excerpt is parsed once, and the result is cached."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from octopus_check.backend.memo import ItemT
from octopus_check.backend.services import MetricServices
from octopus_check.core.data.encoded_text import Span
from octopus_check.core.data.samples import Sample
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.garbage import uncollected
from octopus_check.core.parsing.values import Several
from octopus_check.metrics.base import Meter, Metric
from octopus_check.metrics.text.excerpts import Excerpt, Morphology, excerpts
from octopus_check.metrics.text.tagging import tag

PIPELINE, VERSION = "en_core_web_sm", "3.8.0"
BATCH, EXCERPT_BATCH = 16, 512
SHORT_TEXT = 300  # characters. It is parsed whole, which serves every cluster
NOUNS = ("NOUN", "PROPN")
Nouns = dict[str, list[Span]]


@cache
def _load(pipeline: str, version: str) -> Any:
    with uncollected():
        import spacy  # which imports torch
        from thinc.api import NumpyOps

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
        for layer in loaded.get_pipe("tok2vec").model.walk():  # type: ignore[attr-defined]
            layer.ops = NumpyOps(use_blis=False)  # NumPy's products are several times faster
    return loaded


def _may_concern_a_noun(rule: dict[str, Any]) -> bool:
    if all(any("DEP" in token for token in pattern) for pattern in rule["patterns"]):
        return False  # it needs the parser
    tags = [pattern[rule["index"]].get("TAG") for pattern in rule["patterns"]]
    return rule["attrs"].get("POS") in NOUNS or not all(
        isinstance(tag, str) and not tag.startswith("NN") for tag in tags
    )


def parse(texts: Sequence[str], pipeline: str, version: str) -> Iterator[Nouns]:
    loaded = _load(pipeline, version)
    lemmatizer = loaded.get_pipe("lemmatizer")
    by_rule = hasattr(lemmatizer, "lemmatize")  # then it can be asked for the nouns alone
    for document in loaded.pipe(texts, batch_size=BATCH, disable=["lemmatizer"] * by_rule):
        yield _nouns_among(document, lemmatizer if by_rule else None)


def parse_excerpts(listed: Sequence[Excerpt]) -> Iterator[Nouns]:
    loaded = _load(PIPELINE, VERSION)
    ruler, lemmatizer = loaded.get_pipe("attribute_ruler"), loaded.get_pipe("lemmatizer")
    for first in range(0, len(listed), EXCERPT_BATCH):
        batch = listed[first : first + EXCERPT_BATCH]
        words = [loaded.make_doc(each.text).char_span(each.start, each.end, alignment_mode="expand") for each in batch]
        tag(loaded, [token for word in words for token in word])
        for word in words:
            _apply_rules(ruler, word)
            yield _nouns_among(word, lemmatizer)


def _apply_rules(ruler: Any, word: Any) -> None:
    """No rule is longer than two tokens."""
    near = word.doc[max(word.start - 1, 0) : word.end + 1]
    matches = [(*rule, near.start + start, near.start + end) for *rule, start, end in ruler.match(near)]
    ruler.set_annotations(word.doc, matches)


def _nouns_among(tokens: Any, lemmatizer: Any) -> Nouns:
    found: Nouns = {}
    for token in tokens:
        if token.pos_ in NOUNS:
            lemma = token.lemma_ or (lemmatizer.lemmatize(token)[0] if lemmatizer else token.text)
            found.setdefault(lemma.lower(), []).append((token.idx, token.idx + len(token)))
    return found


def _cached(
    items: Sequence[ItemT],
    services: MetricServices,
    model: tuple[str, str],
    read: Callable[[list[ItemT]], Iterable[Nouns]],
) -> list[Nouns]:
    def compute(missing: list[ItemT]) -> Iterator[tuple[int, bytes]]:
        return enumerate(json.dumps(found, separators=(",", ":")).encode() for found in read(missing))

    stored = services.cached(model[0], "parsing", items, lambda item: ("nouns", *model, item), compute)
    return [json.loads(value) for value in stored]


def nouns(
    texts: Sequence[str], services: MetricServices, pipeline: str = PIPELINE, version: str = VERSION
) -> list[Nouns]:
    """For each text, where each lower-cased lemma of a noun or proper noun stands."""
    return _cached(texts, services, (pipeline, version), lambda missing: parse(missing, pipeline, version))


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
        by_text = {text: excerpts(text, spellings) if spellings and len(text) > SHORT_TEXT else None for text in texts}
        whole = [text for text, own in by_text.items() if own is None]
        parts = [excerpt for own in by_text.values() for _, excerpt in own or ()]
        parsed: dict[str | Excerpt, Nouns] = {}
        parsed |= zip(whole, nouns(whole, services, self.pipeline, self.version), strict=True)
        parsed |= zip(parts, _cached(parts, services, (PIPELINE, VERSION), parse_excerpts), strict=True)
        for text, own in by_text.items():
            pieces = [(0, text)] if own is None else own
            yield sorted({span for offset, piece in pieces for span in self._spans_in(parsed[piece], offset)})

    def _spellings(self, services: MetricServices) -> set[str] | None:
        """Only of the default pipeline is it known how far it looks, and how it finds lemmas."""
        if (self.pipeline, self.version) != (PIPELINE, VERSION):
            return None
        key = "morphology", PIPELINE, VERSION
        stored = services.cached_value(PIPELINE, key, lambda: vars(Morphology.of(_load(PIPELINE, VERSION))))
        return Morphology(**stored).spellings(self.lemmas)

    def _spans_in(self, found: Nouns, offset: int) -> list[Span]:
        return [(offset + start, offset + end) for lemma in self.lemmas for start, end in found.get(lemma, ())]

    def measure(self, samples: Sequence[Sample], meter: Meter) -> Sequence[float]:
        return [bool(spans) for spans in self.spans(samples, meter)]
