"""Sweeps that read, against one batched transformers forward with a hook for each condition; and their memory.

`python -m benchmarks.engine.reading [CASE...]`
"""

import itertools
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoTokenizer

from benchmarks.common import SAE, SMOLLM, evenly, row, run_pytest, timed, write
from octopus_check import Options, Session
from octopus_check.claims.prompts.written import built_in_prompts
from tests.support import reference

DOSES = [0.1, 0.2, 0.3, 0.4, 0.5]
BASELINE_CONDITIONS = 3  # each costs the same
ENDINGS = ["It is", "We need", "First,", "Then", "So", "I think", "Here is", "Now", "Well,", "Start with"]
CASES = {
    "24-conditions": {"model": SMOLLM, "layer": 18, "prompts": 200, "many": True},
    "1-condition": {"model": SMOLLM, "layer": 18, "prompts": 200, "many": False},
    "20-prompts": {"model": SMOLLM, "layer": 18, "prompts": 20, "many": True},
    "early-layer": {"model": SMOLLM, "layer": 6, "prompts": 200, "many": True},
    "gpt2": {"model": "openai-community/gpt2", "layer": 7, "prompts": 200, "many": True},
}


def cloze(count):
    texts = (f"{prompt.text} {ending}" for ending in ENDINGS for prompt in built_in_prompts("neutral"))
    return [{"user": text, "answer": " the"} for text in itertools.islice(texts, count)]


@torch.inference_mode()
def forward(network, tokenizer, prompts, layer, vector):
    """Only the last position goes through the output layer, which is transformers' best."""
    batch = tokenizer([each["user"] for each in prompts], padding=True, padding_side="left", return_tensors="pt")
    positions = (batch.attention_mask.cumsum(1) - 1).clamp(min=0)
    with reference.hooked(network, {layer: vector.add}):
        logits = network(**batch, position_ids=positions, use_cache=False, logits_to_keep=1).logits
    return logits[:, 0].log_softmax(-1)[:, tokenizer.encode(" the", add_special_tokens=False)[0]]


def speed(folder, model, layer, prompts, many):
    write(folder / "study" / "octopus.yaml", {"model": model, "layer": layer, "chat": False})
    sweeps = [(1, DOSES), (19, [0.6])] if many else [(1, [0.6])]
    conditions, shared = sum(count * len(doses) for count, doses in sweeps), {"generate": False, "scale": "residual"}

    def claim(name, texts):
        own = {f"s{n}": shared | {"random": n, "coefficients": doses, "prompts": "p"} for n, doses in sweeps}
        checks = [{"mean": {"metric": "answer_logprob", "sweep": each, "below": -0.01}} for each in own]
        write(folder / "study" / name, {"claim": "-", "prompts": {"p": texts}, "sweeps": own, "checks": checks})
        return folder / "study" / name

    with Session(Options(cache=folder / "cache", device="cpu")) as session:
        session.run(claim("loads.yaml", [{"user": f"Load {word}", "answer": " the"} for word in ("it", "this")]))
        ours, report = timed(lambda: session.run(claim("timed.yaml", cloze(prompts))))
    assert all(check.verdict != "error" for check in report.checks), report
    network, tokenizer = reference.load(model), AutoTokenizer.from_pretrained(model)
    network.set_attn_implementation("sdpa")
    tokenizer.pad_token = tokenizer.eos_token
    vectors = evenly(list(torch.randn(conditions, network.config.hidden_size)), BASELINE_CONDITIONS)
    forward(network, tokenizer, cloze(2), layer, vectors[0])
    part, _ = timed(lambda: [forward(network, tokenizer, cloze(prompts), layer, each) for each in vectors])
    theirs = part * conditions / len(vectors)
    return f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x"


def wide_sae(folder, features):
    """The bundled SAE with features added that never fire, so that it still reconstructs the model."""
    from sae_lens import SAE as Sae

    small = Sae.load_from_disk(SAE)
    extra, weights = features - small.cfg.d_sae, small.state_dict()
    wide = Sae.from_dict(small.cfg.to_dict() | {"d_sae": features})
    weights["W_dec"] = torch.cat([weights["W_dec"], weights["W_dec"][:1].expand(extra, -1)])
    weights["W_enc"] = torch.nn.functional.pad(weights["W_enc"], (0, extra))
    weights["b_enc"] = torch.nn.functional.pad(weights["b_enc"], (0, extra), value=-1e3)
    wide.load_state_dict(weights)
    wide.save_model(folder / "sae")
    return str(folder / "sae"), sum(each.nbytes for each in weights.values()) / 2**30


def memory(folder):
    wide, size = wide_sae(folder, 131_072)
    row("prompts", "SAE", "peak memory")
    for prompts, sae, label in ((100, SAE, "2,048"), (1000, SAE, "2,048"), (100, wide, f"131,072 ({size:.2f} GB)")):
        study = folder / f"study{prompts}{len(label)}"
        settings = {"model": SMOLLM, "sae": sae, "chat": False, "metrics": {"sea": {"activation": 32}}}
        write(study / "octopus.yaml", settings | {"prompts": {"p": cloze(prompts)}})
        sweep = {"generate": False, "features": [526], "mode": "clamp", "coefficients": [50], "prompts": "p"}
        checks = [{"mean": {"metric": metric, "below": 1000}} for metric in ("answer_logprob", "sea")]
        write(study / "claim.yaml", {"claim": "-", "sweeps": {"s": sweep}, "checks": checks})
        row(prompts, label, f"{run_pytest(study, folder / f'cache{study.name}')['gigabytes']:.2f} GB")


def main(*names):
    row("case", "to the verdict", "transformers", "ratio")
    for name in names or ["memory", *CASES]:  # first, since a child's peak starts at its parent's size
        with tempfile.TemporaryDirectory() as folder:
            if name == "memory":
                memory(Path(folder))
            else:
                row(name, *speed(Path(folder), **CASES[name]))


if __name__ == "__main__":
    main(*sys.argv[1:])
