"""A scan of all of GPT-2's heads, against TransformerLens's loop of hooks: python -m benchmarks.engine.patching [PAIRS]

Ours is timed from an empty cache to the verdict of a check over the heads. Both sides' models are loaded beforehand.
With --memory, a real pytest run scans PAIRS and ten times as many.
"""

import argparse
import random
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import row, run_pytest, timed, write
from octopus_check import Options, Session

GPT2 = "openai-community/gpt2"
NAMES = [
    "Mary",
    "John",
    "Tom",
    "Anna",
    "Paul",
    "Sarah",
    "James",
    "Laura",
    "Mark",
    "Alice",
    "Peter",
    "Emma",
    "David",
    "Kate",
    "Steve",
    "Lisa",
    "Adam",
    "Rachel",
]
THINGS = ["key", "book", "ring", "drink", "ball", "map"]
FRAME = "When {} and {} had walked to the station, {} handed a {} to"


def pairs(count, differ_early):
    """A source swaps the first two names, or has a third name as the subject, which leaves more of it alike."""
    rng, found = random.Random(0), {}
    while len(found) < count:
        (a, b, c), thing = rng.sample(NAMES, 3), rng.choice(THINGS)
        first = [a, b][:: rng.choice((1, -1))]
        source = FRAME.format(*first[::-1], b, thing) if differ_early else FRAME.format(*first, c, thing)
        found[FRAME.format(*first, b, thing)] = {"source": source, "answer": f" {a}", "foils": [f" {b}"]}
    return [{"user": user, **rest} for user, rest in found.items()]


def write_study(folder, listed, positions):
    read = {"generate": False, "prompts": "pairs"}
    write(folder / "octopus.yaml", {"model": GPT2, "bos": True, "prompts": {"pairs": listed}})
    sweeps = {"clean": read, "heads": read | {"mode": "patch", "each_component": "heads", "positions": positions}}
    check = {"metric": "answer_margin", "of": "clean", "over": "heads", "share_of_features": "1%"}
    write(folder / "scan.yaml", {"claim": "Some heads matter", "sweeps": sweeps, "checks": [{"exceeds": check}]})
    return folder


def ours(listed, positions):
    with tempfile.TemporaryDirectory() as name, Session(Options(cache=Path(name) / "cache")) as session:
        study = write_study(Path(name) / "study", listed, positions)
        session.sweep(study, generate=False, prompts=["Load the model."])
        seconds, report = timed(partial(session.run, study))
        assert report.checks[0].verdict != "error", report.checks[0].grounds
        keys = {"mode": "patch", "each_component": "heads", "positions": positions, "metrics": ["answer_margin"]}
        rows = session.sweep(study, generate=False, prompts="pairs", **keys).rows
    values = {(each["prompt"], each["direction_idx"]): each["answer_margin"] for each in rows}
    return seconds, np.array([[values[pair["user"], head] for pair in listed] for head in range(144)])


@torch.inference_mode()
def theirs(model, listed, positions):
    """All the pairs in one batch, and one pass for each head, as TransformerLens's own patching functions do it."""
    prompts, sources = (model.to_tokens([pair[key] for pair in listed]) for key in ("user", "source"))
    options = prompts.new_tensor(
        [[model.to_single_token(each) for each in (pair["answer"], *pair["foils"])] for pair in listed]
    )
    cache = model.run_with_cache(sources, names_filter=lambda name: name.endswith(("hook_z", "o.hook_in")))[1]
    tokens, margins = slice(-1 if positions == "last" else None, None), []

    def patch(z, hook, head):
        z[:, tokens, head] = cache[hook.name][:, tokens, head]
        return z

    for layer, head in np.ndindex(12, 12):
        hooks = [(f"blocks.{layer}.attn.hook_z", partial(patch, head=head))]
        answer, foil = model.run_with_hooks(prompts, fwd_hooks=hooks)[:, -1].gather(1, options).T
        margins.append((answer - foil).cpu().numpy())
    return np.array(margins)


def compare(count):
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(GPT2, device="cuda" if torch.cuda.is_available() else "cpu")
    row("positions", "the source differs", "TransformerLens", "ours", "ratio", "largest difference")
    row(*["---"] * 6)
    for positions, differ_early in (("last", True), ("all", True), ("all", False)):
        listed = pairs(count, differ_early)
        (own, found), (other, expected) = ours(listed, positions), timed(partial(theirs, model, listed, positions))
        where = f"from token {2 if differ_early else 11}"
        row(
            positions,
            where,
            f"{other:.1f} s",
            f"{own:.1f} s",
            f"{other / own:.1f}x",
            f"{abs(found - expected).max():.0e}",
        )


def memory(count):
    row("pairs", "wall time", "peak memory")
    row(*["---"] * 3)
    for size in (count, 10 * count):
        with tempfile.TemporaryDirectory() as name:
            report = run_pytest(write_study(Path(name) / "study", pairs(size, True), "last"), Path(name) / "cache")
        row(size, f"{report['seconds']:.0f} s", f"{report['gigabytes']:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("pairs", type=int, nargs="?", default=32)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    (memory if arguments.memory else compare)(arguments.pairs)
