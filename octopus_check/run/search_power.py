"""What a `for_all` could show, for a plan."""

from octopus_check.checks.for_all import ForAll
from octopus_check.evidence.probed_space import ProbedSpace
from octopus_check.evidence.searching import spaces_of
from octopus_check.evidence.view import View
from octopus_check.stats.arms import Tally
from octopus_check.stats.logic import format_value
from octopus_check.stats.search.falsifying import SUSPECTS
from octopus_check.stats.search.observations import Observation, Seen


def search_detects(view: View, check: ForAll, alpha: float) -> tuple[str, bool]:
    """In words, and whether the check can hold at all."""
    if view.store.mode == "lock" or view.is_recorded(check.selection):
        return "a counterexample among the prompts that were run", True
    spaces = list(spaces_of(view, check).values())
    if view.registry[check.metric].is_rate and not all(_can_clear(space, alpha) for space in spaces):
        return "It can be refuted, but cannot hold: each prompt has too few samples for this bound.", False
    if all(space.draws(alpha) is None for space in spaces):
        return f"a counterexample among all {sum(space.space.size for space in spaces):,} prompts", True
    share = format_value(check.failing_below, is_rate=True)
    return f"failures on {share} of the fillings or more; rarer ones only if the metric leads to them", True


def _can_clear(space: ProbedSpace, alpha: float) -> bool:
    """Whether any number of hits would show a prompt to be in the range. A few prompts can have more samples."""
    size = space.size or 1
    if space.space.size <= SUSPECTS and not space.exact:
        size = (space.fresh_size or 0) - size
    cells = (Seen.unbroken(Tally.of_hits(hits, size, size)) for hits in range(size + 1))
    return any(Observation(space.check.allowed, (cell,), space.exact).holds(alpha / 2) for cell in cells)
