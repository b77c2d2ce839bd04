"""Each hook point on each architecture, against plain hooks and against TransformerLens."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from octopus_check.core.data.hook_points import PLACES, HookPoint
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Cell, Edit, Sampling
from octopus_check.core.errors import ClaimError
from octopus_check.engine import Engine
from octopus_check.engine.model import taps
from octopus_check.engine.model.fused import FusedBlock
from octopus_check.engine.model.layouts import LAYOUTS
from octopus_check.engine.model.packing import can_pack
from octopus_check.engine.model.steering import Steering
from tests.support import reference, tiny_coders, tiny_models
from tests.support.decoding import HOOK_PROMPTS, assert_steers_as, close, generate, vector
from tests.support.tiny_coders import plain_hook, points_of, states_at
from tests.support.tiny_models import LAYER


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    saved = {}

    def folder(architecture):
        if architecture not in saved:
            saved[architecture] = tiny_coders.save_model(tmp_path_factory.mktemp(architecture), architecture)
        return saved[architecture]

    return folder


def both_paths():
    """Each with its prompts. A single one enters the fast path as one row for all conditions."""
    fast = Engine("cpu", "fast")
    return [(Engine("cpu", "plain"), HOOK_PROMPTS), (fast, HOOK_PROMPTS), (fast, HOOK_PROMPTS[:1])]


@pytest.mark.parametrize("architecture", LAYOUTS)
def test_adding_and_ablating_equal_a_plain_hook(architecture, folders, runtime, logits_by_stream):
    source, edits, plainly = runtime.sources.model(folders(architecture)), [], []
    for number, hook in enumerate(points_of(architecture)):
        unit = vector(runtime.backend.width_at(source, hook), 1, seed=number)
        along = torch.tensor(unit)
        if number % 2 == len(architecture) % 2:
            edits.append((Edit(hook, vectors=3 * unit),))
            plainly.append(partial(plain_hook, hook=hook, change=(3 * along).add))
        else:
            edits.append((Edit(hook, "ablate", vectors=unit, levels=(1.0,)),))
            plainly.append(
                partial(plain_hook, hook=hook, change=reference.but_first(lambda h, u=along: h - h @ u.T @ u))
            )
    engines = both_paths()
    assert_steers_as(plainly, edits, source, logits_by_stream, engines[::2])
    # Without the embedding among the hook points, rows fan out further on.
    assert_steers_as(plainly[2:4], edits[2:4], source, logits_by_stream, engines[-1:])


@pytest.mark.parametrize("architecture", LAYOUTS)
def test_what_is_read_is_a_plain_hooks_and_sums_to_the_blocks_output(architecture, folders, runtime):
    source = runtime.sources.model(folders(architecture))
    model, network = runtime.engine.model(source), reference.load(source.folder)

    def read(hook):
        return dict(taps.residuals(model, HOOK_PROMPTS, hook))[0]

    for hook in [*points_of(architecture), HookPoint(LAYER, "mlp_in")]:
        close(read(hook), states_at(network, hook, HOOK_PROMPTS[:1])[0])
    parts = HookPoint(LAYER - 1), HookPoint(LAYER, "attn_out"), HookPoint(LAYER, "mlp_out")
    close(sum(map(read, parts)), read(HookPoint(LAYER)))


def test_a_neox_model_that_is_not_parallel_has_a_resid_mid(runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(tiny_coders.save_model(tmp_path, "gpt_neox", use_parallel_residual=False))
    hook, added = HookPoint(LAYER, "resid_mid"), vector(tiny_models.WIDTH, 3)
    plainly = [partial(plain_hook, hook=hook, change=torch.tensor(added).add)]
    assert_steers_as(plainly, [(Edit(hook, vectors=added),)], source, logits_by_stream, both_paths())


@pytest.mark.skipif(not can_pack(torch.device("cpu")), reason="this processor runs no fused blocks")
def test_hook_points_inside_a_block_keep_it_fused(folders, runtime):
    model = runtime.engine.model(runtime.sources.model(folders("qwen3")))
    taps.verify_hook_point(model, HookPoint(LAYER, "z"))
    assert all(isinstance(block, FusedBlock) and not block.changes for block in model.blocks)


LENS_NAMES = [
    "hook_embed",
    *(f"blocks.{LAYER}.{name}" for name in ("hook_resid_pre", "hook_resid_mid", "hook_resid_post", "attn.hook_z")),
    *(f"blocks.{LAYER}.{name}" for name in ("hook_attn_out", "hook_mlp_out", "attn.hook_out", "mlp.hook_out")),
    *(f"blocks.{LAYER}.{name}" for name in ("mlp.hook_in", "ln2.hook_normalized", "ln2.hook_out", "attn.o.hook_in")),
    *(f"blocks.{LAYER}.{name}" for name in ("hook_in", "hook_out", "ln1_post.hook_out", "ln2_post.hook_out")),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma2", "gemma3_text", "gpt2", "gpt_neox", "olmo2"])
def test_names_mean_what_they_do_in_transformer_lens(architecture, folders, runtime):
    from transformer_lens.model_bridge import TransformerBridge

    folder = folders(architecture)
    bridge = TransformerBridge.boot_transformers(str(folder), hf_model=reference.load(folder), device="cpu")
    _, cached = bridge.run_with_cache(torch.tensor(HOOK_PROMPTS[:1]))
    model = runtime.engine.model(runtime.sources.model(folder))
    names = [name for name in LENS_NAMES if name in cached]
    assert len(names) >= 12, set(LENS_NAMES) - set(names)
    for name in names:
        [(_, found)] = taps.residuals(model, HOOK_PROMPTS[:1], HookPoint.named(name))
        close(found, cached[name][0].flatten(1), msg=name)


@pytest.mark.parametrize(
    ("architecture", "hook"),
    [
        ("llama", HookPoint(LAYER, "mlp_out")),
        ("llama", HookPoint(LAYER, "resid_mid")),
        ("gemma2", HookPoint(LAYER, "resid_mid")),
        ("gpt_neox", HookPoint(LAYER, "attn_out")),
        ("qwen3", HookPoint(LAYER, "z")),
        ("gpt2", HookPoint(-1, "embed")),
    ],
    ids=str,
)
def test_clamping_and_splicing_an_sae(architecture, hook, folders, runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(folders(architecture))
    folder = tiny_models.save_sae(tmp_path, hook.name, runtime.backend.width_at(source, hook), reconstructs=False)
    assert_encodes_plainly(source, runtime.sources.sae(folder), hook, hook, runtime, logits_by_stream)


@pytest.mark.parametrize(("architecture", "skip"), [("llama", True), ("gemma3_text", True), ("gpt_neox", False)])
def test_clamping_and_splicing_a_transcoder(architecture, skip, folders, runtime, tmp_path, logits_by_stream):
    source = runtime.sources.model(folders(architecture))
    coder = runtime.sources.sae(tiny_coders.save_transcoder(tmp_path, reference.load(source.folder), skip))
    hooks = HookPoint(LAYER, "mlp_in"), HookPoint(LAYER, "mlp_out")
    assert_encodes_plainly(source, coder, *hooks, runtime, logits_by_stream)


def assert_encodes_plainly(source, sae, reads, writes, runtime, seen):
    coder = runtime.engine.sae(sae).network

    def plainly(change, network):
        inputs = []

        def write(states):
            added = change(inputs[-1], states)
            added[:, 0] = 0
            return states + added

        stack = plain_hook(network, reads, lambda states: inputs.append(states) or states)
        stack.enter_context(plain_hook(network, writes, write))
        return stack

    def clamp(levels, inputs, _outputs):
        return sum((level - coder.encode(inputs)[..., at, None]) * coder.W_dec[at] for at, level in levels.items())

    edits = [
        (Edit(writes, "clamp", levels=(9.0,), features=(3,), sae=sae),),
        (Edit(writes, "clamp", levels=(0.0, 7.0), features=(0, 5), sae=sae),),
        (Edit(writes, "reconstruct", levels=(1.0,), sae=sae),),
        (Edit(writes, "reconstruct", levels=(0.5,), sae=sae),),
    ]
    expected = [
        partial(clamp, {3: 9}),
        partial(clamp, {0: 0, 5: 7}),
        lambda inputs, outputs: coder(inputs) - outputs,
        lambda inputs, outputs: (coder(inputs) - outputs) / 2,
    ]
    engines = both_paths()
    assert_steers_as([partial(plainly, change) for change in expected], edits, source, seen, engines)


def test_an_sae_encodes_a_bounded_number_of_tokens_at_a_time(tiny, runtime, monkeypatch):
    source, sae = runtime.sources.model(tiny / "model"), runtime.sources.sae(tiny / "sae")
    clamp = Edit(HookPoint(LAYER), "clamp", levels=(9.0,), features=(3,), sae=sae)
    passages = [Passage(source, tuple(range(1, 40)), 39, 1, (clamp,))]
    [(_, whole)] = runtime.engine.read(source, passages, Probe("log_probability"))
    sizes = []
    runtime.engine.sae(sae).network.hook_sae_acts_post.register_forward_hook(lambda *call: sizes.append(len(call[2])))
    bounded = partial(Steering, encoded_values=8 * tiny_models.FEATURES)
    monkeypatch.setattr("octopus_check.engine.reading.conditioned_batch.Steering", bounded)
    [(_, in_parts)] = runtime.engine.read(source, passages, Probe("log_probability"))
    assert max(sizes) == 8
    np.testing.assert_allclose(in_parts, whole, atol=1e-4)


def test_an_embedding_of_zeros_has_no_geometry(tiny, runtime):
    edit = Edit(HookPoint(-1, "embed"), vectors=vector(tiny_models.WIDTH, 1))
    cell = Cell(runtime.sources.model(tiny / "model"), (1, 0), (edit,), Sampling(1), 0)  # 0 is the padding token
    [sample] = generate(runtime.engine, [cell]).values()
    assert (sample.norm_ratio, sample.cosine) == (1, 1)


@pytest.mark.parametrize(
    ("architecture", "hook", "message"),
    [
        ("gpt_neox", HookPoint(1, "resid_mid"), "side by side, so it has no resid_mid"),
        ("cohere", HookPoint(1, "resid_mid"), "side by side, so it has no resid_mid"),
        ("olmo2", HookPoint(1, "mlp_normalized"), "no norm before its MLP"),
        ("bloom", HookPoint(1, "mlp_out"), "a bloom model cannot be read or steered at the MLP output of block 1"),
        ("llama", HookPoint(1, "z", 4), "head 4 is out of range: the model has heads 0 to 3"),
    ],
)
def test_a_hook_point_that_the_model_lacks_is_refused(architecture, hook, message, folders, runtime):
    with pytest.raises(ClaimError, match=message):
        runtime.backend.width_at(runtime.sources.model(folders(architecture)), hook)


@pytest.mark.parametrize(
    ("name", "hook"),
    [
        ("blocks.4.hook_z", HookPoint(4, "z")),
        ("model.layers.4.mlp", HookPoint(4, "mlp_raw")),
        ("gpt_neox.layers.4.attention", HookPoint(4, "attn_raw")),
        ("model.language_model.layers.4.post_feedforward_layernorm", HookPoint(4, "mlp_out")),
        ("model.embed_tokens", HookPoint(-1, "embed")),
    ],
)
def test_other_spellings(name, hook):
    assert HookPoint.named(name) == hook


@pytest.mark.parametrize("name", ["blocks.1.mlp.hook_pre", "blocks.1.hook_mlp_in", "blocks.1.attn.hook_q", "", None])
def test_other_names_are_refused(name):
    with pytest.raises(ClaimError, match="is not supported"):
        HookPoint.named(name)


HOOKS = st.builds(HookPoint.at, st.integers(0, 3), st.sampled_from([*PLACES, "resid_pre"]))


@given(HOOKS, HOOKS)
def test_names_and_keys_tell_hook_points_apart(one, other):
    assert HookPoint.named(one.name) == one
    assert (one.key == other.key) == (str(one) == str(other)) == (one == other) == (one <= other <= one)
    assert HookPoint(one.layer).key == one.layer  # as in older caches
