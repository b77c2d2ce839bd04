"""What a verdict says of a sweep's intervention, where the check's own words do not show it."""

from octopus_check.evidence.origin import Origin
from octopus_check.run.examples import shortened
from octopus_check.studies.resolved_sweeps import Sweep

MOST_LISTED = 60  # the HTML and JSON reports have them all


def steering_notes(sweep: Sweep, origin: Origin) -> list[str]:
    notes = []
    if sweep.system is not None:
        notes.append(f"Sweep {sweep.name!r} has the system prompt {shortened(sweep.system)!r}.")
    for each in (sweep.spec, *sweep.spec.also):
        if each.vector and (fit := each.vector.mean_difference):
            of, over = ", ".join(fit.of), ", ".join(fit.over)
            notes.append(f"Sweep {sweep.name!r} steers along the mean on {of} minus the mean on {over}.")
    if origin.features:
        notes.append(f"Sweep {sweep.name!r} has the features {_listed(origin.features, sweep.directions_in_a_cell)}.")
    return notes


def _listed(features: tuple[int, ...], together: int) -> str:
    groups = ["+".join(map(str, features[start : start + together])) for start in range(0, len(features), together)]
    more = f" and {len(groups) - MOST_LISTED} more" if len(groups) > MOST_LISTED else ""
    return ", ".join(groups[:MOST_LISTED]) + more
