"""Folders of sparsify and dictionary_learning in all their kinds, and the hook point that a study gives."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
import torch

from benchmarks.engine import trainers
from octopus_check import ClaimError
from octopus_check.backend.files import model_files
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.digests import digest
from octopus_check.core.parsing.references import LocalFile
from octopus_check.core.parsing.sae_spec import SaeSpec
from tests.support import sae_formats, tiny_models
from tests.support.sae_formats import write
from tests.support.tiny_models import FEATURES, WIDTH

pytestmark = pytest.mark.slow

STATES = torch.randn(40, WIDTH, generator=torch.Generator().manual_seed(0))
STEERED = {"prompts": "one", "samples": 1, "features": [3], "coefficients": [4]}


def randomised(network):
    torch.manual_seed(0)
    for weights in network.requires_grad_(False).parameters():
        weights.normal_(std=0.3)
    return network


def sparsify(folder, **settings):
    from sparsify import SparseCoder, SparseCoderConfig

    coder = randomised(SparseCoder(WIDTH, SparseCoderConfig(num_latents=FEATURES, k=4, **settings)))
    coder.save_to_disk(folder)
    return coder


def edit(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    write(path, settings)


def dictionary(folder, kind="AutoEncoderTopK", buffer=None, **described):
    from_files = {"layer": 1, "submodule_name": "resid_post_layer_1", "activation_dim": WIDTH, "dict_size": FEATURES}
    batches = trainers.Buffer(STATES, buffer) if buffer else (STATES.clone() for _ in range(200))
    return trainers.with_dictionary_learning(folder, "model", batches, kind, 4, **from_files | described)


def source_of(runtime, folder, hook=None):
    return runtime.sources.sae_of(SaeSpec.model_construct(path=LocalFile(name="sae", path=folder), hook=hook))


def facts_of(runtime, folder, hook=None):
    return runtime.backend.sae_facts(source_of(runtime, folder, hook))


def on_disk_and_hub(runtime, hub, folder):
    """`folder` lies in the repository someone/run."""
    path = folder.relative_to(hub.folder("someone/run")).as_posix()
    return [
        runtime.engine.sae(each) for each in (runtime.sources.sae(folder), runtime.sources.sae("someone/run", path))
    ]


def assert_encodes_as(sae, activations, rebuilt):
    assert activations.count_nonzero()
    torch.testing.assert_close(sae.encode(STATES), activations)
    torch.testing.assert_close(sae.reconstruct(STATES), rebuilt)


def assert_is_sparsifys(sae, coder):
    found = coder(STATES)
    activations = torch.zeros(len(STATES), FEATURES).scatter(1, found.latent_indices, found.latent_acts)
    assert_encodes_as(sae, activations, found.sae_out)


@pytest.mark.parametrize(
    ("path", "settings", "reads", "writes"),
    [
        ("h.1", {}, HookPoint(1), None),
        ("layers.2.mlp/seed0", {}, HookPoint(2, "mlp_raw"), None),
        ("best/h.0.attn/h.0.attn", {}, HookPoint(0, "attn_raw"), None),
        ("layers.1.attention", {"activation": "groupmax"}, HookPoint(1, "attn_raw"), None),
        *((name, {}, HookPoint(-1, "embed"), None) for name in ("embed_tokens", "embed_in", "wte")),
        ("h.1.mlp", {"transcode": True}, HookPoint(1, "mlp_in"), HookPoint(1, "mlp_raw")),
        (
            "h.1.mlp/seed3",
            {"transcode": True, "skip_connection": True},
            HookPoint(1, "mlp_in"),
            HookPoint(1, "mlp_raw"),
        ),
    ],
)
def test_sparsifys_folders(path, settings, reads, writes, runtime, hub):
    coder = sparsify(folder := hub.folder("someone/run", path), **settings)
    write(folder.parents["seed" in path] / "config.json", {"model": "gpt2", "ctx_len": 77})
    for sae in on_disk_and_hub(runtime, hub, folder):
        facts = sae.facts()
        assert (facts.hook, facts.output_hook) == (reads, writes or reads)
        assert (facts.model_name, facts.context_size, facts.prepend_bos) == ("gpt2", 77, None)
        assert facts.decoder.file.endswith("sae.safetensors")
        assert torch.equal(sae.network.W_dec, coder.W_dec)
        assert_is_sparsifys(sae, coder)


def test_what_sparsify_does_not_record_is_unknown(runtime, tmp_path):
    sparsify(tmp_path / "a" / "h.1")
    sparsify(tmp_path / "b" / "h.1", activation="groupmax")
    topk, groupmax = (facts_of(runtime, tmp_path / run / "h.1") for run in "ab")
    assert (topk.model_name, topk.context_size) == (None, None)
    assert topk.weights != groupmax.weights


def test_sparsifys_older_files(runtime, tmp_path):
    coder = sparsify(folder := tmp_path / "old" / "layers.1.mlp", skip_connection=True)
    edit(folder / "cfg.json", lambda settings: settings.pop("transcode"))
    with pytest.raises(ClaimError, match="can copy its input"):
        facts_of(runtime, folder)
    write(folder.parent / "config.json", {"transcode": True})
    runtime.sources.refresh()
    assert facts_of(runtime, folder).hook == HookPoint(1, "mlp_in")
    assert_is_sparsifys(runtime.engine.sae(source_of(runtime, folder)), coder)

    coder = sparsify(folder := tmp_path / "layers.1")
    edit(folder / "cfg.json", lambda settings: settings.update(signed=True))
    values = coder.encoder(STATES - coder.b_dec)
    kept = values * (values.abs() >= values.abs().topk(4).values[:, -1:])
    assert_encodes_as(runtime.engine.sae(source_of(runtime, folder)), kept, kept @ coder.W_dec + coder.b_dec)


@pytest.mark.parametrize("kind", [*trainers.DICTIONARY_TRAINERS, "AutoEncoderNew"])
def test_dictionary_learnings_folders(kind, runtime, hub):
    run, buffer = hub.folder("someone/run"), {"io": "out", "ctx_len": 77} if "TopK" in kind else None
    folder = dictionary(run, kind.removesuffix("New"), buffer)
    if kind == "AutoEncoderNew":  # no trainer saves this class under its own name
        network = trainers.dictionary_learning("dictionary").AutoEncoderNew(WIDTH, FEATURES)
        torch.save(randomised(network).state_dict(), folder / "ae.pt")
        edit(folder / "config.json", lambda settings: settings["trainer"].update(dict_class=kind))
    theirs = trainers.dictionary_learning("utils").load_dictionary(folder, "cpu")[0].requires_grad_(False)
    for sae in on_disk_and_hub(runtime, hub, folder):
        facts = sae.facts()
        assert (facts.hook, facts.model_name, facts.prepend_bos) == (HookPoint(1), "model", None)
        assert facts.context_size == (buffer and 77)
        assert (facts.decoder is None) == (kind == "AutoEncoder")  # whose decoder is normalised on loading
        assert_encodes_as(sae, theirs.encode(STATES), theirs(STATES))


def test_the_registrys_dictionaries_open_texts_as_the_tokenizer_does(runtime, hub):
    facts = runtime.backend.sae_facts(runtime.sources.sae(*sae_formats.dictionary_learning(hub)))
    assert (facts.hook, facts.prepend_bos) == (HookPoint(3), None)


def test_a_pickle_of_other_objects_is_not_loaded(runtime, tmp_path):
    folder = dictionary(tmp_path)
    torch.save(torch.load(folder / "ae.pt") | {"note": Fraction(1, 2)}, folder / "ae.pt")
    with pytest.raises(ClaimError, match=r"holds a fractions\.Fraction, and loading that could run code"):
        facts_of(runtime, folder)


@pytest.mark.parametrize(
    ("name", "io"),
    [
        (None, "out"),
        ("resid", "out"),
        ("mlp_out_layer_1", "out"),
        ("h.1", None),
        ("h.1", "in"),
        ("resid_post_layer_1", "in"),
    ],
)
def test_a_dictionarys_hook_point_is_never_guessed(name, io, runtime, tmp_path):
    folder = dictionary(tmp_path, buffer=io and {"io": io}, submodule_name=name)
    with pytest.raises(ClaimError, match="Give it with `hook`"):
        facts_of(runtime, folder)
    assert facts_of(runtime, folder, "blocks.1.hook_mlp_out").hook == HookPoint(1, "mlp_out")
    assert facts_of(runtime, folder, "blocks.1.hook_resid_pre").hook == HookPoint(0)
    with pytest.raises(ClaimError, match="says layer 1"):
        facts_of(runtime, folder, "h.2")


def test_hook_may_repeat_the_files_and_may_not_contradict_them(runtime, tiny, tmp_path):
    sparsify(tmp_path / "h.1")
    for folder in (tmp_path / "h.1", dictionary(tmp_path / "run"), tiny / "sae"):
        assert facts_of(runtime, folder, "blocks.2.hook_resid_pre").hook == HookPoint(1)
        with pytest.raises(ClaimError, match="but its files put it after block 1"):
            facts_of(runtime, folder, "layers.1.mlp")


def test_hook_places_a_renamed_folder(runtime, hub, tmp_path):
    sparsify(hub.folder("someone/sae"), transcode=True)
    on_hub = runtime.sources.sae_of(SaeSpec(release="someone/sae", id=".", hook="h.2.mlp"))
    assert runtime.backend.sae_facts(on_hub).hook == HookPoint(2, "mlp_in")
    with pytest.raises(ClaimError, match="Give it with `hook`"):
        runtime.backend.sae_facts(runtime.sources.sae("someone/sae", "."))
    nameless = tiny_models.save_sae(tmp_path / "sae", hook=None)
    assert [facts_of(runtime, nameless, f"h.{layer}").hook.layer for layer in (0, 2)] == [0, 2]


def test_another_hook_or_other_weights_make_the_lock_stale(live, tmp_path):
    sae = {"path": str(dictionary(tmp_path, submodule_name=None)), "hook": "h.1", "allow_unfit": "it is untrained"}
    live.configure(sae=sae)
    live.claim({"s": STEERED}, {"rate": {"metric": "loops", "below": 0.5}})
    live.run(update_lock=True)
    assert live.result(evidence="lock").verdict != "error"
    live.configure(sae=sae | {"hook": "h.1.mlp"})
    assert "is stale" in live.error(evidence="lock")
    live.configure(sae=sae)
    weights = torch.load(path := tmp_path / "trainer_0" / "ae.pt")
    torch.save(weights | {"b_dec": weights["b_dec"] + 1}, path)
    assert "is stale" in live.error(evidence="lock")


def test_a_direction_at_a_given_hook_is_read_from_the_file(runtime, tmp_path, monkeypatch):
    row = sparsify(tmp_path / "mine").W_dec[5].double().numpy()
    runtime.backend.sae_facts(source := source_of(runtime, tmp_path / "mine", "h.1"))
    monkeypatch.setattr(runtime.engine, "decoder_row", None)
    assert np.array_equal(runtime.backend.direction(source, 5), row / np.linalg.norm(row))


def test_the_version_covers_what_lies_around_a_folder_only_where_it_bears_on_it(runtime, tiny, tmp_path):
    def version(folder):
        runtime.sources.refresh()
        return runtime.sources.sae(folder).version

    sparsify(folder := tmp_path / "h.1")
    write(tmp_path / "config.json", {"batch_size": 4})
    for each in (tiny / "sae", folder):
        assert version(each) == digest(each.name, model_files.folder_digest(sorted(each.iterdir()), runtime.memo))
    seen = {version(folder), *(version(shutil.copytree(folder, tmp_path / name / "seed0")) for name in ("h.0", "h.2"))}
    for run in ({"ctx_len": 8}, {"ctx_len": 9}, {"ctx_len": 9, "model": "gpt2"}):
        write(tmp_path / "config.json", run)
        seen.add(version(folder))
    assert len(seen) == 6


def test_a_runs_folder_gets_a_list_of_its_saes(runtime, hub):
    run = hub.folder("someone/run")
    for path in ("h.1/seed0", "h.1/seed1"):
        sparsify(run / path)
    dictionary(run)
    write(run / "config.json", {"model": "gpt2"})
    with pytest.raises(ClaimError, match=r"which are trainer_0, h\.1/seed0, h\.1/seed1$"):
        runtime.sources.sae(run)
    with pytest.raises(ClaimError, match="Give the folder of one SAE"):
        runtime.backend.sae_facts(runtime.sources.sae("someone/run", "."))


def test_a_copy_of_a_centred_sae_does_not_encode_until_it_says_so(runtime, hub):
    release, path = sae_formats.old_sae_lens(hub)
    assert runtime.backend.sae_facts(runtime.sources.sae(release, path)).encodes
    copy = hub.folder("someone/run") / "copy"
    shutil.copytree(hub.folder("jbloom/GPT2-Small-SAEs-Reformatted", path), copy)
    for sae in on_disk_and_hub(runtime, hub, copy):
        assert "whether its inputs were centred" in sae.facts().encoding_fault
    for centred in (True, False):
        write_in = {"model_from_pretrained_kwargs": {"center_writing_weights": centred}}
        edit(copy / "cfg.json", lambda settings, write_in=write_in: settings.update(write_in))
        runtime.sources.refresh()
        sae = runtime.engine.sae(runtime.sources.sae(copy))
        assert (sae.facts().encodes, sae.centred) == (True, centred)
