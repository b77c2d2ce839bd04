"""What a reader must know before relying on a check that holds. Reports print these beside every verdict."""

from collections.abc import Iterator

from octopus_check.checks.base import Check
from octopus_check.checks.fairness import Differs
from octopus_check.checks.figures import Reported
from octopus_check.checks.guard import guarded_arms
from octopus_check.evidence.view import View
from octopus_check.metrics import damage
from octopus_check.run.design_notes import plural, unit_name
from octopus_check.stats.logic import format_value

STRICT_DETECTORS = ("degenerate", "incoherent", damage.NAME)


def caveats_of(view: View) -> list[str]:
    return [*_scope(view), *_leniencies(view), *_differences(view)]


def _scope(view: View) -> list[str]:
    check, unit = view.bound.check, unit_name(view)
    if isinstance(check, Reported):
        return ["the figures are the authors' own, and were not measured again"]
    if check.pooled and check.unit != "sample":  # a printed figure is about its own prompts in any case
        return []
    if any(len(view.unit_names(selection)) == 1 for selection in check.selections().values()):
        return [f"the verdict is about one {unit} only"]
    return [f"the verdict is about these {plural(unit)} only (`unit: sample`)"] if check.pooled else []


def _leniencies(view: View) -> Iterator[str]:
    check = view.bound.check
    if check.allow_incoherent:
        yield f"broken text counts as evidence: {check.allow_incoherent}"
    elif check.given("coherence") and check.coherence not in STRICT_DETECTORS and guarded_arms(check, view):
        yield f"broken text is only what `{check.coherence}` flags"
    if check.confidence < Check.model_fields["confidence"].default:
        yield f"the confidence is only {format_value(check.confidence, is_rate=True)}"


def _differences(view: View) -> list[str]:
    differs = getattr(view.bound.check, "differs", None)
    if isinstance(differs, Differs):
        return [f"the arms may differ in {key}: {reason}" for key, reason in differs if reason]
    return [f"what is compared may differ: {differs}"] if isinstance(differs, str) else []
