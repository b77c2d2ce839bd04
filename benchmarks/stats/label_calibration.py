"""How often `explains` is wrong: python -m benchmarks.stats.label_calibration

It reads the features and labels of claims/smollm/labels.
"""

import csv
from collections import Counter

import numpy as np

from benchmarks.common import ROOT, row
from octopus_check import Session
from octopus_check.stats.labels import auroc, beats_others, is_testable, label_statement
from octopus_check.stats.statements import decide

STUDY = ROOT / "claims" / "smollm" / "labels"
SIZES, DRAWS, ALPHA = (10, 30, 100), 1000, 0.05
VAGUE = (
    *("text", "things", "N/A", "English sentences", "common words", "helpful advice", "an explanation"),
    *("informative writing about some topic", "nouns and verbs", "a reply from an assistant"),
)


def scores_of(firing, silent):
    """With a null that any label beats, so that only the limits decide."""
    drawn = [{"values": list(own), "seen": [], "unread": 0} for own in (firing, silent, [])]
    nulls = {"described": [-1.0] * 39, "listed": [], "elsewhere": [-1.0] * 39, "named": [], "unusable": None}
    return {"member": 0, "label": "", **dict(zip(("firing", "silent", "covered"), drawn, strict=True)), **nulls}


def false_verdicts(firing, silent, size, draws, generator):
    """The shares that hold and that are refuted, with the threshold at the populations' own AUROC."""
    truth = auroc(firing, silent)
    samples = (scores_of(generator.choice(firing, size), generator.choice(silent, size)) for _ in range(draws))
    return np.mean([decide(label_statement(each, truth, None, None), ALPHA) for each in samples], 0)


def simulated(generator, size=20_000):
    normal, chance = generator.standard_normal, lambda rate: 1.0 * (generator.random(size) < rate)
    return {
        "a shift": (normal(size) + 1, normal(size)),
        "a near-perfect label": (normal(size) + 3, normal(size)),
        "a second meaning": (normal(size) + 5 * chance(0.5), normal(size)),
        "rare misses": (1 - 3 * chance(0.03) + normal(size) / 9, normal(size) / 9),
        "yes or no": (chance(0.5), chance(0.05)),
        "a judge's ties": (generator.binomial(10, 0.4, size) / 10, generator.binomial(10, 0.2, size) / 10),
    }


def tested(session, pairs, **keys):
    """The scores of each (feature, label), as a check of its own with the lowest threshold."""
    checks = [{"explains": {"feature": feature, "as": label, "above": 0.5, **keys}} for feature, label in pairs]
    claim = session.define_claim(STUDY / "trial", {"claim": "A label", "checks": checks})
    results = session.judge(claim.checks, advise=False)
    assert "error" not in [each.verdict for each in results], results[0].grounds
    return [
        fact.value["labels"][0]
        for each in claim.checks
        for fact in list(session._runner.views[each][-1].facts.values())[:1]
    ]


def outcomes(all_scores):
    counts = Counter()
    for scores in filter(is_testable, all_scores):
        statement = label_statement(scores, 0.5, None, None)
        separates, (described, elsewhere) = (~~statement).shown(ALPHA), beats_others(scores)
        counts["labels"] += 1
        counts["above chance"] += bool(separates)
        counts["and beat other labels"] += bool(separates and described.value)
        counts["hold"] += bool(separates and described.value and elsewhere.value)
        counts["hold at 0.7"] += bool(label_statement(scores, 0.7, None, None).shown(ALPHA))
    return counts


def main():
    with (STUDY / "labels.csv").open(encoding="utf-8") as file:
        own = [(int(each["feature"]), each["label"]) for each in csv.DictReader(file)]
    with Session() as session:
        groups = {
            "their own": tested(session, own),
            "swapped": tested(
                session, [(feature, label) for feature, _ in own for other, label in own if other != feature]
            ),
            "vague": tested(session, [(feature, label) for feature, _ in own for label in VAGUE]),
        }
        whole = tested(session, own, texts=1000)
    counts = {name: outcomes(scores) for name, scores in groups.items()}
    row("", *counts["vague"])
    for name, found in counts.items():
        row(name, *found.values())
    generator = np.random.default_rng(0)
    real = [tuple(np.array(scores[side]["values"]) for side in ("firing", "silent")) for scores in whole]
    row("populations", "texts", "worst false holds", "worst false refutations")
    for name, populations in (("real", real), ("simulated", list(simulated(generator).values()))):
        for size in SIZES:
            worst = np.max([false_verdicts(*each, size, DRAWS, generator) for each in populations], 0)
            row(f"{len(populations)} {name}", size, *(f"{share:.1%}" for share in worst))


if __name__ == "__main__":
    main()
