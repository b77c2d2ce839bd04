"""Splits files into the conditions that they seem to hold, and joins those into experiments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.references import LocalFile
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.recordings.column_roles import COMPLETION_NAME, DESIGN_NAME, STEERED_WORD, like_completions
from octopus_check.evidence.recordings.recorded_files import with_renamed
from octopus_check.evidence.recordings.rows import Row, as_name, column_names
from octopus_check.evidence.recordings.tables import MOST_CONDITIONS
from octopus_check.explore.importing.columns import dose_column, values_of

BASELINE_WORD = re.compile(
    r"(?<![a-z])(?:baselines?|unsteered|(?:no|non|not)[_ -]?(?:steer|intervention)[a-z]*|original|vanilla|default"
    r"|clean|none|before)(?![a-z])|^base$"
)
ACTED_WORD = re.compile(r"(?<![a-z])(?:add|actadd|interven|patch|edit|after)")
DOSE_IN_NAME = re.compile(
    r"(?<![a-z])(?:co_?ef+[a-z]*|alpha|strength|dose|scale|mult[a-z]*|factor)[_= ]?(-?\d+(?:\.\d+)?)(?![\da-z])"
)


@dataclass(frozen=True, eq=False)
class FileArm:
    """Some rows of a file, with the keys that select them."""

    file: LocalFile
    label: str  # the file's name, and what sets these rows apart within it
    condition: str  # the last of those
    rows: list[Row]
    path: str = ""
    where: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)

    def part(self, condition: str, **changes: object) -> "FileArm":
        return replace(self, label=f"{self.label} {condition}", condition=condition, **changes)  # type: ignore[arg-type]

    @property
    def place(self) -> str:
        return f"{self.file.name}, {self.path}" if self.path else self.file.name

    @property
    def dose_in_name(self) -> float | None:
        found = DOSE_IN_NAME.search(self.condition.lower())
        return float(found[1]) if found else None

    @property
    def is_baseline(self) -> bool:
        return self.dose_in_name == 0 or (self.dose_in_name is None and _names_a_baseline(self.condition))

    @property
    def seems_steered(self) -> bool:
        name = self.label.lower()
        return not self.is_baseline and bool(STEERED_WORD.search(name) or ACTED_WORD.search(name) or self.dose_in_name)


# Arms with the coefficient that each is given. It is None where the rows have their own, or are unsteered.
Experiment = list[tuple[FileArm, float | None]]


def _names_a_baseline(name: str) -> bool:
    return bool(BASELINE_WORD.search(name.lower())) and not STEERED_WORD.search(name.lower())


def arms_of(file: LocalFile, inputs: Inputs) -> list[FileArm]:
    stem, arms = _stem(file.path), []
    paths = inputs.paths_to_rows(file) or [""]
    for path in paths[:MOST_CONDITIONS]:
        whole = FileArm(file, stem, stem, inputs.rows(file, path or None), path)
        if not whole.rows:
            raise ClaimError(f"{file.name} has no rows")
        arms.append(whole.part(path) if len(paths) > 1 else whole)
    return [each for arm in arms for each in _by_column_pair(arm) or _by_condition(arm) or [arm]]


def _stem(path: Path) -> str:
    stem = Path(path.name.removesuffix(".gz")).stem
    # Runs are often told apart by their folders alone, as in baseline/results.json.
    is_generic = re.fullmatch(r"results?|outputs?|generations|completions|samples|data|eval|metrics", stem.lower())
    return f"{path.parent.name} {stem}" if is_generic else stem


def _by_condition(arm: FileArm) -> list[FileArm]:
    """A column such as `condition`, where one of its values is a baseline's."""
    if dose_column(arm.rows):
        return []
    for column in filter(DESIGN_NAME.search, column_names(arm.rows)):
        values = values_of(arm.rows, column)
        if 1 < len(values) <= MOST_CONDITIONS and any(_names_a_baseline(value) for value in values):
            return [
                arm.part(value, where={column: value}, rows=[r for r in arm.rows if as_name(r.get(column)) == value])
                for value in values
            ]
    return []


def _by_column_pair(arm: FileArm) -> list[FileArm]:
    """A row with a text for each condition, such as `baseline_response` and `steered_response`."""
    texts = like_completions(arm.rows)
    conditions = [COMPLETION_NAME.sub("", text) or text for text in texts]
    if len(set(conditions)) < max(2, len(texts)) or not any(map(_names_a_baseline, conditions)):
        return []
    arms = []
    for text, condition in zip(texts, conditions, strict=True):
        affix = re.compile(rf"^{re.escape(condition)}[_.]|[_.]{re.escape(condition)}$")
        own = [column for column in column_names(arm.rows) if column != text and affix.search(column)]
        columns = {affix.sub("", column): column for column in own} | {"completion": text}
        arms.append(arm.part(condition, columns=columns, rows=with_renamed(arm.rows, columns)))
    return arms


def experiments(arms: Sequence[FileArm]) -> Iterator[Experiment]:
    """Arms with the same columns and model, and no doses of their own, are taken for conditions of one experiment."""
    alike: dict[object, list[FileArm]] = {}
    for arm in arms:
        has_doses = not arm.columns and dose_column(arm.rows)
        alike.setdefault(arm if has_doses else _kind(arm), []).append(arm)
    for key, group in alike.items():
        if isinstance(key, FileArm):
            yield [(key, None)]
        else:
            yield from _joined(group)


def _kind(arm: FileArm) -> object:
    return frozenset(column_names(arm.rows)), tuple(values_of(arm.rows, "model"))


def _joined(arms: list[FileArm]) -> Iterator[Experiment]:
    baselines = [arm for arm in arms if arm.is_baseline]
    others = [arm for arm in arms if not arm.is_baseline]
    doses = [arm.dose_in_name for arm in others]
    shared: Experiment = [(baselines[0], 0)] if len(baselines) == 1 and others else []
    for arm in [] if shared else baselines:
        yield [(arm, None)]
    if others and None not in doses and len(set(doses)) == len(doses):
        yield shared + sorted(zip(others, doses, strict=True), key=lambda pair: pair[1] or 0)
        return
    for arm, dose in zip(others, doses, strict=True):
        yield [*shared, (arm, dose or 1)] if shared or arm.seems_steered else [(arm, None)]
