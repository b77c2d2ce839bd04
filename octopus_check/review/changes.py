"""What a review found, as plain data, and how it is read off a pair of checks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from octopus_check.claims.prompts.pairs import written_details
from octopus_check.claims.rounds import sweeps_of
from octopus_check.review.between_files import ALPHA, tally_of
from octopus_check.review.pairing import CheckPair
from octopus_check.review.sides import Judged, Side
from octopus_check.review.strictness import ruling_on
from octopus_check.review.trees import FileContent, Keys, Pinned, PromptList, differences, value_text
from octopus_check.run.auditing import has_moved, is_within_rounding
from octopus_check.run.results import CellResult
from octopus_check.run.results import value_text as cell_text

ChangeKind = Literal["invalid", "removed", "easier", "unknown", "verdict", "moved", "added", "stricter", "renamed"]
HARMLESS: tuple[ChangeKind, ...] = ("added", "stricter", "renamed")
UNNAMED_SECTIONS = ("check", "settings", "files")  # their keys are shown as files write them


@dataclass(frozen=True)
class ReviewedChange:
    kind: ChangeKind
    what: str = ""
    before: str = ""
    after: str = ""
    why: str = ""


@dataclass
class Review:
    """Each change is listed once, with all the checks that it touches."""

    ref: str
    commit: str
    compared: int  # checks that both sides have
    unjudged: int = 0  # of those, the ones with no verdict on either side
    changes: dict[ReviewedChange, list[str]] = field(default_factory=dict)

    def note(self, change: ReviewedChange, check: str) -> None:
        checks = self.changes.setdefault(change, [])
        if check not in checks[-1:]:
            checks.append(check)

    def of_kind(self, kind: ChangeKind) -> dict[ReviewedChange, list[str]]:
        return {change: checks for change, checks in self.changes.items() if change.kind == kind}

    @property
    def may_be_looser(self) -> bool:
        return any(change.kind not in HARMLESS for change in self.changes)


def term_changes(old: Judged, new: Judged) -> Iterator[ReviewedChange]:
    for keys, before, after in differences(old.terms, new.terms):
        effect, why = ruling_on(new.claim_check.check, keys, before, after)
        if keys[0] == "check" and keys[-1] == "sweep" and isinstance(before, int) and isinstance(after, int):
            before, after = old.sweep_names[before], new.sweep_names[after]
        texts = [(_place(keys, old, new), value_text(before), value_text(after))]
        if isinstance(before, PromptList) and isinstance(after, PromptList):
            texts = list(_prompt_changes(texts[0][0], before, after)) or texts
        yield from (ReviewedChange(effect, *each, why) for each in texts if effect != "cosmetic")
    for name, version in old.versions.items():
        if new.versions.get(name, version) != version:
            yield ReviewedChange(
                "unknown", name, version[:12], new.versions[name][:12], "measured with another version"
            )


def file_changes(old: Judged, new: Judged, sides: tuple[Side, Side]) -> Iterator[ReviewedChange]:
    """Either lock may name the file, since one that was updated no longer lists what is gone."""
    for name in sorted(old.outside_files | new.outside_files):
        paths = (side.root / name for side in sides)
        before, after = (FileContent(path.name, path) if path.is_file() else None for path in paths)
        if before != after:
            yield ReviewedChange("easier", name, value_text(before), value_text(after), "a metric uses this file")


def _place(keys: Keys, old: Judged, new: Judged) -> str:
    if keys[0] == "sweeps":
        names = dict(enumerate(old.sweep_names)) | dict(enumerate(new.sweep_names))
        keys = ("sweeps", names[keys[1]], *keys[2:])
    return ".".join(str(key) for key in keys[keys[0] in UNNAMED_SECTIONS :] if key != "")


def _prompt_changes(place: str, before: PromptList, after: PromptList) -> Iterator[tuple[str, str, str]]:
    """A prompt that keeps its text is named by what has changed in it, such as its foils."""
    gone, new = before.lacking_in(after), after.lacking_in(before)
    edited: dict[str, list[tuple[str, Any, Any]]] = {}
    for text in (text for text in gone if text in new):
        for keys, old, now in differences(written_details(gone[text]), written_details(new[text])):
            edited.setdefault(".".join(keys), []).append((text, old, now))
    for key, [(text, old, now), *others] in edited.items():
        yield f"{place}: {key} of {text[:60]!r}{_more(len(others))}", _as_written(old), _as_written(now)
    named = {text for own in edited.values() for text, _, _ in own}
    parts = [(word, [text for text in own if text not in named]) for word, own in (("without", gone), ("with", new))]
    if details := [f"{word} {texts[0][:60]!r}" + _more(len(texts) - 1) for word, texts in parts if texts]:
        yield place, str(before), f"{after}, {'; '.join(details)}"


def _as_written(value: object) -> str:
    return value_text(None) if value is None else repr(value)


def _more(count: int) -> str:
    return f" and {count:,} more" if count else ""


def verdict_change(old: Judged, new: Judged, sides: tuple[Side, Side]) -> ReviewedChange | None:
    if old.verdict == new.verdict:
        return None
    errors = [
        side.from_root(check.result.grounds[0])
        for side, check in zip(sides, (old, new), strict=True)
        if check.result and check.verdict == "error"
    ]
    return ReviewedChange("verdict", "", old.verdict, new.verdict, "".join(errors))


def _cells(check: Judged) -> dict[object, CellResult]:
    """By their place in the check, which outlasts a renamed sweep or prompt set."""
    seen: Counter[object] = Counter()
    cells: dict[object, CellResult] = {}
    for cell in check.result.cells if check.result else ():
        key = [sweep.name for sweep in sweeps_of(check.claim_check)].index(cell.sweep), cell.metric, cell.coefficient
        cells[key, seen[key]] = cell
        seen[key] += 1
    return cells


def _cell_pairs(old: Judged, new: Judged) -> Iterator[tuple[str, CellResult, CellResult]]:
    earlier = _cells(old)
    for key, cell in _cells(new).items():
        if key in earlier:
            yield (
                f"{cell.metric} in {cell.sweep} at {cell.coefficient:g} on {', '.join(cell.prompts)}",
                earlier[key],
                cell,
            )


def _has_moved(check: Judged, before: CellResult, after: CellResult, alpha: float) -> bool:
    sweep = next(each for each in sweeps_of(check.claim_check) if each.name == after.sweep)
    is_sampled = sweep.generates and not sweep.spec.id  # not a value that is read, or that a table gives
    return has_moved(
        tally_of(before), tally_of(after), alpha=alpha if is_sampled else None, allows_rounding=not is_sampled
    )


def moved_effects(pairs: Sequence[CheckPair]) -> Iterator[tuple[ReviewedChange, str]]:
    cells = [(new, *each) for old, new in pairs for each in _cell_pairs(old, new)]
    alpha = ALPHA / max(len({(check.file, name) for check, name, _, _ in cells}), 1)
    for check, name, before, after in cells:
        if _has_moved(check, before, after, alpha):
            yield ReviewedChange("moved", name, cell_text(before), cell_text(after)), check.id
    for old, new in pairs:
        yield from ((change, new.id) for change in _moved_facts(old, new))


def _moved_facts(old: Judged, new: Judged) -> Iterator[ReviewedChange]:
    """Of a check with no cells, as on an SAE. An effect with no estimate is a text, which holds its threshold too."""
    if not (old.result and new.result) or new.result.cells:
        return
    changed = [before for _, before, _ in differences(old.terms["check"], new.terms["check"])]
    if not all(isinstance(each, FileContent | Pinned) for each in changed):
        return
    for before, after in zip(old.result.effects, new.result.effects, strict=False):
        if before.estimate is None or after.estimate is None or before.label != after.label:
            has_changed = before.text != after.text
        else:
            has_changed = not is_within_rounding(before.estimate, after.estimate)
        if has_changed:
            yield ReviewedChange("moved", "", before.text, after.text)
