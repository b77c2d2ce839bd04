"""`challenge` against an ordinary sweep, on SmolLM2 with an empty cache.

`python -m benchmarks.explore.search_speed [TOKENS]`

Speed is generated tokens over CPU time, which includes the metrics, the guard and the search itself.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import ROOT, row
from octopus_check import Options, Session, challenge

DOSE = {"features": [32], "coefficients": [0, 0.4], "scale": "residual", "metrics": ["sea", "degenerate"]}


def speed(session, name, work):
    spent, started = session.runtime.generation.spent, time.process_time()
    before = spent.tokens
    result = work()
    tokens, seconds = spent.tokens - before, time.process_time() - started
    row(name, f"{tokens:,} tokens", f"{seconds:.0f} s", f"{tokens / seconds:.0f} tokens/s")
    return tokens / seconds, result


def main(tokens=20_000):
    with tempfile.TemporaryDirectory() as folder, Session(Options(cache=Path(folder, "cache"))) as session:
        study = Path(folder, "claims", "smollm")
        shutil.copytree(ROOT / "claims" / "smollm", study)
        shutil.copytree(ROOT / "fixtures" / "smollm_sae", Path(folder, "fixtures", "smollm_sae"))
        session.sweep(study, prompts=["Load the model."], samples=1, **DOSE)
        ordinary, _ = speed(session, "sweep", lambda: session.sweep(study, prompts="control", samples=4, **DOSE))
        check = f"{study}/sea_injection.yaml::injects"
        searching, found = speed(session, "challenge", lambda: challenge(session, check, tokens=tokens))
    print(f"challenge runs at {searching / ordinary:.0%} of the sweep's speed. {found.headline}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
