"""Refuses samples that their steering never touched, since any claim of no effect would hold on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.readings import Passage
from octopus_check.datatypes.requests import Cell, Edit, Exchange, Generated, only_add, why_rounded_away
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.lock_cells import Cells
from octopus_check.studies.resolved_sweeps import Sweep

UNCHANGED = 1e-6  # a norm ratio or a cosine this near to 1 is 1, in float32
FIRST_TRY = 8  # cells. Steering mostly shows in the first few, and then the others need no pass
FIRST_POSITION = "The first position is left alone, so a word that stands there needs `bos: true` before it"
Group = TypeVar("Group")
WhyIdle = Callable[[list[Point]], str | None]  # why the steering did nothing in any of some cells, if it did not


def require_effect(sweep: Sweep, points: Iterable[Point], why_idle: WhyIdle) -> None:
    """At each coefficient, the steering must have acted in some of these cells."""
    for coefficient, own in _steered(sweep, points, lambda point: point.coefficient).items():
        if cause := why_idle(own):
            raise ClaimError(f"steering did not take effect in sweep {sweep.name!r} at {coefficient:g}: {cause}")


def idle_directions(sweep: Sweep, points: Iterable[Point], why_idle: WhyIdle) -> list[int]:
    """Those that did nothing at some coefficient, as a feature that is switched off does if it never fires."""
    by_direction = _steered(sweep, points, lambda point: (point.direction, point.coefficient))
    return sorted({direction for (direction, _), own in by_direction.items() if why_idle(own)})


def _steered(sweep: Sweep, points: Iterable[Point], key: Callable[[Point], Group]) -> dict[Group, list[Point]]:
    groups: dict[Group, list[Point]] = {}
    for point in points:
        if sweep.edits_at(point.coefficient):
            groups.setdefault(key(point), []).append(point)
    return groups


def why_lost(passages: Sequence[Passage], runtime: Runtime) -> str | None:
    """For edits that follow the activations. float32 loses only what `UNCHANGED` refuses.

    The median of the tokens that they act on decides. In a sum, one attention sink would hide all the others.
    """
    own = [each for each in passages if each.model.dtype != "float32" and not only_add(each.edits)]
    intended, lost = np.concatenate([np.zeros((0, 2)), *runtime.backend.readings.rounding(own)]).T
    if not (acted := intended > 0).any():
        return None
    return why_rounded_away(1, float(np.median(lost[acted] / intended[acted])), own[0].model.dtype)


def why_idle_in_samples(sweep: LiveSweep, size: int | None, points: list[Point]) -> str | None:
    cells, runtime = [cell for cell in map(sweep.cell, points) if cell.edits], sweep.runtime

    def first_sample(cell: Cell) -> Passage:
        tokens = cell.prompt + runtime.generation.samples(cell.key, sweep.count(size))[0].tokens[:-1]
        return Passage(cell.model, tokens, len(cell.prompt), 0, cell.edits)

    def lost(own: list[Cell]) -> str | None:
        return why_lost(list(map(first_sample, own)), runtime)

    if not cells:
        return None
    return (lost(cells[:FIRST_TRY]) and lost(cells)) or _why_unsteered(cells, sweep.count(size), runtime)


def never_steered(sweep: Sweep, points: Iterable[Point], cells_of: Callable[[str], Cells]) -> bool:
    """Whether a lock's own geometry shows a coefficient at which these cells were generated as if unsteered."""
    steered = [point for point in points if point.coefficient]
    if sweep.spec.recorded or not (steered and sweep.generates and _may_do_nothing(sweep)):
        return False
    geometry = [cells_of(name).tallies for name in ("norm_ratio", "cosine")]
    moved: dict[float, bool] = {}
    for point in steered:
        tallies = [each.get(point) for each in geometry]
        still = all(tally and abs(tally.mean - 1) <= UNCHANGED for tally in tallies)
        moved[point.coefficient] = moved.get(point.coefficient, False) or not still
    return not all(moved.values())


def _may_do_nothing(sweep: Sweep) -> bool:
    """Geometry cannot tell a tiny dose from none, or see a clamp early in the prompt, so those are not doubted."""
    interventions = [each.spec for each in sweep.interventions]
    if any(each.mode == "clamp" for each in interventions):
        return False
    directions = sum(len(each.features) if each.features else 1 for each in interventions)
    return directions > 1 or any(each.positions == "completion" or each.mode == "ablate" for each in interventions)


def _why_unsteered(cells: Sequence[Cell], count: int, runtime: Runtime) -> str | None:
    def samples() -> Iterable[Generated]:
        return (sample for cell in cells for sample in runtime.generation.samples(cell.key, count))

    edits = cells[0].edits
    if any(edit.positions == "completion" for edit in edits) and all(len(each.tokens) == 1 for each in samples()):
        return (
            "`positions: completion` acts from the second new token on, and every sample ends at its first. "
            "Steer `all` positions, or let the model write more"
        )
    if any(edit.mode == "add" for edit in edits) or any(map(_moved, samples())):
        return None
    clamps: dict[Edit, list[Cell]] = {}  # they differ where features are taken one at a time
    for cell in cells:
        for edit in (edit for edit in cell.edits if edit.mode == "clamp"):
            clamps.setdefault(edit, []).append(cell)
    if any(_changes_a_prompt(clamp, own, runtime) for clamp, own in clamps.items()):
        return None
    if features := sorted({feature for clamp in clamps for feature in clamp.features}):
        return idle_clamp(features, "the output")
    if any(edit.mode == "reconstruct" for edit in edits):
        return f"the reconstruction equals the activations wherever it is spliced in. {FIRST_POSITION}"
    return f"the residual stream has nothing along the ablated directions. {FIRST_POSITION}"


def idle_clamp(features: Sequence[int], result: str) -> str:
    return (
        f"clamping feature(s) {', '.join(map(str, features))} changed no position that {result} depends on. "
        f"To switch features off, use prompts on which they are active. {FIRST_POSITION}"
    )


def _moved(sample: Generated) -> bool:
    return max(abs(sample.norm_ratio - 1), abs(sample.cosine - 1)) > UNCHANGED


def _changes_a_prompt(clamp: Edit, cells: Sequence[Cell], runtime: Runtime) -> bool:
    """A sample's geometry starts at its prompt's last token, so the earlier ones are encoded here."""
    assert clamp.sae is not None
    prompts = [Exchange(cell.prompt[:1], cell.prompt[1:]) for cell in cells if len(cell.prompt) > 1]
    # No block attends to the last one's output.
    is_read_later = clamp.hook.layer < runtime.backend.facts(cells[0].model).layers - 1
    if clamp.positions == "completion" or not prompts or not is_read_later:
        return False
    if any(clamp.levels):
        return True
    rows = runtime.backend.mean_activations(cells[0].model, clamp.sae, prompts)
    return any(set(clamp.features) & set(row["feature"].tolist()) for row in rows)
