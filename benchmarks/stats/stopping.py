"""Samples used in rounds against a fixed number: `python -m benchmarks.stats.stopping STUDY...`.

It takes the checks of the default unit that a fixed number decides. Recorded sweeps are replayed in sample order.
"""

import copy
import sys

from benchmarks.common import row
from octopus_check import Options, Session


def resized(session, claim, in_rounds):
    document = copy.deepcopy(claim.file.data)
    for name, sweep in document["sweeps"].items():
        most = claim.sweeps[name].spec.samples.most
        sweep["samples"] = {"max": most} if in_rounds else most
    return session.loader.from_data(claim.file.path, document).checks


def used(session, checks):
    """Samples that the checks read, with a cell that several of a claim's checks read counted once."""
    sizes = {}
    for bound in checks:
        for need in session.views[bound][-1].needs():
            for point in need.points:
                sizes[need.sweep, point] = max(need.size, sizes.get((need.sweep, point), 0))
    return sum(sizes.values())


def main(*studies):
    row("study", "checks", "decided in rounds too", "opposite verdicts", "samples, fixed", "in rounds", "share")
    for study in studies:
        with Session(Options(evidence="recorded", progress=sys.stderr)) as session:
            claims = [claim for claim in session.claims(study)[0] if claim.sweeps]
            pairs = [
                pair
                for claim in claims
                for pair in zip(resized(session, claim, False), resized(session, claim, True), strict=True)
                if pair[0].check.stops_early
                and pair[0].check.selections()
                and not pair[0].check.pooled
                and session.runs(pair[0])
            ]
            fixed, rounds = (
                [each.verdict for each in session.judge(checks, advise=False)] for checks in zip(*pairs, strict=True)
            )
            decided = [
                (pair, one, other)
                for pair, one, other in zip(pairs, fixed, rounds, strict=True)
                if one != "inconclusive"
            ]
            same = [pair for pair, one, other in decided if one == other]
            opposite = sum(other not in (one, "inconclusive") for _, one, other in decided)
            before, after = (used(session, [pair[side] for pair in same]) for side in (0, 1))
        row(
            study,
            len(decided),
            len(same),
            opposite,
            f"{before:,}",
            f"{after:,}",
            f"{after / before:.0%}" if same else "",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
