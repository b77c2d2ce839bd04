"""The pairwise matrix: coefficients by joint condition, with the controls that make its comparisons fair."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.evidence.recordings.recording import NUMERIC_COLUMNS
from octopus_check.explore.pilot import CLUSTER, Record
from octopus_check.explore.screen import COEFFICIENTS
from octopus_check.explore.trials import SURE, ClaimData, Findings, check, judged, trial, write_claim
from octopus_check.run.results import Result
from octopus_check.session import Session
from octopus_check.stats.statements import format_value

MOST_FEATURES = 6
EQUAL_COEFFICIENT, EQUAL_NORM, RANDOM = "singles at equal coefficient", "singles at equal norm", "random directions"


@dataclass(frozen=True)
class Contrast:
    """A joint condition is higher, or lower, than every one of its rivals."""

    joint: str
    against: str
    metric: str
    prompts: str
    at: float
    higher: bool


@dataclass
class Matrix(Findings):
    cells: dict[tuple[str, str, float], dict[str, float]] = field(default_factory=dict)  # by condition, prompts, dose
    partings: list[Contrast] = field(default_factory=list)  # on each side of 0, the nearest dose where one holds


def _name(features: Sequence[int]) -> str:
    return "+".join(map(str, features)) if len(features) > 1 else f"only {features[0]}"


def _design(
    session: Session, study: Path, features: Sequence[int], shared: ClaimData, random: int
) -> tuple[ClaimData, dict[tuple[str, str], list[str]]]:
    """The sweeps, and for each joint condition and kind of control the sweeps that it is compared with."""
    sae = session.features(study)
    joints = list(dict.fromkeys([*itertools.combinations(features, 2), tuple(features)]))
    sweeps = {_name(group): {"features": list(group), **shared} for group in [*((each,) for each in features), *joints]}
    rivals = {}
    for group in joints:
        norm = round(float(np.linalg.norm(sum(map(sae.direction, group)))), 3)
        scaled = {f"only {each} at the norm of {_name(group)}": {"features": {each: norm}, **shared} for each in group}
        sweeps |= scaled
        rivals[_name(group), EQUAL_COEFFICIENT] = [_name([each]) for each in group]
        rivals[_name(group), EQUAL_NORM] = list(scaled)
    if random:
        # A control counts each direction once, so many directions with few samples say the most.
        samples = max(1, shared["samples"] // 4)
        sweeps["random"] = {
            "random": random,
            "match": _name(features),
            "prompts": shared["prompts"],
            "samples": samples,
        }
        rivals[_name(features), RANDOM] = ["random"]
    return sweeps, rivals


def _comparisons(contrast: Contrast, rivals: Sequence[str]) -> Iterator[ClaimData]:
    for rival in rivals:
        pair = [{"sweep": sweep, "at": contrast.at, "prompts": contrast.prompts} for sweep in (contrast.joint, rival)]
        of, over = pair if contrast.higher else pair[::-1]
        name = f"{contrast.metric} on {contrast.prompts} at {contrast.at:g}, {of['sweep']} over {over['sweep']}"
        yield check(
            "exceeds", name, metric=contrast.metric, of=of, over=over, confidence=0.95 if rival == "random" else SURE
        )


def _measures(sweeps: ClaimData, sets: Sequence[str], metric: str) -> Iterator[ClaimData]:
    """Checks that are read for their cells, not their verdicts."""
    for sweep, prompts in itertools.product(sweeps, sets):
        where = {"sweep": sweep, "prompts": prompts}
        for name in dict.fromkeys((metric, "degenerate", *NUMERIC_COLUMNS)):
            yield check(
                "mean" if name in NUMERIC_COLUMNS else "rate",
                f"{name} {sweep} {prompts}",
                metric=name,
                above=0,
                **where,
            )


@takes_python_values
def matrix(
    session: Session,
    study: Where,
    features: Sequence[int],
    *,
    target: str | None = None,
    control: str | None = None,
    metric: str | None = None,
    coefficients: Sequence[float] = COEFFICIENTS,
    scale: Literal["residual", "absolute"] = "residual",
    samples: int = 8,
    random: int = 19,
) -> Matrix:
    """Steer `features` alone, in pairs and together, and write claims where joint steering parts from the rest."""
    session.refresh()
    folder, doses = absolute(study), sorted({0.0, *coefficients})
    if not 2 <= len(set(features)) == len(features) <= MOST_FEATURES:
        raise ClaimError(f"give 2 to {MOST_FEATURES} different features")
    record = (
        Record.find(folder)
        if target and control and metric
        else Record.read(folder, ", or give --target, --control and --metric")
    )
    sets = [name or (getattr(record, role)) for role, name in (("target", target), ("control", control))]
    metric = metric or CLUSTER
    shared = {"coefficients": doses, "scale": scale, "prompts": sets, "samples": samples}
    sweeps, rivals = _design(session, folder, features, shared, random)
    contrasts = {
        (contrast := Contrast(*pair, name, prompts, at, higher)): list(_comparisons(contrast, own))
        for (pair, own), name, prompts, at, higher in itertools.product(
            rivals.items(),
            dict.fromkeys((metric, "degenerate")),
            sets,
            sorted(filter(None, doses), key=abs),
            (True, False),
        )
    }
    document = {"metrics": record.metrics if record and metric == CLUSTER else {}, "sweeps": sweeps}
    measured = trial(
        session, folder, "matrix", document | {"claim": "The matrix", "checks": list(_measures(sweeps, sets, metric))}
    )
    compared = trial(
        session,
        folder,
        "comparisons",
        document
        | {
            "claim": "Joint steering parts from its controls",
            "checks": [each for own in contrasts.values() for each in own],
        },
    )
    results = judged(session, [measured, compared])
    found = Matrix(f"Matrix of features {', '.join(map(str, features))}", trials=[measured])
    for cell in (cell for claim_check in measured.checks for cell in results[claim_check].cells):
        found.cells.setdefault((cell.sweep, cell.prompts[0], cell.coefficient), {})[cell.metric] = cell.mean
    by_name = {claim_check.name: results[claim_check] for claim_check in compared.checks}
    tested = {contrast: [by_name[each["exceeds"]["name"]] for each in own] for contrast, own in contrasts.items()}
    _find_partings(found, tested)
    found.deciding = [claim_check for claim_check in compared.checks if results[claim_check] in found.results]
    for joint, against in rivals:
        if checks := [
            each for c in found.partings if (c.joint, c.against) == (joint, against) for each in contrasts[c]
        ]:
            sentence = f"Steering {joint} together differs from {against}"
            name = f"joint_{joint}_{against}".replace("+", "_").replace(" ", "_")
            found.claims.append(write_claim(session, folder, name, document | {"claim": sentence}, checks))
    found.tables = _tables(found, metric, tested)
    return found


def _find_partings(found: Matrix, tested: dict[Contrast, list[Result]]) -> None:
    seen = set()
    for contrast, results in tested.items():  # doses nearest to 0 come first
        side = contrast.joint, contrast.against, contrast.metric, contrast.prompts, contrast.at > 0
        if side not in seen and all(result.verdict == "holds" for result in results):
            seen.add(side)
            found.partings.append(contrast)
            found.results += results


def _lead(result: Result) -> float:
    """The least that the difference is shown to be."""
    effect = result.effects[0]
    return -np.inf if result.broken_arms or effect.low is None else effect.low


def _parting_rows(found: Matrix, tested: dict[Contrast, list[Result]]) -> Iterator[list[str]]:
    """A contrast is decided by its closest rival. Where none holds, the row has the one that came nearest."""
    closest = {
        contrast: min(own, key=lambda each: (each.verdict == "holds", _lead(each))) for contrast, own in tested.items()
    }
    for (joint, against), group in itertools.groupby(tested, lambda each: (each.joint, each.against)):
        contrasts = list(group)
        parted = [contrast for contrast in contrasts if contrast in found.partings]
        for contrast in parted or [max(contrasts, key=lambda each: _lead(closest[each]))]:
            way = f"{contrast.metric} on {contrast.prompts} is {'higher' if contrast.higher else 'lower'}"
            outcome = f"{way} at {contrast.at:g}" if parted else "not shown to part"
            yield [joint, against, outcome, "; ".join(closest[contrast].evidence_lines)]


def _tables(found: Matrix, metric: str, tested: dict[Contrast, list[Result]]) -> list[Table]:
    names = list(dict.fromkeys((metric, "degenerate", *NUMERIC_COLUMNS)))
    cells = [
        [sweep, prompts, f"{at:g}", *(format_value(values[name], name not in NUMERIC_COLUMNS) for name in names)]
        for (sweep, prompts, at), values in found.cells.items()
    ]
    return [
        Table(
            title="Where joint steering parts from its controls",
            rows=[
                ["joint", "against", "nearest coefficient on each side", "closest comparison"],
                *_parting_rows(found, tested),
            ],
            note="Many comparisons suggested these. The written claims test them on new samples. "
            f"Where most samples of an arm are degenerate, its {metric} is not compared.",
        ),
        Table(title="Matrix", rows=[["condition", "prompts", "coefficient", *names], *cells]),
    ]
