"""Both kinds of error of the test of an SAE: `python -m benchmarks.backend.reconstruction FOLDER`.

Each SAE of `benchmarks.backend.sae_population` is tried at its own place, and in pairings that are wrong. FOLDER keeps
the SAEs and their measurements, so that a second run only applies the rule.
"""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import torch
from sae_lens import TopKSAE, TopKSAEConfig
from sae_lens.saes.sae import SAEMetadata
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.backend import sae_population
from benchmarks.backend.sae_population import BASE, BLOCKS, CONTEXT
from benchmarks.common import SMOLLM, row
from benchmarks.engine.trainers import GPT2, PYTHIA
from octopus_check import Options
from octopus_check.backend.runtime import Runtime
from octopus_check.backend.saes.sae_test import fault, has_learnt, nearby_layers, texts
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.sae_measurements import Reconstruction
from octopus_check.engine.reading import reconstruction
from octopus_check.engine.saes.sae import Sae

OWN = "its own place"
RELATIVES = {
    GPT2: ("distilgpt2, which began as GPT-2's weights", "distilbert/distilgpt2"),
    PYTHIA: ("Pythia-70m, for an SAE of the deduplicated one", "EleutherAI/pythia-70m"),
    BASE: ("its own place in the instruct model", SMOLLM),
}
STRANGERS = {GPT2: "EleutherAI/pythia-160m"}  # of equal width
PLACES = ("resid_post", "attn_raw", "attn_out", "mlp_in", "mlp_raw", "mlp_out")
RANDOM = ((2048, 24, 1.0), (8192, 128, 0.3))  # features, active ones and the encoder's gain
DISTANCES = {1: "1 block away", 2: "2 blocks away", 3: "3 or 4 blocks away", 4: "3 or 4 blocks away"}
EXPLAINED = {0.5: "50% or more", 0.2: "20% to 50%", -torch.inf: "under 20%"}


def states_of(runtime, name, places=PLACES):
    """At those places in every block. The texts are cut as for an SAE of the population."""
    source = runtime.sources.model(name)
    tokens = [tuple(each[:CONTEXT]) for each in AutoTokenizer.from_pretrained(source.folder)(texts())["input_ids"]]
    hooks = [HookPoint(layer, place) for layer in range(runtime.backend.facts(source).layers) for place in places]
    return reconstruction.later_states(runtime.engine.model(source), tokens, [HookPoint(-1), *hooks])


def untrained(hook, states, features, active, gain):
    """Random unit directions, with the encoder tied to them and the data's mean: the best start that is in use."""
    sae = TopKSAE(TopKSAEConfig(states.shape[1], features, k=active, metadata=SAEMetadata(hook_name=hook.name)))
    sae.W_dec.data = torch.nn.functional.normalize(torch.randn(features, states.shape[1]))
    sae.W_enc.data, sae.b_dec.data = (gain * sae.W_dec.data.T).contiguous(), states.mean(0)
    return sae


def untrained_model(name, folder):
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return folder


def tested(sae, states):
    return reconstruction.measured(sae, states, reconstruction.with_its_place(sae, nearby(sae.hook.layer, states)))


def nearby(layer, states):
    return nearby_layers(layer, max(states).layer + 1)


def in_every_block(sae, states):
    """As if its files named each block in turn."""
    layers = reconstruction.with_its_place(sae, range(-1, max(states).layer + 1))
    own = reconstruction.measured(sae, states, layers)
    shares = dict(own.elsewhere) | {own.layer: own.typical}
    for layer in layers:
        pair = map(reconstruction.shuffled, reconstruction.ordinary_pair(sae, states, layer))
        near = [(other, shares[other]) for other in nearby(layer, states) if other in shares and other != layer]
        shuffled = reconstruction.typical_share(sae, *pair)
        label = OWN if layer == own.layer else DISTANCES.get(abs(layer - own.layer), "5 or more blocks away")
        yield label, replace(own, layer=layer, typical=shares[layer], shuffled=shuffled, elsewhere=near)


def pairings(runtime, scratch, name, folders):
    """(the pairing, the SAE's folder, its own block, what the test measures)"""
    saes, states = {each: Sae(runtime.sources.sae(each)) for each in folders}, states_of(runtime, name)
    for folder, sae in saes.items():
        yield from ((label, folder, sae.hook.layer, found) for label, found in in_every_block(sae, states))
    for hook in sorted({sae.hook for sae in saes.values() if sae.hook.place in sae_population.PLACES}):
        for shape in RANDOM:
            folder = scratch / "random" / f"{hook.name}-{shape[0]}"
            untrained(hook, states[hook], *shape).save_model(folder)
            runtime.sources.refresh()
            yield "random directions", folder, hook.layer, tested(Sae(runtime.sources.sae(folder)), states)
    others = {"permuted coordinates": None, "an untrained model": untrained_model(name, scratch / "untrained")}
    others |= dict([RELATIVES[name]]) | ({"Pythia-160m, for GPT-2": STRANGERS[name]} if name in STRANGERS else {})
    for label, other in others.items():
        order = torch.randperm(states[HookPoint(0)].shape[1])
        states = states_of(runtime, other) if other else {hook: own[:, order] for hook, own in states.items()}
        for folder, sae in saes.items():
            if sae.hook in states:
                yield label, folder, sae.hook.layer, tested(sae, states)


def measurements(runtime, scratch, name):
    if not (kept := scratch / f"{Path(name).name}.json").exists():
        folders = sae_population.trained(scratch, name, runtime)
        torch.manual_seed(0)
        with torch.no_grad():
            found = [(*key, asdict(each)) for *key, each in pairings(runtime, scratch, name, folders)]
        kept.write_text(json.dumps(found, default=str))
    return [(*key, Reconstruction(**each)) for *key, each in json.loads(kept.read_text())]


def main(scratch):
    runtime, accepted = Runtime(Options(device="cpu", cache=scratch / "cache")), defaultdict(lambda: ([], [], []))
    for name, (chosen, _) in BLOCKS.items():
        for label, _, layer, found in measurements(runtime, scratch, name):
            if label == OWN:
                label += ", explaining " + next(words for least, words in EXPLAINED.items() if found.explained >= least)
            accepted[label][layer not in chosen].append(fault(found) is None)
            accepted[label][2].append(has_learnt(found))
    row("pairing", "accepted, of those chosen on", "accepted, of those held out", "with the lead, of both")
    for label, parts in sorted(accepted.items(), key=lambda each: (not each[0].startswith(OWN), each[0])):
        row(label, *(f"{sum(part)} of {len(part)}" if part else "" for part in parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
