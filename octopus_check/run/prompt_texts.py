"""The words by which reports name and quote a check's prompts, or its other units."""

from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.errors import contained
from octopus_check.evidence.view import View


def unit_name(view: View) -> str:
    """What the check's units are called: prompts, unless a recording names others."""
    return next((sweep.spec.unit for sweep in sweeps_of(view.claim_check)), "prompt")


def control_name(view: View) -> str:
    """What the members of the check's random control are called, in the plural."""
    picked = map(view.pick, view.claim_check.check.selections().values())
    return plural(next((each.member for each in picked if each.is_control), "random direction"))


def plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{noun}s"


def texts_at_hand(view: View) -> dict[str, str]:
    """By their ids. The lock has only ids, and nothing is downloaded for a note, so some may be absent."""
    inputs = view.store.inputs
    texts: dict[str, str] = {}
    for sweep in sweeps_of(view.claim_check):
        for prompts in filter(inputs.has_texts, sweep.prompts.values()):
            with contained(f"reading the prompts of sweep {sweep.name!r} for a note"):
                texts |= {prompt.id: prompt.text for prompt in inputs.prompts(prompts)}
    return texts
