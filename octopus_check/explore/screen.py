"""The shape of each of many features' dose-response."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from octopus_check.claims.claim import Claim, ClaimCheck
from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.explore.definitions import definition
from octopus_check.explore.pilot import Pilot, Record
from octopus_check.explore.risen_words import RisenWord, beyond_noise, candidates
from octopus_check.explore.trials import FOLDER, ClaimData, Findings, check, held, judged, trial, write_claim
from octopus_check.metrics.base import BUILT_IN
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
MARKER, DETECTOR, SHOWN_WORDS = "marker", "incoherent", 3
SENTENCES = {
    SWITCH: "makes `{metric}` rise and then fall with coherence preserved",
    BREAKDOWN: "makes `{metric}` rise and then fall, but only where the text breaks",
    MONOTONIC: "moves `{metric}` monotonically",
    FLAT: f"keeps `{{metric}}` within {100 * TOLERANCE:g} points of its unsteered rate",
}
UNITS = {
    "residual": "multiples of the typical residual norm",
    "absolute": "multiples of the feature's decoder vector",
}


@dataclass
class Screen(Findings):
    classes: dict[int, str] = field(default_factory=dict)
    prevalence: dict[str, tuple[int, float, float]] = field(default_factory=dict)  # count, and its share's interval
    metrics: dict[int, str] = field(default_factory=dict)  # the definition of the one that each class is about
    dose_unit: str = ""
    words: dict[int, list[RisenWord]] = field(default_factory=dict)  # largest rise first; absent if not counted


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
    shared = {"metric": metric, "coherence": DETECTOR, "confidence": confidence}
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
    if metric:
        _require_rate(session, folder, metric, sweep, record)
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
        metrics={feature: definition(claim.registry, metric or MARKER) for feature, claim in trials.items()},
        dose_unit=UNITS[scale],
    )
    found.words, uncounted = _risen_words(session, trials, results)
    remarks = dict.fromkeys(chosen, "no lemma is in 3 of its 5 top samples")
    for feature, claim in trials.items():
        name, holding = _calibrated_class(held(claim, results), len(doses))
        found.classes[feature] = _paper_class_of(claim, results) if rule == "paper" else name
        remarks[feature] = _remark([results[claim_check] for claim_check in claim.checks])
        if holding:
            document = documents[feature] | {"claim": _sentence(found, feature, name, metric or MARKER, doses)}
            found.results += [result for _, result in holding]
            found.claims.append(
                write_claim(session, folder, f"feature_{feature}", document, [each for each, _ in holding])
            )
    note = "The paper's rule reads point estimates." if rule == "paper" else _why_undecided(confidence)
    found.tables = [
        _prevalence(found, metric, rule, note),
        _features(found, metric, markers, remarks, doses),
        _words(found, uncounted),
    ]
    return found


def _require_rate(session: Session, study: Path, metric: str, sweep: ClaimData, record: Record | None) -> None:
    """The classes' margin is in points of a rate, which says nothing of a number."""
    unsteered = {"prompts": sweep["prompts"], "samples": 1}
    registry = session.define_sweep(study / FOLDER, unsteered, metrics=record.metrics if record else {}).registry
    if metric in {*registry.defined, *BUILT_IN} and not registry[metric].is_rate:
        raise ClaimError(
            f"`screen` classes rates, and {metric!r} is a number. Under the study's `metrics`, define a yes/no one "
            f"such as `high: {{metric: {metric}, above: THRESHOLD}}`, and screen that"
        )


def _risen_words(
    session: Session, trials: Mapping[int, Claim], results: Mapping[ClaimCheck, Result]
) -> tuple[dict[int, list[RisenWord]], dict[int, str]]:
    """Each feature's words, or else why they were not counted."""
    counted, uncounted = {}, {}
    for feature, claim in trials.items():
        if any(results[claim_check].verdict == "error" for claim_check in claim.checks):
            continue  # its samples may be missing, and asking for them would generate them
        try:
            own = candidates(session, claim.sweeps["dose"], DETECTOR)
        except ClaimError as error:  # the classes stand without spaCy, unless their metric needs it
            uncounted[feature] = str(error)
            continue
        if own is None:
            uncounted[feature] = "most steered samples are broken at each coefficient"
        else:
            counted[feature] = own
    return beyond_noise(counted), uncounted


def _sentence(found: Screen, feature: int, name: str, metric: str, doses: Sequence[float]) -> str:
    sentence = (
        f"Feature {feature} {SENTENCES[name].format(metric=metric)}, at coefficients {_listed(doses)} "
        f"({found.dose_unit}). `{metric}` is {found.metrics[feature]}"
    )
    if words := ", ".join(each.text for each in found.words.get(feature, [])[:SHOWN_WORDS]):
        # A report prints this beside a verdict, which is not about the words.
        sentence += f". Not tested here, and picked from many: the nouns that rose most in the screen were {words}"
    return sentence


def _listed(doses: Sequence[float]) -> str:
    return ", ".join(f"{at:g}" for at in doses)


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
    metric = marker if isinstance(marker, str) else MARKER
    metrics: ClaimData = {} if isinstance(marker, str) else {MARKER: {"lemmas": marker}}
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


def _prevalence(found: Screen, metric: str | None, rule: str, note: str) -> Table:
    total, counts = len(found.classes), Counter(found.classes.values())
    for name in (SWITCH, BREAKDOWN, *((EITHER,) if rule == "paper" else (MONOTONIC, FLAT)), UNDECIDED):
        share = np.asarray(counts[name] / total)
        low, high = (float(share + side * clopper_pearson(share, np.asarray(total), 0.025, side)) for side in (-1, 1))
        found.prevalence[name] = counts[name], low, high
    prevalence = [
        [name, f"{k}/{total}", f"{low:.0%} to {high:.0%}"] for name, (k, low, high) in found.prevalence.items()
    ]
    about = f"`{metric}`" if metric else "each feature's marker"
    heading = [f"class, for {about}", "features", "95% interval"]
    return Table(title="Prevalence", rows=[heading, *prevalence], note=note)


def _features(
    found: Screen, metric: str | None, markers: dict[int, list[str]], remarks: dict[int, str], doses: Sequence[float]
) -> Table:
    heading = ["feature", "class", "metric" if metric else MARKER, f"rate at {_listed(doses)}"]
    rows = [
        [str(feature), name, metric or ", ".join(markers[feature]), remarks[feature]]
        for feature, name in found.classes.items()
    ]
    about = (
        f"`{metric}`, which is {next(iter(found.metrics.values()))}"
        if metric
        else "the marker, which is whether a sample has any of the nouns in its row"
    )
    note = f"A class is only about {about}. Steering may change other things. Coefficients are {found.dose_unit}."
    return Table(title="Features", rows=[heading, *rows], note=note)


def _words(found: Screen, uncounted: Mapping[int, str]) -> Table:
    """A row for each row of the features, so that a terminal shows the same ones of both."""
    rows = []
    for feature in found.classes:
        own = [each.text for each in found.words.get(feature, [])[:SHOWN_WORDS]]
        instead = "none beyond noise" if feature in found.words else "not counted"
        rows.append([str(feature), *(own or [instead])])
    width = max(map(len, rows), default=2)
    heading = ["feature", "most", "second", "third"][:width]
    if any(found.words.values()):
        example = next(own[0].word for own in found.words.values() if own)
        note = (
            "Samples with the noun: unsteered, then steered at that coefficient, where broken ones count as lacking "
            "it. These are descriptive, and picked from many. To test one, claim on another seed that "
            f"`{{lemmas: [{example}]}}` at that coefficient `exceeds` its rate at 0."
        )
    else:
        note = "Steering may have changed the text in other ways, or by less than these prompts can show."
    note += "".join(f" Not counted: {why}." for why in dict.fromkeys(uncounted.values()))
    rows = [row + [""] * (width - len(row)) for row in rows]
    return Table(title="Nouns that rose most", rows=[heading, *rows], note=note)
