"""Phases 1 to 3: from two prompt sets to a lemma cluster, pools and ranked features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from octopus_check.core.data.contexts import Context, marked_table
from octopus_check.core.data.samples import Sample
from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.evidence.saes.sae_fit import SaeFit
from octopus_check.explore.pilot import CLUSTER, Pilot, Record, relative_to_record
from octopus_check.explore.trials import SURE, Findings, check, held, judged, trial, write_claim
from octopus_check.session import Session
from octopus_check.stats.rank_test import rank_p

CLAIMED_FEATURES, TOP_SAMPLES = 3, 5


@dataclass
class Discovery(Findings):
    lemmas: list[str] = field(default_factory=list)
    pools: dict[str, list[Sample]] = field(default_factory=dict)  # A, B and C
    ranking: list[dict[str, Any]] = field(default_factory=list)
    null: dict[str, Any] = field(default_factory=dict)
    top_samples: dict[int, list[tuple[float, Sample]]] = field(default_factory=dict)
    examples: dict[int, list[Context]] = field(default_factory=dict)  # the top samples, with their tokens marked
    fit: SaeFit | None = None
    scale: float = 0.0  # the typical residual norm at the SAE's layer


def lemma_rates(samples: list[Sample], session: Session) -> dict[str, float]:
    counts = session.noun_counts(samples)
    # Markdown's asterisks and hashes are tagged as nouns now and then.
    return {lemma: count / len(samples) for lemma, count in counts.most_common() if any(map(str.isalpha, lemma))}


def find_cluster(target: dict[str, float], control: dict[str, float], least: float, most: float) -> list[str]:
    if cluster := [lemma for lemma, rate in target.items() if rate >= least and control.get(lemma, 0) <= most]:
        return cluster
    nearest = sorted(target, key=lambda lemma: control.get(lemma, 0) - target[lemma])[:3]
    listed = ", ".join(f"{lemma} ({target[lemma]:.0%} against {control.get(lemma, 0):.0%})" for lemma in nearest)
    raise ClaimError(
        f"the cluster is empty: no noun lemma is in at least {least:.0%} of target samples and at most {most:.0%} of "
        f"controls. The nearest: {listed or 'none'}. "
        "Lower --target-rate, raise --control-rate, or make the sets differ more"
    )


@takes_python_values
def discover(
    session: Session,
    study: Where,
    target: str,
    control: str,
    *,
    samples: int = 20,
    recorded: Sequence[str | Path] = (),
    lemmas: Sequence[str] = (),
    target_rate: float = 0.2,
    control_rate: float = 0.05,
    top: int = 50,
    resamples: int = 500,
    permutations: int = 200,
    unit: Literal["prompt", "sample"] = "prompt",
) -> Discovery:
    """Rank features by a behaviour of the `target` prompt set, and write claims in `study`/discovered."""
    session.refresh()
    folder = absolute(study)
    record = Record(
        target=target, control=control, samples=samples, recorded=relative_to_record(folder, recorded), unit=unit
    )
    rates = [lemma_rates(side, session) for side in Pilot(session, folder, record).samples()]
    record.lemmas = [lemma.lower() for lemma in lemmas] or find_cluster(rates[0], rates[1], target_rate, control_rate)
    pilot = Pilot(session, folder, record)
    try:
        pooled = pilot.pooled
    except ClaimError as error:
        raise ClaimError(f"{error} (the cluster is {', '.join(record.lemmas)}; --lemmas chooses another)") from error
    ranking = pilot.ranking(top, resamples, permutations)
    record.features = [row["feature"] for row in ranking["features"]]
    record.write(folder)
    found = Discovery(
        title=f"Discovery: {target} against {control}",
        lemmas=record.lemmas,
        pools={"A": pooled.a, "B": pooled.b, "C": pooled.c},
        ranking=ranking["features"],
        null=ranking["null"],
        fit=SaeFit.of(pilot.features.setup, pilot.features.runtime),
        top_samples=pilot.most_active(record.features, TOP_SAMPLES),
        scale=pilot.features.residual_norm(),
    )
    found.examples = pilot.marked(found.top_samples)
    found.tables = _tables(found, rates, pooled.dropped, resamples, unit)
    found.details = [_samples_of(found, feature) for feature in found.examples]
    for table in found.tables:
        table.leads_to = {str(feature): each.title for feature, each in zip(found.examples, found.details, strict=True)}
    _claim(session, folder, record, found, {"above": target_rate, "below": control_rate}, top)
    return found


def _claim(session: Session, study: Path, record: Record, found: Discovery, ends: dict[str, float], top: int) -> None:
    unit = {"unit": "sample"} if record.unit == "sample" else {}
    shared = {**record.sides, **unit}
    compared = {
        "of": shared["target"],
        "over": shared["control"],
        "differs": {"prompts": "The claim is about the two sets."},
    }
    cluster = [check("exceeds", "commoner in the target", metric=CLUSTER, **compared, **unit, confidence=SURE)]
    cluster += [
        check("cluster", f"lemma {each}", lemmas=[each], **shared, **ends, confidence=SURE)
        for each in record.lemmas
        if each.isalpha()
    ]
    ranking = [check("beats_null", "beats shuffled labels", metric=CLUSTER, **shared, confidence=SURE)]
    ranking += [
        check(
            "ranks",
            f"feature {feature} in the top {top}",
            feature=feature,
            top=top,
            metric=CLUSTER,
            **shared,
            confidence=SURE,
        )
        for feature in record.features[:CLAIMED_FEATURES]
    ]
    documents = {
        "cluster": record.document(
            f"Answers to {record.target} have nouns that answers to {record.control} lack", cluster
        ),
        "ranking": record.document(f"SAE features tell answers to {record.target} by those nouns", ranking),
    }
    trials = {name: trial(session, study, name, document) for name, document in documents.items()}
    results = judged(session, trials.values())
    live = record.model_copy(update={"recorded": []})
    for name, claim in trials.items():
        if holding := held(claim, results):
            found.trials.append(claim)
            found.results += [result for _, result in holding]
            document = live.document(documents[name]["claim"], [])
            found.claims.append(write_claim(session, study, name, document, [written for written, _ in holding]))
    if unwritten := [
        [each.name, each.verdict, each.grounds[0]] for each in results.values() if each.verdict != "holds"
    ]:
        note = f"A check is written only if it holds at {SURE:.0%} confidence. More {record.unit}s may decide these."
        found.tables.append(Table(title="Not written", rows=[["check", "verdict", "why"], *unwritten], note=note))


def _tables(found: Discovery, rates: list[dict[str, float]], dropped: int, resamples: int, unit: str) -> list[Table]:
    null = found.null
    cluster = [[lemma, *(f"{side.get(lemma, 0):.1%}" for side in rates)] for lemma in found.lemmas]
    ranking = [
        [
            *(str(row[name]) for name in ("rank", "feature")),
            f"{row['score']:.2f}",
            *(f"{mean:.3g}" for mean in row["means"]),
            f"{row['included'] / resamples:.0%}",
            "{} to {}".format(*row["rank_interval"]),
        ]
        for row in found.ranking
    ]
    p = rank_p(null["as_large"], null["permutations"])
    summary = [
        [
            "pools A, B and C",
            ", ".join(str(len(pool)) for pool in found.pools.values()) + f" ({dropped} controls dropped)",
        ],
        ["permutation null", f"{null['observed']:g} against a shuffled mean of {null['mean']:g}; p = {p:.3g}"],
        ["coefficient scale", f"{found.scale:g}, the typical residual norm (`scale: residual` makes it 1)"],
        *([[f"SAE {found.fit.sae}", found.fit.figures]] if found.fit else []),
    ]
    return [
        Table(
            title="Cluster",
            rows=[["lemma", "target", "control"], *cluster],
            note="The nouns that mark the behaviour, and the share of samples with each.",
        ),
        Table(
            title="Pools, null and scale",
            rows=[["", "value"], *summary],
            note="Pool A is the target samples with a cluster noun, B those without, and C the controls without.",
        ),
        Table(
            title="Ranking",
            rows=[["rank", "feature", "score", "mean A", "mean B", "mean C", "inclusion", "95% of ranks"], *ranking],
            note="Features by how much more active they are in pool A. Inclusion is the share of resamples that keep "
            f"one in the top. The bootstrap and the permutations are by {unit}.",
        ),
        _best_examples(found),
    ]


def _largest(contexts: list[Context]) -> float:
    return max((context.activation for context in contexts), default=0.0)


def _best_examples(found: Discovery) -> Table:
    """A row for each row of the ranking, so that a terminal shows the same features of both."""
    nowhere = Context("(it fires in no sample of pool A)", ())
    rows = [
        (
            [str(feature), f"{_largest(own):.3g}"],
            max(own, key=lambda each: each.activation, default=nowhere),
            _largest(own),
        )
        for feature, own in found.examples.items()
    ]
    return marked_table("Where each feature fires", ["feature", "largest", "completion"], rows)


def _samples_of(found: Discovery, feature: int) -> Table:
    own = found.examples[feature]
    rows = [
        ([f"{mean:.3g}", sample.prompt], context, _largest(own))
        for (mean, sample), context in zip(found.top_samples[feature], own, strict=True)
    ]
    table = marked_table(
        f"Top-activating samples of feature {feature}", ["mean activation", "prompt", "completion"], rows
    )
    return table.model_copy(update={"is_folded": True})
