"""`challenge`: a search for prompts and settings under which a check is refuted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from octopus_check.claims.claim import ClaimCheck
from octopus_check.claims.rounds import sweeps_of
from octopus_check.core.data.table import Table
from octopus_check.core.errors import ClaimError, unknown
from octopus_check.core.files import Where, shown
from octopus_check.core.parsing.python_values import takes_python_values
from octopus_check.explore.challenging import groups, perturbations
from octopus_check.explore.challenging.perturbations import Perturbation
from octopus_check.explore.challenging.rewriting import write_counterexample
from octopus_check.explore.challenging.subject import ChallengedCheck
from octopus_check.explore.trials import Findings
from octopus_check.run.judging import check_id
from octopus_check.session import Session
from octopus_check.stats.search.regions import Hunt, Region, SearchSpace, Trial, hunt

OVER = ("prompts", "rewordings", "doses", "sampling")
TOKENS = 100_000


@dataclass
class Challenge(Findings):
    counterexample: str | None = None  # where the check is refuted, in words
    trials_run: int = 0
    tokens: int = 0  # of the budget


@takes_python_values
def challenge(session: Session, check: Where, *, tokens: int = TOKENS, over: Sequence[str] = OVER) -> Challenge:
    """Search for a region where the check `FILE::NAME` is refuted, and write it as a claim beside that file."""
    session.refresh()
    claim_check = _named_check(session, str(check))
    _require_searchable(session, claim_check, over)
    seed, axes = claim_check.claim.setup.seed, _axes(session, claim_check, over)
    split = _split(session, claim_check, seed, grouped="prompts" in over)
    subject = ChallengedCheck(session, claim_check, split, list(axes.values()), tokens)
    result = hunt(subject, _search_space(subject, "sampling" in axes), seed, 1 - claim_check.check.confidence)
    _require_evidence(subject, result)
    found = Challenge(
        f"Challenge to {check_id(claim_check)}", trials_run=len(result.explored), tokens=subject.budget.spent
    )
    found.tables = [_tried(subject, axes, result), *_regions(subject, result)]
    found.headline = "No counterexample was confirmed in what was tried. That is no verdict on the check."
    if result.simplest:
        document, trial, refutation, _ = subject.confirmations[result.simplest]
        found.counterexample = subject.words(result.simplest)
        found.headline = f"Refuted {found.counterexample}: {' '.join(refutation.grounds)}"
        found.results, found.trials = [refutation], [trial]
        found.claims = [write_counterexample(claim_check, trial, document, found.counterexample)]
    return found


def _named_check(session: Session, check: str) -> ClaimCheck:
    file, _, name = check.partition("::")
    if Path(file).is_dir():
        raise ClaimError(f"{shown(Path(file))} is a folder; name one check, as FILE::NAME")
    claims, broken = session.claims(file)
    if broken:
        raise ClaimError("\n".join(broken[0].grounds))
    checks = {claim_check.name: claim_check for claim_check in claims[0].checks}
    if not name and len(checks) > 1:
        raise ClaimError(f"name one check, as {file}::NAME. Valid choices: {', '.join(checks)}")
    if name and name not in checks:
        raise ClaimError(unknown("check", name, checks))
    return checks[name] if name else claims[0].checks[0]


def _require_searchable(session: Session, claim_check: ClaimCheck, over: Sequence[str]) -> None:
    if strangers := [each for each in over if each not in OVER]:
        raise ClaimError(unknown("thing to search over", strangers[0], OVER))
    if not claim_check.check.rests_on_limits:
        raise ClaimError(f"`{claim_check.check.key}` is not judged prompt by prompt, so there is nothing to search")
    if session.options.evidence == "lock":
        raise ClaimError("a search needs the model, and the lock holds only what has been run")
    for sweep in filter(session.is_recorded, sweeps_of(claim_check)):
        raise ClaimError(
            f"sweep {sweep.name!r} is recorded; to search with the model in its place, use --evidence live"
        )


def _axes(session: Session, claim_check: ClaimCheck, over: Sequence[str]) -> dict[str, list[Perturbation]]:
    axes = {"rewordings": perturbations.rewordings(), "doses": perturbations.doses(claim_check)}
    axes = {name: changes for name, changes in axes.items() if name in over}
    if "sampling" in over:
        axes["sampling"] = perturbations.sampling(
            claim_check, [session.origin(sweep).sampling for sweep in sweeps_of(claim_check)]
        )
    return {name: changes for name, changes in axes.items() if changes}


def _split(session: Session, claim_check: ClaimCheck, seed: int, grouped: bool) -> groups.Split:
    members = groups.members_of(session, claim_check, seed)
    if claim_check.check.judges_each_prompt:
        return groups.whole(members[: groups.MOST_PROMPTS], one_by_one=True)
    if claim_check.check.unit == "sample" or len(members) == 1:
        run = {prompt for sweep in sweeps_of(claim_check) for prompt in session.prompts_of(sweep)}
        return groups.whole([each for each in members if each.prompt.id in run] or members, one_by_one=False)
    return groups.in_halves(members, grouped)


def _search_space(subject: ChallengedCheck, sampling: bool) -> SearchSpace:
    sizes, split = [1 + len(axis) for axis in subject.axes], subject.split
    samples = subject.samples_in(Trial((0,), (0,) * len(sizes)))
    members = [group.explored for group in split.groups]
    return SearchSpace(
        len(split.explored), members, sizes, samples, sampling, subject.claim_check.check.judges_each_prompt
    )


def _require_evidence(subject: ChallengedCheck, result: Hunt) -> None:
    """A search that could try nothing must not read as one that found nothing."""
    if not result.explored:
        raise ClaimError(f"a budget of {subject.budget.tokens:,} tokens pays for no trial of this check; raise it")
    failed = [each.result for each in subject.confirmations.values() if each.result.verdict == "error"]
    if len(subject.errors) >= len(result.explored) + len(result.rehearsed):
        raise ClaimError(subject.errors[0])
    if failed and len(failed) == len(subject.confirmations):
        raise ClaimError(failed[0].grounds[0])


def _tried(subject: ChallengedCheck, axes: dict[str, list[Perturbation]], result: Hunt) -> Table:
    split, cases = subject.split, list(result.explored)
    held_out = f"; {len(split.held_out):,} others were held out" * (split.held_out is not split.explored)
    rows = [["prompts", f"{len({case[0] for case in cases}):,} of {len(split.explored):,}{held_out}"]]
    for place, (name, changes) in enumerate(axes.items(), start=1):
        used = sorted({case[place] for case in cases} - {0})
        rows.append([name, "; ".join(changes[choice - 1].words[0] for choice in used) or "only as written"])
    rows.append(["trials", f"{len(cases):,} of one prompt, and {len(result.rehearsed):,} of a region"])
    if unusable := sum(score == -math.inf for score in result.explored.values()):
        cause = f", or an error such as: {subject.errors[0]}" if subject.errors else ""
        rows.append(["no evidence", f"{unusable:,} of those had broken text{cause}"])
    rows.append(["tokens", f"{subject.budget.spent:,} of {subject.budget.tokens:,}"])
    return Table(title="What was tried", rows=[["", "tried"], *rows])


def _regions(subject: ChallengedCheck, result: Hunt) -> Iterator[Table]:
    def on_fresh_evidence(region: Region) -> list[str]:
        if region not in subject.confirmations:
            return ["", "not tried" + ", for lack of tokens" * (region in result.confirmations)]
        confirmation = subject.confirmations[region]
        return [str(confirmation.prompts), "refuted" if result.confirmations[region] else "not confirmed"]

    suspected = [region for region, excess in result.rehearsed.items() if excess >= 0]
    regions = dict.fromkeys([*result.confirmations, *sorted(suspected, key=result.rehearsed.__getitem__, reverse=True)])
    if regions:
        yield Table(
            title="Where the check seemed to fail",
            rows=[
                ["region", "prompts", "on fresh evidence"],
                *([subject.words(region), *on_fresh_evidence(region)] for region in regions),
            ],
            note="The search alone shows nothing, since it picks the worst of many. "
            "All confirmations share the check's error rate.",
        )
