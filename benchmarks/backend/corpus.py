"""The scan of a corpus, against a plain batched forward plus the encoder: python -m benchmarks.backend.corpus

With --memory, a real pytest run scans 100,000 tokens and a million, with 131,072 features.
"""

import argparse
import json
import random
import re
import tempfile
from pathlib import Path

import torch
from sae_lens import SAE as SaeLens
from sae_lens import TopKSAE, TopKSAEConfig
from sae_lens.saes.sae import SAEMetadata
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import ROOT, SAE, SMOLLM, row, run_pytest, timed, write
from octopus_check import Options, Session

PYTHIA, WIDE, BLOCK = "EleutherAI/pythia-70m-deduped", 2**17, 3
TOKENS, ROW_TOKENS, ROWS = 30_000, 128, 8


def write_corpus(path, tokens, sentences):
    """Documents of shuffled sentences, so that none repeats."""
    lines = (ROOT / "claims" / "smollm" / "labels" / "texts.jsonl").read_text(encoding="utf-8").splitlines()
    pool = [each for line in lines for each in re.split(r"(?<=\.) ", json.loads(line)["text"])]
    draw = random.Random(0)
    texts = [" ".join(draw.sample(pool, sentences)) for _ in range(tokens // (12 * sentences))]
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts), encoding="utf-8")
    return texts


def wide_sae(folder):
    """Its weights are random, which changes no timing."""
    metadata = SAEMetadata(hook_name=f"blocks.{BLOCK}.hook_resid_post", model_name=PYTHIA, context_size=ROW_TOKENS)
    TopKSAE(TopKSAEConfig(d_in=512, d_sae=WIDE, k=64, metadata=metadata)).save_model(folder)
    return {"path": str(folder), "allow_unfit": "it is only timed"}


@torch.inference_mode()
def plain(name, sae_folder, block, texts):
    """Tokens a second, on packed rows with no padding. It neither tokenises nor keeps anything."""
    network, sae = AutoModel.from_pretrained(name, dtype=torch.float32), SaeLens.load_from_disk(sae_folder)
    network.layers = network.layers[: block + 1]
    tokens = [token for own in AutoTokenizer.from_pretrained(name)(texts)["input_ids"] for token in own]
    batches = torch.tensor(tokens[:TOKENS]).unfold(0, ROW_TOKENS, ROW_TOKENS).split(ROWS)

    def read():
        for batch in batches:
            sae.encode(network(batch, use_cache=False).last_hidden_state)

    return sum(batch.numel() for batch in batches) / timed(read)[0]


def ours(folder, name, sae, corpus):
    """From the file to the statistics, with an empty cache and the model loaded."""
    write(folder / "octopus.yaml", {"model": name, "sae": sae, "corpus": {"file": str(corpus), "tokens": TOKENS}})
    with Session(Options(cache=folder / "cache")) as session:
        features = session.features(folder)
        model, source = features.sources()
        session.runtime.backend.reconstruction(model, source)
        seconds, statistics = timed(lambda: features.scan().statistics)
    return statistics.tokens / seconds


def speed(folder):
    wide = wide_sae(folder / "wide")
    row("model", "features", "sentences a document", "ours, tokens/s", "plain", "ratio")
    for number, (name, sae, block, features, sentences) in enumerate(
        [
            (SMOLLM, SAE, 18, 2048, 5),
            (SMOLLM, SAE, 18, 2048, 100),
            (PYTHIA, wide, BLOCK, WIDE, 1),
            (PYTHIA, wide, BLOCK, WIDE, 100),
        ]
    ):
        texts = write_corpus(corpus := folder / f"{number}.jsonl", TOKENS, sentences)
        own = ours(folder / str(number), name, sae, corpus)
        theirs = plain(name, SAE if sae == SAE else folder / "wide", block, texts)
        row(name, features, sentences, f"{own:,.0f}", f"{theirs:,.0f}", f"{own / theirs:.2f}")


def memory(folder):
    write_corpus(folder / "texts.jsonl", 1_000_000, 20)
    settings = {"model": PYTHIA, "sae": wide_sae(folder / "wide"), "metrics": {"the": {"regex": "the"}}}
    row("tokens", "seconds", "peak GB", "cache MB")
    for tokens in (100_000, 1_000_000):
        study, cache = folder / f"study{tokens}", folder / f"cache{tokens}"
        write(study / "octopus.yaml", settings | {"corpus": {"file": "../texts.jsonl", "tokens": tokens}})
        write(
            study / "claim.yaml",
            {"claim": "A label", "checks": [{"explains": {"feature": 7, "as": {"metric": "the"}}}]},
        )
        found = run_pytest(study, cache)
        size = (cache / "cache.sqlite").stat().st_size / 2**20
        row(f"{tokens:,}", f"{found['seconds']:.0f}", f"{found['gigabytes']:.2f}", f"{size:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        (memory if parser.parse_args().memory else speed)(Path(scratch))
