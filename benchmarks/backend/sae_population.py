"""The SAEs on which `benchmarks.backend.reconstruction` measures the test of an SAE. Most are weak on purpose."""

import itertools
from pathlib import Path

import torch
from sae_lens import BatchTopKTrainingSAEConfig, StandardTrainingSAEConfig, TopKTrainingSAEConfig
from transformers import AutoModelForCausalLM

from benchmarks.engine import trainers
from benchmarks.engine.trainers import GPT2, PYTHIA
from octopus_check.backend.reference_text import reference_text
from octopus_check.backend.saes.sae_test import texts
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.passages import OUTSIZED
from octopus_check.engine.model.taps import states_at

BASE = "HuggingFaceTB/SmolLM2-135M"
FEATURES, CONTEXT = 512, 64
# By model: the blocks whose SAEs the thresholds were chosen on, and those that were held out.
BLOCKS = {PYTHIA: ((1, 3), (0, 2, 4)), GPT2: ((2, 8), (5, 10)), BASE: ((), (6, 14, 24))}
MODULES = {PYTHIA: ("layers", "attention"), GPT2: ("h", "attn")}
PLACES = ("resid_post", "mlp_out", "attn_out")
SCALED = {"d_sae": FEATURES, "normalize_activations": "expected_average_only_in"}
SAE_LENS = [
    (TopKTrainingSAEConfig, SCALED | {"k": 32}),
    (TopKTrainingSAEConfig, SCALED | {"k": 8}),
    (BatchTopKTrainingSAEConfig, SCALED | {"k": 16, "topk_threshold_lr": 0.1}),
    (StandardTrainingSAEConfig, SCALED | {"l1_coefficient": 2.0}),
]
STEPS = (60, 200)


def _by_sparsify(folder, name, rows, layers):
    network, (blocks, attention) = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), MODULES[name]
    whole, mlps = ([f"{blocks}.{layer}{part}" for layer in layers] for part in ("", ".mlp"))
    runs = {
        "sae": ([*whole, *mlps, *(f"{each}.{attention}" for each in whole)], {}),
        "transcoder": (mlps, {"transcode": True}),
        "skip": (mlps, {"transcode": True, "skip_connection": True}),
    }
    for run, (modules, settings) in runs.items():
        trainers.with_sparsify(folder / run, network, name, rows, modules, num_latents=FEATURES, k=16, **settings)


def _on_activations(folder, name, model, rows, layers):
    hooks = [HookPoint(layer, place) for layer in layers for place in PLACES]
    with torch.no_grad():
        found = [states for _, states in states_at(model, [tuple(each) for each in rows.tolist()], hooks)]
    kinds = zip(itertools.cycle(SAE_LENS), itertools.cycle(["AutoEncoderTopK", *trainers.DICTIONARY_TRAINERS]))
    for seed, (hook, ((config, settings), kind)) in enumerate(zip(hooks, kinds, strict=False)):
        states, stream = (torch.cat([own[at][1:] for own in found]) for at in (hook, HookPoint(hook.layer)))
        norms, width = stream.norm(dim=-1), states.shape[1]
        batches = trainers.Buffer(states[norms <= OUTSIZED * norms.median()], {"io": "out", "ctx_len": CONTEXT})
        torch.manual_seed(seed)
        sae = config(d_in=width, **settings)
        trainers.with_sae_lens(folder / "sae_lens" / hook.name, name, hook.name, batches, sae, STEPS[seed // 4 % 2])
        described = {"layer": hook.layer, "submodule_name": hook.name, "activation_dim": width, "dict_size": FEATURES}
        own = folder / "dictionary_learning" / hook.name
        trainers.with_dictionary_learning(own, name, batches, kind, STEPS[1 - seed // 4 % 2], seed=seed, **described)


def trained(scratch, name, runtime):
    """The folders of a model's SAEs. They have not seen the test's texts, and are kept in `scratch`."""
    folder, layers = scratch / Path(name).name, sorted(itertools.chain(*BLOCKS[name]))
    if not (done := folder / "done").exists():
        torch.manual_seed(0)
        rows = trainers.rows_of(name, [each for each in reference_text() if each not in texts()], CONTEXT)
        rows = rows[torch.randperm(len(rows))]
        _on_activations(folder, name, runtime.engine.model(runtime.sources.model(name)), rows, layers)
        if name in MODULES:
            _by_sparsify(folder / "sparsify", name, rows, layers)
        done.touch()
    return sorted(path.parent for weights in ("sae*.safetensors", "ae.pt") for path in folder.rglob(weights))
