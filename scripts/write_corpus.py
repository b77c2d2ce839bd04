"""Writes claims/smollm/labels/texts.jsonl: one reply of SmolLM2-135M to each of 500 prompts."""

import json
from pathlib import Path
from typing import Any

from octopus_check import Session

ROOT = Path(__file__).parent.parent
SEED = 28  # no claim samples with it, and nor did the SAE's training


def main() -> None:
    own = (ROOT / "fixtures" / "sae_prompts.txt").read_text(encoding="utf-8").strip().splitlines()
    keys: dict[str, Any] = {"samples": 1, "seed": SEED, "sampling": {"max_new_tokens": 128}, "metrics": ["degenerate"]}
    with Session() as session:
        sweeps = [session.sweep(ROOT / "claims" / "smollm", prompts=each, **keys) for each in ("neutral", own)]
    texts = [row["completion"].strip() for sweep in sweeps for row in sweep.rows if not row["degenerate"]]
    lines = [json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts]
    (ROOT / "claims" / "smollm" / "labels" / "texts.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
