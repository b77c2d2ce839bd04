"""What a reader must know before relying on a check that holds. Reports print these beside every verdict."""

from octopus_check.checks.figures import Reported
from octopus_check.evidence.view import View
from octopus_check.run.design_notes import plural, unit_name


def caveats_of(view: View) -> list[str]:
    return [*_scope(view), *_waivers(view)]


def _scope(view: View) -> list[str]:
    check, unit = view.bound.check, unit_name(view)
    if isinstance(check, Reported):
        return ["the figures are the authors' own, and were not measured again"]
    if check.pooled and check.unit != "sample":  # a printed figure is about its own prompts in any case
        return []
    if any(len(view.unit_names(selection)) == 1 for selection in check.selections().values()):
        return [f"the verdict is about one {unit} only"]
    return [f"the verdict is about these {plural(unit)} only (`unit: sample`)"] if check.pooled else []


def _waivers(view: View) -> list[str]:
    check = view.bound.check
    waivers = [f"broken text counts as evidence: {check.allow_incoherent}"] if check.allow_incoherent else []
    differs = check.model_dump(include={"differs"}, exclude_none=True).get("differs") or {}
    if isinstance(differs, str):
        return [*waivers, f"what is compared may differ: {differs}"]
    return waivers + [f"the arms may differ in {key}: {reason}" for key, reason in differs.items()]
