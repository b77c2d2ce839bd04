"""How often an arbitrary set of GPT-2's heads passes for necessary: python -m benchmarks.metrics.large_edits [SETS]

Each set is patched at the last token, and the claim is that this lowers the logit difference.
"""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks.common import row, write
from benchmarks.engine.patching import GPT2, pairs
from octopus_check import Session

HEADS = [f"L{layer}H{head}" for layer in range(12) for head in range(12)]
KNOWN = ["L7H3", "L7H9", "L8H6", "L8H10"]  # the S-inhibition heads of Wang and others
READ = {"generate": False, "prompts": "pairs"}


def holding(session, study, sets):
    """How many hold with no guard, with the default guard, and against 19 random sets."""
    for number, heads in enumerate(sets):
        sweeps = {"clean": READ, "patched": READ | {"mode": "patch", "components": heads, "positions": "last"}}
        sweeps["random"] = READ | {"random_components": 19, "match": "patched"}
        lower = {"metric": "answer_margin", "of": "clean", "over": "patched"}
        checks = [
            {"exceeds": keys} for keys in (lower | {"allow_incoherent": "unguarded"}, lower, lower | {"of": "random"})
        ]
        write(
            study / f"{number}.yaml",
            {"claim": "They are necessary", "seed": number, "sweeps": sweeps, "checks": checks},
        )
    verdicts = [result.verdict for result in session.run(*(study / f"{at}.yaml" for at in range(len(sets)))).checks]
    return [verdicts[kind::3].count("holds") for kind in range(3)]


def main(count):
    row("heads", "sets", "with no guard", "with the guard", "against `random_components: 19`")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as name, Session() as session:
        write(Path(name) / "octopus.yaml", {"model": GPT2, "bos": True, "prompts": {"pairs": pairs(32, True)}})
        rng = random.Random(0)
        for size in (4, 26, 72):
            row(
                f"{size} at random",
                count,
                *holding(session, Path(name), [rng.sample(HEADS, size) for _ in range(count)]),
            )
        row("4 of S-inhibition", 1, *holding(session, Path(name), [KNOWN]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
