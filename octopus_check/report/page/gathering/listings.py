"""The samples that a page lists, with their values, and the counts of those that it has no room for."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from octopus_check.claims.sweeps.sweep import Sweep
from octopus_check.core.data.samples import Point, Prompt, Sample
from octopus_check.evidence.needs import FoundTallies, Need
from octopus_check.evidence.recordings.blanks import blank_test, is_textless, needed_columns
from octopus_check.evidence.recordings.rows import as_name
from octopus_check.metrics.detectors.coherence import Detector
from octopus_check.metrics.detectors.reasons import explanations, tells_nothing_on_no
from octopus_check.metrics.model.activations import firings_of
from octopus_check.report.page.data import ShownMetric, ShownSample, ShownSweep, Unlisted
from octopus_check.report.page.gathering.claim_cells import ClaimCells, has_doses
from octopus_check.run.export import coefficient_columns, description, direction_columns, from_the_model
from octopus_check.run.sweep_rows import column_for, sample_columns
from octopus_check.stats.arms import Tally

TEXT_BYTES, SAMPLES = 25_000_000, 100_000  # the most that one page lists
TOKENISED_PROMPTS = 1000  # of a sweep, whose tokens it lists
SamplePlace = tuple[Point, int]


class _Candidate(NamedTuple):
    listing: "Listing"
    place: SamplePlace
    sample: Sample


class Listing:
    """One sweep's part of a page."""

    def __init__(self, cells: ClaimCells, sweep: Sweep) -> None:
        self.cells, self.store, self.sweep = cells, cells.store, sweep
        self.needs = {need: found for need, found in cells.fresh.items() if need.sweep is sweep}
        self.kept: dict[SamplePlace, Sample] = {}
        self._samples: dict[Point, list[Sample]] = {}
        source = self.store.source(sweep)
        for size, points in dict.fromkeys((need.size, need.points) for need in self.needs):
            for point in points:
                self._samples[point] = max(self._samples.get(point, []), source.samples(point, size), key=len)

    def conditions(self) -> list[Iterator[_Candidate]]:
        """Each coefficient's samples, in an order that spreads any first few over the prompts and directions."""
        points = sorted(self._samples, key=lambda point: (point.coefficient, point.prompt, point.direction))
        return [self._in_rounds(list(own)) for _, own in itertools.groupby(points, lambda point: point.coefficient)]

    def _in_rounds(self, points: list[Point]) -> Iterator[_Candidate]:
        index = 0
        while points := [point for point in points if index < len(self._samples[point])]:
            yield from (_Candidate(self, (point, index), self._samples[point][index]) for point in points)
            index += 1

    def shown(self, texts: dict[str, int]) -> tuple[ShownSweep, list[ShownSample]]:
        order = {prompt: number for number, prompt in enumerate(self.store.prompts(self.sweep))}
        places = sorted(self.kept, key=lambda each: (order[each[0].prompt], each))
        listed = {place: self._sample(place, texts) for place in places}
        for need, found in self.needs.items():
            self._add_metric(need, found, listed)
        metrics = self._metrics(listed)
        self._add_columns(listed, metrics)
        described = self._described(metrics)
        prompts = list(dict.fromkeys(point.prompt for point, _ in places))[:TOKENISED_PROMPTS]
        for prompt, tokens in self.store.source(self.sweep).pieces(prompts).items():
            described.tokens[prompt] = texts.setdefault(str(tokens), len(texts))
        return described, list(listed.values())

    def _sample(self, place: SamplePlace, texts: dict[str, int]) -> ShownSample:
        (point, index), sample = place, self.kept[place]
        return ShownSample(
            **point._asdict(),
            index=index,
            text=None if is_textless(sample) else texts.setdefault(sample.text, len(texts)),
            thinking=None if sample.thinking is None else texts.setdefault(sample.thinking, len(texts)),
            answer=_answer_length(sample, self.store.prompts(self.sweep)[point.prompt]) * (not self.sweep.generates),
        )

    def _add_metric(self, need: Need, found: FoundTallies, listed: Mapping[SamplePlace, ShownSample]) -> None:
        metric, is_blank = need.metric, blank_test(self.sweep, need.metric)
        places = [
            (point, index)
            for point, index in listed
            if point in found.tallies and (need.size is None or index < need.size)
            if metric not in listed[point, index].values and not is_blank(self.kept[point, index])
        ]
        # Most cells of a rate are all yes or all no, which their tallies tell without measuring again.
        values = {place: value for place in places if (value := _uniform(found.tallies[place[0]])) is not None}
        unknown = [place for place in places if place not in values]
        values |= zip(unknown, self.store.values(self.sweep, metric, self._at(unknown)), strict=True)
        for place, value in values.items():
            listed[place].values[metric] = float(value)
        says_more = not tells_nothing_on_no(self.sweep.registry, metric)
        self._add_marks(metric, {place: listed[place] for place in places if values[place] or says_more})

    def _at(self, places: Sequence[SamplePlace]) -> list[Sample]:
        return [self.kept[place] for place in places]

    def _add_marks(self, metric: str, listed: Mapping[SamplePlace, ShownSample]) -> None:
        if not listed:
            return
        meter = self.store.meter(self.sweep, self._at(list(listed)))
        marks = meter.spans(metric), firings_of(meter, metric), explanations(meter, metric)
        for shown, spans, firings, reason in zip(listed.values(), *marks, strict=True):
            if spans:
                shown.spans[metric] = spans
            if firings:
                shown.firings[metric] = [each.rounded() for each in firings]
            if reason and shown.values[metric]:
                shown.reasons[metric] = reason

    def _metrics(self, listed: Mapping[SamplePlace, ShownSample]) -> dict[str, ShownMetric]:
        registry, metrics = self.sweep.registry, dict[str, ShownMetric]()
        for name in dict.fromkeys(need.metric for need in self.needs):
            metrics[name] = ShownMetric(
                is_rate=registry[name].is_rate,
                is_detector=isinstance(registry[name], Detector),
                column=column_for(name, registry, [each.column for each in metrics.values()]),
                unlisted=self._unlisted(name, listed) if len(listed) < self.total else [],
            )
        return metrics

    @property
    def total(self) -> int:
        return sum(map(len, self._samples.values()))

    def _unlisted(self, metric: str, listed: Mapping[SamplePlace, ShownSample]) -> list[Unlisted]:
        counts: dict[tuple[Point, int | None], tuple[int, int]] = {}
        for need, found in self.needs.items():
            for (point, tally), size in itertools.product(
                found.tallies.items() if need.metric == metric else (), {need.size, None}
            ):
                counts[point, size] = max(counts.get((point, size), (0, 0)), (tally.k or 0, tally.n))
        is_rate = self.sweep.registry[metric].is_rate
        for ((point, index), shown), size in itertools.product(listed.items(), {size for _, size in counts}):
            if metric in shown.values and (point, size) in counts and (size is None or index < size):
                hits, samples = counts[point, size]
                counts[point, size] = hits - int(is_rate and shown.values[metric]), samples - 1
        return [Unlisted(*point, size, hits, samples) for (point, size), (hits, samples) in counts.items() if samples]

    def _add_columns(self, listed: Mapping[SamplePlace, ShownSample], metrics: Mapping[str, ShownMetric]) -> None:
        """What its metrics read from a recording or from the model, so that the saved samples can be judged again."""
        sweep, taken = self.sweep, {"completion", *(each.column for each in metrics.values())}
        read = {column for name in metrics for column in needed_columns(sweep, name)}
        for place, shown in listed.items():
            sample = self.kept[place]
            row = {name: str(value) for name in read if (value := sample.columns.get(name)) is not None}
            row |= sample_columns(self.store, sweep, sample)
            row |= {name: as_name(sample.columns[name]) for name in sweep.spec.id_columns}
            row |= {"prompt": sample.prompt} if sample.prompt != self.cells.prompts[shown.prompt] else {}
            shown.columns.update({name: value for name, value in row.items() if name not in taken})
        if not self.store.is_recorded(sweep):
            self._add_model_columns(listed, metrics)

    def _add_model_columns(self, listed: Mapping[SamplePlace, ShownSample], metrics: Mapping[str, ShownMetric]) -> None:
        for column, leaf in from_the_model(self.store, self.cells.claim, self.sweep).items():
            users = {name for name in metrics if any(each is leaf for each in self.sweep.registry.leaves(name))}
            places = [place for place, shown in listed.items() if users & shown.values.keys()]
            for place, value in zip(places, self.store.values(self.sweep, leaf, self._at(places)), strict=True):
                listed[place].columns[column] = float(value)

    def _described(self, metrics: dict[str, ShownMetric]) -> ShownSweep:
        sweep, origin = self.sweep, self.store.source(self.sweep).origin
        doses = sorted({point.coefficient for point in self._samples})
        most = max(map(len, self._samples.values()))
        model = {"model" if key == "id" else key: value for key, value in origin.model.items()}
        return ShownSweep(
            generates=sweep.generates,
            has_doses=has_doses(sweep),
            coefficients=doses,
            unsteered=[at for at in doses if not sweep.steered_at(at)],
            sizes=sorted({need.size for need in self.needs if need.size and need.size < most}),
            directions=self.cells.direction_names(sweep),
            settings=model | {key: f"{value:g}" for key, value in origin.sampling.items()},
            metrics=metrics,
            total=self.total,
            columns=description(sweep, origin),
            coefficient_columns=[coefficient_columns(sweep, origin, at) for at in doses],
            direction_columns=[direction_columns(sweep, origin, index) for index in range(sweep.directions)],
        )


def _answer_length(sample: Sample, prompt: Prompt) -> int:
    return len(prompt.answer) if prompt.answer and sample.text.endswith(prompt.answer) else 0


def _uniform(tally: Tally) -> float | None:
    return tally.mean if tally.k in (0, tally.n) else None


def keep_within_cap(listings: Sequence[Listing]) -> None:
    """Conditions take turns until the page is full. What is kept never depends on what a sample says."""
    turns = itertools.zip_longest(*(each for listing in listings for each in listing.conditions()))
    seen, size = set[str](), 0
    for listing, place, sample in itertools.islice(filter(None, itertools.chain.from_iterable(turns)), SAMPLES):
        new = {sample.text, sample.prompt, sample.thinking or ""} - seen
        size += sum(len(text.encode(errors="replace")) for text in new)
        if size > TEXT_BYTES:
            return
        seen |= new
        listing.kept[place] = sample


def cap_text() -> str:
    return f"{TEXT_BYTES / 10**6:g} MB of text and {SAMPLES:,} samples"


def baseline_of(name: str, sweeps: Mapping[str, ShownSweep], prompts: Mapping[str, set[str]]) -> str | None:
    """Only samples of the same model, format and sampling may be called the unsteered ones."""
    own = sweeps[name]
    fitting = [
        each
        for each, other in sweeps.items()
        if other.unsteered and (other.settings, other.generates) == (own.settings, own.generates)
        if prompts[name] & prompts[each]
    ]
    return max(fitting, key=lambda each: (each == name, len(prompts[name] & prompts[each])), default=None)
