"""The shape of each of many features' dose-response."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.explore.pilot import Pilot, Record
from octopus_check.explore.trials import ClaimData, Findings, check, held, judged, trial, write_claim
from octopus_check.report.page.data import Table
from octopus_check.run.advice import where_to_get_prompts
from octopus_check.run.results import Result
from octopus_check.session import Session
from octopus_check.stats.intervals import clopper_pearson, never_drawn

COEFFICIENTS = (-0.6, -0.3, 0.0, 0.3, 0.6)
SWITCH, BREAKDOWN, MONOTONIC, FLAT, UNDECIDED = "coherent mode switch", "breakdown", "monotonic", "flat", "undecided"
EITHER = "monotonic or flat"
TESTS = 5  # for each feature: a switch, a breakdown, two directions of monotonic, and flat
TOP_SAMPLES, MARKER_SAMPLES = 5, 3
NLL_FACTOR, TOLERANCE = 2, 0.2
SENTENCES = {
    SWITCH: "is non-monotonic with coherence preserved",
    BREAKDOWN: "has an inverted U that is only degeneration",
    MONOTONIC: "moves its marker monotonically",
    FLAT: "leaves its marker as it is",
}


@dataclass
class Screen(Findings):
    classes: dict[int, str] = field(default_factory=dict)
    prevalence: dict[str, tuple[int, float, float]] = field(default_factory=dict)  # count, and its share's interval


def paper_class(marker: Mapping[float, float], loops: Mapping[float, float], nll: Mapping[float, float]) -> str:
    """The revised paper's rule, on point estimates by coefficient. A missing NLL is never coherent."""
    ceiling = NLL_FACTOR * nll.get(0, np.nan)
    dropped = (at for at, rate in marker.items() if at and max(marker.values()) - rate >= 0.3 - 1e-9)
    if any(loops[at] < 0.1 and nll.get(at, np.nan) < ceiling for at in dropped):
        return SWITCH
    return BREAKDOWN if max(loops.values()) >= 0.5 else EITHER


def _markers(session: Session, pilot: Pilot, features: Sequence[int]) -> dict[int, list[str]]:
    markers = {}
    for feature, top in pilot.most_active(features, TOP_SAMPLES).items():
        counts = session.noun_counts([sample for _, sample in top])
        markers[feature] = sorted(
            lemma for lemma, count in counts.items() if count >= MARKER_SAMPLES and lemma.isalpha()
        )
    return markers


def _shape_checks(metric: str, doses: Sequence[float], confidence: float) -> list[ClaimData]:
    shared = {"metric": metric, "coherence": "incoherent", "confidence": confidence}
    return [
        check("non_monotonic", SWITCH, **shared),
        check("breakdown", BREAKDOWN, **shared),
        *(check("monotonic", f"{MONOTONIC} {way}", direction=way, **shared) for way in ("increasing", "decreasing")),
        *(
            check("equivalent", f"{FLAT} at {at:g}", of={"at": at}, to={"at": 0}, within=TOLERANCE, **shared)
            for at in doses
            if at
        ),
    ]


def _calibrated_class(
    holding: list[tuple[ClaimData, Result]], doses: int
) -> tuple[str, list[tuple[ClaimData, Result]]]:
    for name in SENTENCES:
        own = [(written, result) for written, result in holding if result.name.startswith(name)]
        if own and (name != FLAT or len(own) == doses - 1):
            return name, own
    return UNDECIDED, []


def _paper_class_of(claim: Claim, results: dict[ClaimCheck, Result]) -> str:
    marker, loops, nll = (
        {cell.coefficient: cell.mean for cell in results[claim_check].cells} for claim_check in claim.checks[-3:]
    )
    return paper_class(marker, loops, nll) if marker and loops else UNDECIDED


@takes_python_values
def screen(
    session: Session,
    study: Where,
    *,
    top: int = 50,
    features: Sequence[int] = (),
    prompts: Sequence[str] = (),
    metric: str | None = None,
    coefficients: Sequence[float] = COEFFICIENTS,
    scale: Literal["residual", "absolute"] = "residual",
    samples: int = 8,
    rule: Literal["calibrated", "paper"] = "calibrated",
    correction: bool = True,
) -> Screen:
    """Class the `top` discovered features (or `features`), and write a claim for each that is decided."""
    session.refresh()
    folder, doses = absolute(study), sorted({0.0, *coefficients})
    if len(doses) < 3:
        raise ClaimError("a shape needs at least two coefficients other than 0")
    record = (
        None if features and prompts and metric else Record.read(folder, ", or give --features, --prompts and --metric")
    )
    if record and not features and len(record.features) < top:
        raise ClaimError(f"discovery kept {len(record.features)} features; run it with --top {top}, or screen fewer")
    chosen = list(dict.fromkeys(features or (record.features[:top] if record else ())))
    markers = _markers(session, Pilot(session, folder, record), chosen) if record and not metric else {}
    sweep: ClaimData = {
        "coefficients": doses,
        "scale": scale,
        "prompts": list(prompts or ([record.target, record.control] if record else ())),
        "samples": samples,
    }
    confidence = round(1 - 0.05 / (TESTS * len(chosen)), 8) if correction else 0.95
    documents = {
        feature: _document(feature, sweep, metric or markers[feature], record, confidence, rule)
        for feature in chosen
        if metric or markers[feature]
    }
    trials = {
        feature: trial(session, folder, f"feature {feature}", document) for feature, document in documents.items()
    }
    results = judged(session, trials.values(), strict=False)
    found = Screen(
        f"Screen of {len(chosen)} feature{'s' * (len(chosen) > 1)}",
        classes=dict.fromkeys(chosen, UNDECIDED),
        trials=list(trials.values()),
    )
    remarks = dict.fromkeys(chosen, "no lemma is in 3 of its 5 top samples")
    for feature, claim in trials.items():
        name, holding = _calibrated_class(held(claim, results), len(doses))
        found.classes[feature] = _paper_class_of(claim, results) if rule == "paper" else name
        remarks[feature] = _remark([results[claim_check] for claim_check in claim.checks])
        if holding:
            document = documents[feature] | {"claim": f"Feature {feature} {SENTENCES[name]}"}
            found.results += [result for _, result in holding]
            found.claims.append(
                write_claim(session, folder, f"feature_{feature}", document, [each for each, _ in holding])
            )
    note = "The paper's rule reads point estimates." if rule == "paper" else _why_undecided(confidence)
    listed = {feature: metric or ", ".join(markers[feature]) for feature in chosen}
    found.tables = [_prevalence(found, rule, note), _features(found, listed, remarks, doses)]
    return found


def _remark(results: Sequence[Result]) -> str:
    """A feature's rate at each coefficient, marked where the text is broken; or its error."""
    if errors := [result for result in results if result.verdict == "error"]:
        return errors[0].grounds[0]
    monotonic = next(result for result in results if result.check == "monotonic")
    broken = {cell.coefficient for cell in monotonic.broken_arms}
    return "  ".join(f"{cell.mean:.0%}{' (broken)' * (cell.coefficient in broken)}" for cell in monotonic.cells)


def _why_undecided(confidence: float) -> str:
    prompts = next(count for count in itertools.count(1) if never_drawn(count, 1 - confidence) < TOLERANCE)
    return (
        f"An undecided feature may belong to any class. At this screen's confidence it takes at least {prompts} "
        f"prompts to show that two coefficients are within {100 * TOLERANCE:g} points. {where_to_get_prompts()}"
    )


def _document(
    feature: int,
    sweep: ClaimData,
    marker: str | list[str],
    record: Record | None,
    confidence: float,
    rule: str,
) -> ClaimData:
    metric = marker if isinstance(marker, str) else "marker"
    metrics: ClaimData = {} if isinstance(marker, str) else {"marker": {"lemmas": marker}}
    metrics |= {name: each for name, each in (record.metrics if record else {}).items() if name == metric}
    checks = _shape_checks(metric, sweep["coefficients"], confidence)
    if rule == "paper":  # read for their cells, not their verdicts
        checks += [check("rate", f"paper {name}", metric=name, below=0.5) for name in (metric, "loops")]
        checks += [check("mean", "paper nll", metric="nll", above=0)]
    return {
        "claim": f"Feature {feature}",
        "metrics": metrics,
        "sweeps": {"dose": {"features": [feature], **sweep}},
        "checks": checks,
    }


def _prevalence(found: Screen, rule: str, note: str) -> Table:
    total, counts = len(found.classes), Counter(found.classes.values())
    for name in (SWITCH, BREAKDOWN, *((EITHER,) if rule == "paper" else (MONOTONIC, FLAT)), UNDECIDED):
        share = np.asarray(counts[name] / total)
        low, high = (float(share + side * clopper_pearson(share, np.asarray(total), 0.025, side)) for side in (-1, 1))
        found.prevalence[name] = counts[name], low, high
    prevalence = [
        [name, f"{k}/{total}", f"{low:.0%} to {high:.0%}"] for name, (k, low, high) in found.prevalence.items()
    ]
    return Table(title="Prevalence", rows=[["class", "features", "95% interval"], *prevalence], note=note)


def _features(found: Screen, markers: dict[int, str], remarks: dict[int, str], doses: Sequence[float]) -> Table:
    heading = ["feature", "class", "marker", f"rate at {', '.join(f'{at:g}' for at in doses)}"]
    rows = [[str(feature), name, markers[feature], remarks[feature]] for feature, name in found.classes.items()]
    return Table(title="Features", rows=[heading, *rows])
