"""Refuses samples that their steering never touched, since any claim of no effect would hold on them."""

from collections.abc import Callable, Iterable, Sequence

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.requests import Cell, Edit, Exchange, Generated
from octopus_check.datatypes.samples import Point
from octopus_check.evidence.live import LiveSweep
from octopus_check.evidence.lock_cells import Cells
from octopus_check.studies.resolved_sweeps import Sweep

UNCHANGED = 1e-6  # a norm ratio or a cosine this near to 1 is 1, in float32


def require_effect(sweep: LiveSweep, points: Iterable[Point], size: int | None) -> None:
    """At each coefficient, the steering must have changed the residual in some sample of these cells."""
    steered = [point for point in points if sweep.cell(point).edits]
    for coefficient, own in must_each_act(sweep.sweep, steered):
        if cause := _why_unsteered([sweep.cell(point) for point in own], sweep.count(size), sweep.runtime):
            raise ClaimError(f"steering did not take effect in sweep {sweep.sweep.name!r} at {coefficient:g}: {cause}")


def must_each_act(sweep: Sweep, points: Iterable[Point]) -> list[tuple[float, list[Point]]]:
    """The cells of each coefficient. A population's clamps are taken one by one, since a feature may never fire."""
    by_feature = bool(sweep.spec.each_feature) and any(each.spec.mode == "clamp" for each in sweep.interventions)
    groups: dict[tuple[float, int], list[Point]] = {}
    for point in points:
        groups.setdefault((point.coefficient, point.direction if by_feature else 0), []).append(point)
    return [(coefficient, own) for (coefficient, _), own in groups.items()]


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
        return "the reconstruction equals the activations wherever it is spliced in"
    return "the residual stream has nothing along the ablated directions"


def idle_clamp(features: Sequence[int], result: str) -> str:
    return (
        f"clamping feature(s) {', '.join(map(str, features))} changed no position that {result} depends on. "
        "To switch features off, use prompts on which they are active; the first position is never clamped"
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
