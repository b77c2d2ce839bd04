"""Draws the excerpts that test a label, and has them read. The lock keeps their scores, and none of their text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, filterfalse, islice
from typing import NamedTuple

import numpy as np

from octopus_check.backend import reference_text
from octopus_check.backend.memo import ItemT
from octopus_check.checks.protocols import LabelQuery, Mistakes
from octopus_check.claims.claim import Claim, members, named_sets
from octopus_check.claims.prompts.rewordings import wording
from octopus_check.core.data.components import Component
from octopus_check.core.data.models import ModelSource, SaeSource
from octopus_check.core.data.revisions import raised
from octopus_check.core.data.sae_measurements import Neurons
from octopus_check.core.data.samples import Sample
from octopus_check.core.digests import digest
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import FORMAT_KEYS
from octopus_check.evidence.corpus.label_files import Labels, listed_files, read_labels
from octopus_check.evidence.corpus.occurrences import WORD, Occurrences, occurrences
from octopus_check.evidence.corpus.scanning import corpus_name, scan_of
from octopus_check.evidence.saes.sae_measures import FactLookup
from octopus_check.evidence.steering.edits import sae_of
from octopus_check.evidence.store import Store
from octopus_check.metrics.base import Meter
from octopus_check.metrics.model.about import About
from octopus_check.metrics.model.similarity import named_words, plain
from octopus_check.stats.arms import Array, Truth
from octopus_check.stats.labels import (
    FEWEST_TEXTS,
    FIRING_SHARE,
    Drawn,
    LabelScores,
    TestedLabels,
    auroc,
    is_testable,
    unseen,
)

OTHERS, TEXTS_OF_ANOTHER, WORDS_OF_ANOTHER = 39, 20, 5
CANDIDATES = 128  # for the others, looked at together
MOST_LISTED = 39
READ_TOGETHER, MOST_READ = 512, 50_000  # excerpts, in the search for those that a metric covers
SHORTEST_SEEN = 20  # characters; a shorter text would be found in documents that nobody saw
MOST_UNREAD = 0.25  # of the firing texts
DIGITS = 6


@dataclass(frozen=True, eq=False)
class _Draw:
    excerpts: list[int]
    seen: list[int]  # places in `excerpts`
    unread: list[int]  # excerpts that were drawn too, and that the reader cannot read

    @cached_property
    def unseen(self) -> list[int]:
        return [excerpt for place, excerpt in enumerate(self.excerpts) if place not in self.seen]

    def with_values(self, values: Iterable[float]) -> Drawn:
        return Drawn(values=list(map(float, values)), seen=self.seen, unread=len(self.unread))


class _Other(NamedTuple):
    """Another feature, for the null."""

    feature: int
    words: list[str]
    firing: list[int]


def _described(words: Sequence[str]) -> str:
    *first, last = (f'"{word}"' for word in words)
    return f"the words {', '.join(first)} and {last}" if first else f"the word {last}"


def _rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.{DIGITS}g}") for value in values]


class LabelTests:
    """It implements `checks.protocols.LabelEvidence`."""

    def __init__(self, claim: Claim, store: Store, fact: FactLookup) -> None:
        self.claim, self.store, self._fact = claim, store, fact

    @property
    def is_reseeded(self) -> bool:
        variation = self.claim.variation
        return variation.rerun is not None or any("seed" in each.setup.model_fields_set for each in variation.options)

    def tested(self, query: LabelQuery) -> TestedLabels:
        setup = self.claim.setup
        keys = {"model", "corpus", "seed", "sae", *(FORMAT_KEYS if isinstance(query.member, str) else ())}
        stated = setup.model_dump(mode="json", include=keys, exclude_defaults=True)
        parts = (
            "labels",
            stated,
            None if setup.corpus else reference_text.identity(),
            (query.member, query.label, query.sample, query.neuronpedia, query.texts, query.seen_top, query.precision),
            sorted(map(self.store.inputs.text_digest, listed_files(query.files))),
            self.claim.registry.fingerprint(query.metric),
            sorted(members(named_sets(query.suggested_by, self.claim.prompt_sets))),
            *raised("corpus", "documents", "encoding", "labels", "sae", "texts"),
        )
        found: TestedLabels = self._fact(parts, [setup], False, lambda: self._test(query).results)
        return found

    def mistakes(self, query: LabelQuery) -> Mistakes | None:
        return None if self.store.mode == "lock" else self._test(query).mistakes()

    def _test(self, query: LabelQuery) -> "_Test":
        return self.store.once(("label test", self.claim, query), partial(_Test, self.claim, self.store, query))


class _Test:
    def __init__(self, claim: Claim, store: Store, query: LabelQuery) -> None:
        self.claim, self.store, self.query, self.seed = claim, store, query, claim.setup.seed
        runtime, setup = store.runtime, claim.setup
        assert setup.model is not None
        model = runtime.sources.model_of(setup.model)
        self.metric, self.file = claim.registry[query.metric], Labels({}, None)
        label = query.label or (self.metric.about if isinstance(self.metric, About) else query.metric)
        encoder: SaeSource | Neurons
        if isinstance(query.member, str):
            encoder, self.labels = self._neurons(Component.named(query.member), model), {0: label}
        else:
            encoder = sae_of(setup, runtime, model)
            if query.member is None:
                self.file = read_labels(
                    query.files, store.inputs, runtime.backend.sae_facts(encoder), query.neuronpedia
                )
                self.labels = self._drawn_labels()
            else:
                runtime.backend.require_feature(encoder, query.member)
                self.labels = {query.member: label}
        self.scan = scan_of(setup, runtime, model, encoder)
        self.occurrences = dict(zip(self.labels, self._occurrences(list(self.labels)), strict=True))
        self.excerpts = next(iter(self.occurrences.values())).excerpts

    def _order(self, purpose: str, items: Iterable[ItemT]) -> list[ItemT]:
        return sorted(items, key=lambda item: digest(purpose, self.seed, item))

    def _drawn_labels(self) -> dict[int, str]:
        features = sorted(self._order("features", self.file.by_feature)[: self.query.sample])
        return {feature: self._order("labels", self.file.by_feature[feature])[0] for feature in features}

    def _neurons(self, neuron: Component, model: ModelSource) -> Neurons:
        """The neuron, and then others of its block."""
        backend = self.store.runtime.backend
        is_in_a_block = neuron.layer < backend.facts(model).layers
        if not is_in_a_block or (neuron.unit or 0) >= (width := backend.width_at(model, neuron.hook)):
            raise ClaimError(f"{neuron.name} is out of range for model {model.name}")
        others = self._order("others", (unit for unit in range(width) if unit != neuron.unit))
        return Neurons(neuron.hook, (neuron.unit or 0, *others[:CANDIDATES]))

    def _occurrences(self, features: Sequence[int]) -> list[Occurrences]:
        found = occurrences(self.scan, features)
        if not isinstance(self.scan.encoder, Neurons):
            return found
        count = max(round(FIRING_SHARE * self.scan.statistics.tokens), 1)
        return [replace(each, firings=each.firings.strongest(count)) for each in found]

    @cached_property
    def _others(self) -> list[_Other]:
        """One more than a label needs, since its own feature may be among them."""
        often = np.flatnonzero(self.scan.statistics.records["tokens"] >= FEWEST_TEXTS).tolist()
        waiting, found = iter(self._order("others", often)), list[_Other]()
        while len(found) <= OTHERS and (features := list(islice(waiting, CANDIDATES))):
            for feature, own in zip(features, self._occurrences(features), strict=True):
                drawn = self.excerpts.draw(own.peaks > 0, ("firing", self.seed))
                firing = list(islice(filterfalse(self._why_unreadable, drawn), TEXTS_OF_ANOTHER))
                words = [
                    word for word in own.top_tokens(whole_words=True) if not self._why_unusable(_described([word]))
                ]
                if len(firing) >= FEWEST_TEXTS and words:
                    found.append(_Other(feature, words[:WORDS_OF_ANOTHER], firing))
                if len(found) > OTHERS:
                    break
        return found

    @cached_property
    def _suggested(self) -> list[int]:
        """The excerpts of the documents that hold a text of `suggested_by`, or a part of one."""
        sets = named_sets(self.query.suggested_by, self.claim.prompt_sets).values()
        texts = [wording(prompt.messages[-1][1]) for own in sets for prompt in self.store.inputs.prompts(own)]
        if not texts:
            return []
        documents = list(map(wording, self.scan.text.texts))
        return [
            excerpt
            for excerpt, (owner, own) in enumerate(zip(self.excerpts.owners, self.excerpts.wordings, strict=True))
            if any(_holds(documents[owner], text) or _holds(text, own) for text in texts)
        ]

    def _is_seen(self, own: Occurrences) -> Truth:
        shown, excerpts = [*own.shown(self.query.seen_top), *self._suggested], self.excerpts
        return np.isin(excerpts.units, excerpts.units[shown]) | np.isin(excerpts.originals, excerpts.originals[shown])

    def _why_unreadable(self, excerpt: int) -> str | None:
        return self.metric.why_unreadable(self.excerpts[excerpt]) if isinstance(self.metric, About) else None

    def _why_unusable(self, label: str) -> str | None:
        return self.metric.why_unusable(label) if isinstance(self.metric, About) else None

    def _draw(self, candidates: Iterable[int], is_seen: Truth, count: int) -> _Draw:
        """As many as it takes to have `count` unseen ones."""
        draw = _Draw([], [], [])
        for excerpt in candidates:
            if self._why_unreadable(excerpt):
                draw.unread.append(excerpt)
                continue
            draw.seen.extend([len(draw.excerpts)] * bool(is_seen[excerpt]))
            draw.excerpts.append(excerpt)
            if len(draw.excerpts) - len(draw.seen) == count:
                break
        return draw

    @cached_property
    def _draws(self) -> dict[int, tuple[_Draw, _Draw]]:
        """Of each feature's firing excerpts, and of its silent ones."""

        def draws(own: Occurrences, label: str) -> tuple[_Draw, _Draw]:
            if self._why_unusable(label):
                return _Draw([], [], []), _Draw([], [], [])
            is_seen = self._is_seen(own)
            sides = (
                self.excerpts.draw(own.peaks > 0, ("firing", self.seed)),
                self.excerpts.draw(own.peaks == 0, ("silent", self.seed)),
            )
            return self._draw(sides[0], is_seen, self.query.texts), self._draw(sides[1], is_seen, self.query.texts)

        return {feature: draws(own, self.labels[feature]) for feature, own in self.occurrences.items()}

    # Reading

    def _scores(self, labels: Sequence[str], excerpts: Sequence[int]) -> Array:
        """[labels, excerpts]"""
        texts = [self.excerpts[each] for each in excerpts]
        if not texts:
            return np.zeros((len(labels), 0))
        if isinstance(self.metric, About):
            return np.array(list(map(_rounded, self.metric.scores(labels, texts, self.store.services))))
        samples = [Sample("", text, where="an excerpt of the corpus") for text in texts]
        values = Meter(self.claim.registry, self.store.services, samples).values(self.query.metric)
        return np.tile(np.array(values, float), (len(labels), 1))

    def _described_scores(self, others: Sequence[_Other], excerpts: Sequence[int]) -> Array:
        """By the label's own reader. Beside another metric, a description counts its words in the text."""
        if isinstance(self.metric, About):
            return self._scores([_described(other.words) for other in others], excerpts)
        words = [set(WORD.findall(self.excerpts[each].casefold())) for each in excerpts]
        return np.array([[sum(word.casefold() in own for word in other.words) for own in words] for other in others])

    def _named(self, label: str, *draws: _Draw) -> list[list[float]]:
        """A judge can tell the words apart by itself."""
        is_embedded = isinstance(self.metric, About) and not self.metric.reader
        if not (is_embedded and (words := named_words(label))):
            return []
        return [[float(bool(words.search(plain(self.excerpts[each])))) for each in draw.excerpts] for draw in draws]

    def _covered(self, own: Occurrences) -> Drawn:
        """From the corpus as it is, since among equally many firing and silent texts a label is far more precise."""
        order = self.excerpts.order(("covered", self.seed))[:MOST_READ].tolist()

        def saying_yes() -> Iterator[int]:
            for start in range(0, len(order), READ_TOGETHER):
                excerpts = order[start : start + READ_TOGETHER]
                yield from compress(excerpts, self._scores([""], excerpts)[0])

        draw = self._draw(self.excerpts.one_of_each_document(saying_yes()), self._is_seen(own), self.query.texts)
        return draw.with_values(own.peaks[draw.excerpts] > 0)

    def _of(self, feature: int) -> LabelScores:
        own, label, (firing, silent) = self.occurrences[feature], self.labels[feature], self._draws[feature]
        if self.query.member is not None and len(firing.unread) > MOST_UNREAD * len(firing.excerpts + firing.unread):
            count = len(firing.excerpts + firing.unread)
            raise ClaimError(
                f"{len(firing.unread)} of {count} firing texts are unclear: {self._why_unreadable(firing.unread[0])}"
            )
        has_enough = min(len(firing.unseen), len(silent.unseen)) >= FEWEST_TEXTS
        others = [other for other in self._others if other.feature != feature][:OTHERS] if has_enough else []
        read = [*firing.excerpts, *silent.excerpts, *(excerpt for other in others for excerpt in other.firing)]
        read = list(dict.fromkeys(read))
        score = dict(zip(read, self._scores([label], read)[0], strict=True))
        unseen_silent = np.array([score[each] for each in silent.unseen])

        def aurocs(scores: Array) -> list[float]:
            return _rounded(auroc(*np.split(row, [len(firing.unseen)])) for row in scores)

        listed = [self.labels[each] for each in self._order("listed", self.labels) if each != feature]
        listed = list(islice(filterfalse(self._why_unusable, listed), MOST_LISTED))
        unseen = firing.unseen + silent.unseen
        return LabelScores(
            member=feature if self.query.member is None else self.query.member,
            label=label,
            documents=[self.excerpts.count(own.peaks > 0), self.excerpts.count(own.peaks == 0)],
            holding_half=self.excerpts.holding_half(own.peaks > 0),
            unusable=self._why_unusable(label),
            named=self._named(label, firing, silent),
            firing=firing.with_values(score[each] for each in firing.excerpts),
            silent=silent.with_values(score[each] for each in silent.excerpts),
            activations=[float(f"{value:.3g}") for value in own.peaks[firing.excerpts]],
            covered=self._covered(own) if self.query.precision else Drawn(values=[], seen=[], unread=0),
            described=aurocs(self._described_scores(others, unseen)) if others else [],
            listed=aurocs(self._scores(listed, unseen)) if others and listed else [],
            elsewhere=_rounded(
                auroc(np.array([score[each] for each in other.firing]), unseen_silent) for other in others
            ),
        )

    @cached_property
    def results(self) -> TestedLabels:
        return TestedLabels(
            corpus=corpus_name(self.claim.setup),
            tokens=self.scan.statistics.tokens,
            documents=len(np.unique(self.excerpts.units)),
            labelled=len(self.file.by_feature or self.labels),
            passed_over=sum(len(self.file.by_feature.get(feature, [""])) - 1 for feature in self.labels),
            without_first=any(self.scan.text.unmeasured),
            assumed=self.file.assumed,
            labels=list(map(self._of, self.labels)),
        )

    def mistakes(self) -> Mistakes | None:
        """Texts that it scores as it does a typical one of the other side. A strong firing is the worst to miss."""
        [(feature, own)], [scores] = self.occurrences.items(), self.results["labels"]
        if not is_testable(scores):
            return None
        firing, silent = self._draws[feature]
        high, low = unseen(scores["firing"]), unseen(scores["silent"])
        missed = sorted(compress(firing.unseen, high <= np.median(low)), key=lambda excerpt: -own.peaks[excerpt])
        is_covered = (low >= np.median(high)) & (low > np.median(low))
        covered = [silent.unseen[place] for place in np.argsort(-low, kind="stable") if is_covered[place]]
        return Mistakes(list(map(own.context, missed)), list(map(own.context, covered)), own.largest)


def _holds(text: str, part: str) -> bool:
    return part == text or (len(part) >= SHORTEST_SEEN and part in text)
