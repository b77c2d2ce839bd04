"""The features that fire on some texts."""

from dataclasses import dataclass, field

import numpy as np

from octopus_check.backend.saes.corpus import Corpus
from octopus_check.backend.saes.scan import Scan
from octopus_check.core.data.contexts import Context, marked_table
from octopus_check.core.data.sae_measurements import ActiveFeatures, Scored
from octopus_check.core.data.table import Table
from octopus_check.explore.feature_profile import descriptions
from octopus_check.explore.trials import Findings

LISTED_FEATURES, FEATURES_OF_A_TOKEN, EXCERPT_WIDTH = 20, 6, 56


@dataclass(frozen=True)
class TextFeatures:
    text: str
    features: dict[int, float]  # every one that fires, with its largest activation, in falling order
    tokens: list[tuple[str, list[Scored[int]]]]  # each token with its features, in falling order


@dataclass
class TextProfile(Findings):
    texts: list[TextFeatures] = field(default_factory=list)


def text_profile(given: Corpus, corpora: dict[str, Scan], top: int | None, description: str) -> TextProfile:
    found = TextProfile(title="Features that fire on a text", headline=description)
    for active in given.active():
        own = _ranked(active)
        listed = list(own.features)[: top or LISTED_FEATURES]
        found.texts.append(own)
        found.tables += [_feature_table(active, listed, len(own.features), corpora), _token_table(own)]
    return found


def _ranked(active: ActiveFeatures) -> TextFeatures:
    text = active.text
    largest: dict[int, float] = {}
    by_token: list[list[Scored[int]]] = [[] for _ in text.spans]
    for token, feature, value in active.entries[np.argsort(-active.entries["value"], kind="stable")].tolist():
        largest.setdefault(feature, value)
        by_token[token].append((feature, value))
    tokens = [text.text[start:end] for start, end in text.spans]
    return TextFeatures(text.text, largest, list(zip(tokens, by_token, strict=True)))


def _feature_table(active: ActiveFeatures, listed: list[int], firing: int, corpora: dict[str, Scan]) -> Table:
    elsewhere, described = descriptions(listed, corpora)
    rows = []
    for feature, own in zip(listed, described, strict=True):
        context = Context.of(active, feature)
        scale = max([context.activation, *(float(scan.statistics.largest[feature]) for scan in corpora.values())])
        rows.append(([str(feature), f"{context.activation:.3g}", *own], context, scale))
    header = ["feature", "largest", *elsewhere, "text"]
    note = f"These are the strongest {len(listed)} of {firing:,} that fire; --top lists more." * (firing > len(listed))
    return marked_table(f"Features on {_named(active.text.text)}", header, rows, note, EXCERPT_WIDTH)


def _token_table(found: TextFeatures) -> Table:
    rows = [
        [repr(token), str(len(own)), ", ".join(f"{index} ({value:.3g})" for index, value in own[:FEATURES_OF_A_TOKEN])]
        for token, own in found.tokens
    ]
    note = "The first position, special tokens and attention sinks are left out." * any(row[1] == "0" for row in rows)
    return Table(title=f"Tokens of {_named(found.text)}", rows=[["token", "features", "strongest"], *rows], note=note)


def _named(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:59] + "…")
