"""One feature: where it fires, how often, which tokens and features it points at, and how hard to steer it."""

import math
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import quote

import numpy as np

from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.decoders import Decoders
from octopus_check.backend.saes.scan import Scan
from octopus_check.core.data.contexts import Context, marked_table
from octopus_check.core.data.hook_points import READ_ONLY
from octopus_check.core.data.sae_measurements import Scored
from octopus_check.core.data.table import Table
from octopus_check.evidence.corpus.occurrences import occurrences
from octopus_check.evidence.saes.sae_features import SaeFeatures
from octopus_check.explore import doses
from octopus_check.explore.trials import Findings
from octopus_check.run.results import Result
from octopus_check.stats.labels import RANGES, TOP_TEXTS

LENS_TOKENS, NEAREST, NAMING_TOKENS, COMMONEST = 10, 5, 4, 10
BINS, BAR = 2 * RANGES, 30
NEURONPEDIA = "https://neuronpedia.org"


@dataclass(frozen=True)
class Occurrence:
    """A feature in one body of text."""

    tokens: int
    documents: int
    fires_in: int  # of those documents
    fires_on: int  # of the tokens
    largest: float
    mean: float  # where it fires
    contexts: list[Context]  # the texts where it is most active, in falling order
    histogram: list[tuple[float, float, int]]  # the ends of each bin, and its tokens, from the strongest down
    examples: dict[tuple[float, float], list[Context]]  # by range of activation
    commonest: dict[str, list[float]]  # the tokens on which it fires most often, each with its activations

    @property
    def frequency(self) -> float:
        return self.fires_on / self.tokens


@dataclass
class FeatureProfile(Findings):
    feature: int = 0
    occurrences: dict[str, Occurrence] = field(default_factory=dict)  # by body of text
    given: list[Context] = field(default_factory=list)  # one for each given text
    raised: list[Scored[str]] = field(default_factory=list)  # by the logit lens
    lowered: list[Scored[str]] = field(default_factory=list)
    nearest: list[Scored[int]] = field(default_factory=list)  # with their cosines
    doses: tuple[float, float] | None = None  # for `scale: residual`
    neuronpedia: str | None = None
    explained: Result | None = None  # the verdict on the label that was given

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self.explained._repr_html_() if self.explained else "")


def feature_profile(
    features: SaeFeatures, feature: int, corpora: dict[str, Scan], given: Corpus | None, top: int | None
) -> FeatureProfile:
    backend, (model, sae) = features.runtime.backend, features.sources()
    backend.require_feature(sae, feature)
    decoders = Decoders(backend, sae)
    found = FeatureProfile(
        title=f"Feature {feature}",
        headline=features.description(),
        feature=feature,
        occurrences={name: _occurrence(corpus, feature, top or TOP_TEXTS) for name, corpus in corpora.items()},
        given=[Context.of(each, feature) for each in given.active()] if given else [],
        nearest=[each for each in decoders.nearest(feature, decoders) if each[0] != feature][:NEAREST],
        doses=_doses(features, feature) if decoders.facts.output_hook.place not in READ_ONLY else None,
        neuronpedia=_link(decoders.facts.neuronpedia_id, feature),
    )
    if decoders.has_lens:
        [(found.raised, found.lowered)] = decoders.lens_ends(model, [feature])
    found.tables = [
        _summary(found, features),
        *_given_table(found),
        *(table for name, each in found.occurrences.items() if each.fires_on for table in _tables(name, each)),
        *_lens_table(found),
        _nearest_table(found.nearest, corpora),
    ]
    return found


def _occurrence(scan: Scan, feature: int, count: int) -> Occurrence:
    [own] = occurrences(scan, [feature])
    values = own.firings.values
    counts, edges = np.histogram(values, BINS, (0, own.largest))
    return Occurrence(
        tokens=scan.statistics.tokens,
        documents=own.excerpts.count(own.peaks >= 0),
        fires_in=own.excerpts.count(own.peaks > 0),
        fires_on=len(values),
        largest=own.largest,
        mean=float(values.sum(dtype=float)) / (len(values) or 1),
        contexts=[own.context(excerpt, whole=True) for excerpt in own.top(count)],
        histogram=list(zip(edges.tolist(), edges[1:].tolist(), counts.tolist(), strict=False))[::-1]
        * bool(len(values)),
        examples={(low, high): list(map(own.context, found)) for low, high, found in own.ranges() if found},
        commonest=dict(islice(own.tokens().items(), COMMONEST)),
    )


def _doses(features: SaeFeatures, feature: int) -> tuple[float, float] | None:
    response = doses.DoseResponse(features.reference(), feature)
    low, high = response.dose_for(doses.GENTLE), response.dose_for(doses.STRONG)
    return (low, high) if low and high else None


def _link(neuronpedia_id: str | None, feature: int) -> str | None:
    return f"{NEURONPEDIA}/{quote(neuronpedia_id)}/{feature}" if neuronpedia_id else None


def frequency_text(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def descriptions(features: list[int], corpora: dict[str, Scan]) -> tuple[list[str], list[list[str]]]:
    """A header and a row for each feature, which say in brief what it does in each body of text."""
    rows: list[list[str]] = [[] for _ in features]
    for scan in corpora.values():
        for row, share, own in zip(rows, scan.statistics.frequency[features], occurrences(scan, features), strict=True):
            listed = " ".join(map(repr, own.top_tokens()[:NAMING_TOKENS]))
            row.append(f"{frequency_text(share)}, most on {listed}" if share else "never")
    return [f"fires in {name}" for name in corpora], rows


def _summary(found: FeatureProfile, features: SaeFeatures) -> Table:
    rows = [["", "value"]]
    for name, each in found.occurrences.items():
        fires = f"fires on {each.fires_on:,} of {each.tokens:,} tokens ({frequency_text(each.frequency)})"
        fires += f", in {each.fires_in:,} of {each.documents:,} documents"
        sizes = f"; mean {each.mean:.3g}, largest {each.largest:.3g}" if each.fires_on else ""
        rows.append([f"in {name}", fires + sizes])
    if found.doses:
        low, high = found.doses
        norm = features.residual_norm()
        absolute = f"{float(f'{low * norm:.2g}'):g} to {float(f'{high * norm:.2g}'):g}"
        rows.append(["doses to try", f"{low:g} to {high:g} with `scale: residual`, which is {absolute} without"])
    else:
        rows.append(["doses to try", "none: adding its direction is impossible there, or hardly changes predictions"])
    links = [found.neuronpedia] if found.neuronpedia else []
    note = f"The doses move predictions by {doses.GENTLE:g} and {doses.STRONG:g} nats of KL a token on reference text."
    rows += [["Neuronpedia", link] for link in links]
    return Table(title="Summary", rows=rows, links=links, note=note if found.doses else "")


def _given_table(found: FeatureProfile) -> list[Table]:
    scale = max([each.largest for each in found.occurrences.values()] + [each.activation for each in found.given])
    rows = [([f"{context.activation:.3g}", str(len(context.firings))], context, scale) for context in found.given]
    return [marked_table("In the given text", ["largest", "tokens", "text"], rows)] if rows else []


def _tables(name: str, found: Occurrence) -> list[Table]:
    most = max(count for *_, count in found.histogram)
    bins = [
        [_span(low, high), f"{count:,}", "█" * math.ceil(BAR * count / most)] for low, high, count in found.histogram
    ]
    top = [([f"{context.activation:.3g}"], context, found.largest) for context in found.contexts]
    shown = sum(len(context.firings) for context in found.contexts)
    examples = [([_span(*ends)], context, found.largest) for ends, own in found.examples.items() for context in own]
    tokens = [
        [repr(token), f"{len(own):,}", frequency_text(len(own) / found.fires_on), f"{np.mean(own):.3g}"]
        for token, own in found.commonest.items()
    ]
    note = f"These texts hold {shown:,} of its {found.fires_on:,} firings."
    return [
        Table(title=f"Activations in {name}", rows=[["activation", "tokens", ""], *bins]),
        marked_table(f"Top contexts in {name}", ["largest", "context"], top, note),
        *[marked_table(f"Examples from each range in {name}", ["largest", "context"], examples)] * bool(examples),
        Table(title=f"Commonest tokens in {name}", rows=[["token", "firings", "share", "mean"], *tokens]),
    ]


def _span(low: float, high: float) -> str:
    return f"{low:.3g} to {high:.3g}"


def _lens_table(found: FeatureProfile) -> list[Table]:
    pairs = list(zip(found.raised, found.lowered, strict=True))[:LENS_TOKENS]
    rows = [[repr(up), f"{rise:+.3g}", repr(down), f"{fall:+.3g}"] for (up, rise), (down, fall) in pairs]
    return [Table(title="Logit lens", rows=[["raises", "logit", "lowers", "logit"], *rows])] if rows else []


def _nearest_table(nearest: list[Scored[int]], corpora: dict[str, Scan]) -> Table:
    header, described = descriptions([index for index, _ in nearest], corpora)
    rows = [[str(index), f"{cosine:+.3f}", *own] for (index, cosine), own in zip(nearest, described, strict=True)]
    return Table(title="Nearest features", rows=[["feature", "decoder cosine", *header], *rows])
