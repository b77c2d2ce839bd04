"""Compares the working tree's claims and evidence with a commit's, so that a gate cannot be loosened unseen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from octopus_check.core.errors import ClaimError
from octopus_check.core.files import Where, absolute, shown
from octopus_check.core.options import Options
from octopus_check.review.base_tree import base_tree, repository_of
from octopus_check.review.changes import (
    Review,
    ReviewedChange,
    file_changes,
    moved_effects,
    term_changes,
    verdict_change,
)
from octopus_check.review.pairing import paired
from octopus_check.review.sides import NOT_CHECKED, Checkout, Side


def review(base: str, paths: Sequence[Where], options: Options) -> Review:
    """Each side is judged from its lock, unless `options` ask for `recorded` or `live` evidence."""
    root, within = _in_one_repository([absolute(path) for path in paths])
    options = replace(options, evidence="lock") if options.evidence == "auto" else options
    with base_tree(root, base) as tree:
        before = Checkout(tree.root, within, tree.changed, options, tree.tracks)
        after = Checkout(root, within, tree.changed, options, lambda _file: True)
        for path in within:
            if not (before.has_claims(path) or after.has_claims(path)):
                raise ClaimError(f"{shown(root / path)} holds no claims, here or at {base}")
        same = before.same_in(after)
        return _compared(Review(base, tree.commit, compared=0), before.judged(same), after.judged(same))


def _in_one_repository(paths: Sequence[Path]) -> tuple[Path, list[Path]]:
    root, *others = dict.fromkeys(map(repository_of, paths))
    if others:
        raise ClaimError(f"the paths are in different repositories: {root} and {others[0]}")
    return root, [path.relative_to(root) for path in paths]


def _compared(found: Review, before: Side, after: Side) -> Review:
    for file, problem in after.invalid.items():
        found.note(ReviewedChange("invalid", why=after.from_root(problem)), file)
    for file, problem in before.invalid.items():
        if file not in after.invalid:
            found.note(ReviewedChange("unknown", "the base's file cannot be read", why=before.from_root(problem)), file)
    pairs, removed, added = paired([check for check in before.checks if check.file not in after.invalid], after.checks)
    for check in removed:
        found.note(ReviewedChange("removed", before=check.verdict), check.id)
    for check in added:
        found.note(ReviewedChange("added", after=check.result.status if check.result else NOT_CHECKED), check.id)
    sides = before, after
    for old, new in pairs:
        if old.id != new.id:
            found.note(ReviewedChange("renamed", before=old.id, after=new.id), new.id)
        for change in filter(
            None, [*term_changes(old, new), *file_changes(old, new, sides), verdict_change(old, new, sides)]
        ):
            found.note(change, new.id)
    for change, check_id in moved_effects(pairs):
        found.note(change, check_id)
    found.compared = len(pairs)
    found.unjudged = sum(old.verdict == new.verdict == "error" for old, new in pairs)
    return found
