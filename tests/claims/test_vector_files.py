"""Steering vectors in pickles, stacks and GGUF files, and which row each layer takes."""

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from octopus_check import ClaimError
from octopus_check.backend.runtime import Runtime
from octopus_check.claims.sweeps.interventions import VectorFileKeys
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.parsing.references import LocalFile
from octopus_check.evidence.inputs import Inputs
from octopus_check.evidence.steering.vector_files import read_vectors
from tests.support.tiny_models import LAYERS, WIDTH

ROWS = torch.randn(LAYERS + 1, WIDTH, generator=torch.Generator().manual_seed(0)).bfloat16().float()
ONE = {"prompts": "one", "samples": 2, "coefficients": [3]}


def save(path, stored):
    if isinstance(stored, bytes):
        path.write_bytes(stored)
    elif path.suffix == ".npy":
        np.save(path, stored.numpy())
    elif path.suffix == ".safetensors":
        save_file({name: tensor.clone() for name, tensor in stored.items()}, path)
    elif path.suffix == ".gguf":
        writer = gguf.GGUFWriter(path, "controlvector")
        for name, tensor in stored.items():
            writer.add_tensor(name, tensor.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    else:
        torch.save(stored, path)
    return path


@pytest.fixture
def read(runtime, tiny, tmp_path):
    model = runtime.sources.model(tiny / "model")

    def read(name, stored, layers=(0, 1), **keys):
        file, hooks = LocalFile(name, save(tmp_path / name, stored)), [HookPoint(layer) for layer in layers]
        return np.array(read_vectors(file, VectorFileKeys(**keys), hooks, WIDTH, model, runtime, Inputs(tmp_path)))

    return read


def directions(*numbers):
    return {f"direction.{number}": ROWS[number] for number in numbers}


@pytest.mark.parametrize(
    ("name", "stored", "keys", "rows"),
    [
        ("v.pt", ROWS[2], {}, [2, 2]),
        ("v.PTH", torch.nn.Parameter(ROWS[2, None, None].bfloat16()), {}, [2, 2]),
        ("v.pt", {"vector": ROWS[2], "layer": 12, "note": "text"}, {}, [2, 2]),
        ("v.pt", {"sea": {"mean": ROWS[1], "pca": ROWS[2]}}, {"key": "sea/pca"}, [2, 2]),
        ("v.pt", {7: ROWS[1], 12: ROWS[2]}, {"key": "12"}, [2, 2]),
        ("v.safetensors", {"layer_12": ROWS[2]}, {}, [2, 2]),
        ("v.npy", ROWS, {}, [1, 2]),
        ("v.pt", tuple(ROWS[:, None]), {}, [1, 2]),
        ("v.npy", ROWS[:LAYERS], {"rows": "resid_post"}, [0, 1]),
        ("v.npy", ROWS[:LAYERS], {"rows": "resid_pre"}, [1, 2]),
        ("v.npy", ROWS, {"rows": "resid_pre", "layers": [LAYERS - 1]}, [LAYERS]),
        ("v.npy", ROWS[:2], {"row": 1}, [1, 1]),
        ("v.pt", {"sea": {2: ROWS[2], 1: ROWS[1]}}, {"key": "sea", "rows": "hidden_states"}, [1, 2]),
        ("v.safetensors", {"layer_0": ROWS[0], "layer_1": ROWS[1]}, {"rows": "resid_post"}, [0, 1]),
        ("v.gguf", directions(1, 2), {"layers": [1, 2]}, [1, 2]),
        ("v.gguf", directions(1, 2), {"rows": "resid_pre"}, [1, 2]),
        ("v.gguf", directions(1, 2), {"row": 2}, [2, 2]),
        ("v.gguf", {"direction.1": ROWS[1].half()}, {"layers": [1]}, [1]),
    ],
)
def test_the_row_that_each_layer_takes(name, stored, keys, rows, read):
    np.testing.assert_allclose(read(name, stored, **keys), ROWS[rows], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "stored", "keys", "message"),
    [
        ("v.npy", ROWS[:LAYERS], {}, "does not say which of the model's 3 blocks"),
        ("v.pt", {0: ROWS[0], 1: ROWS[1]}, {}, "does not say which"),
        ("v.npy", ROWS, {"rows": "resid_post"}, "has rows 0 to 3, but `rows: resid_post` means rows 0 to 2"),
        ("v.pt", list(ROWS[1:]), {"rows": "hidden_states"}, "means rows 0 to 3"),
        ("v.npy", ROWS, {"layers": [LAYERS - 1]}, "after the final norm"),
        ("v.npy", ROWS[:LAYERS], {"rows": "resid_pre", "layers": [LAYERS - 1]}, "has no row 3"),
        ("v.npy", ROWS, {"row": 9}, "has no row 9. It has rows 0 to 3"),
        ("v.npy", ROWS[0], {"row": 0}, "is no stack"),
        ("v.npy", ROWS[0], {"key": "v"}, "leave out `key`"),
        ("v.npy", ROWS.T, {}, "has shape"),
        ("v.npy", ROWS.reshape(2, 2, WIDTH), {}, r"has shape \(2, 2, 32\)"),
        ("v.npy", ROWS[0] * 1j, {}, "cannot read the vector"),
        ("v.pt", {-1: ROWS[0], -2: ROWS[1]}, {"rows": "resid_post"}, "name the vector with `key`"),
        ("v.pt", {"a": ROWS[0], "b": ROWS[1]}, {}, "`key`: a, b"),
        ("v.pt", {"layer": 3}, {}, "holds no tensor"),
        ("v.pt", ROWS[0].numpy(), {}, "holds a numpy.* could run code"),
        ("v.pt", b"not a tensor", {}, "v.pt"),
        ("v.pt", b"version https://git-lfs.github.com/spec/v1\n", {}, "Git LFS pointer"),
        ("v.gguf", directions(1), {}, "has no row 0, for steering after block 0"),
        ("v.gguf", directions(1, 2, 3), {"layers": [1]}, "in a model of 3 blocks"),
        ("v.gguf", b"GGUF", {}, "cannot read the vector"),
        ("v.json", b"[1]", {}, r"a vector is a \.npy, \.safetensors, \.pt or \.gguf file"),
    ],
)
def test_what_is_ambiguous_or_unfit_is_refused(name, stored, keys, message, read):
    with pytest.raises(ClaimError, match=message):
        read(name, stored, **keys)


def test_a_pickle_runs_no_code(read, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(ClaimError, match="could run code"):
        read("v.pt", {"vector": ROWS[0], "more": Payload()})
    assert not (tmp_path / "ran").exists()


def test_a_pickle_is_read_with_torch_only_once(read, monkeypatch):
    first = read("v.pt", ROWS)
    monkeypatch.setattr(Runtime, "engine", property(lambda _: pytest.fail("this would import torch")))
    np.testing.assert_array_equal(read("v.pt", ROWS), first)


def test_a_row_of_hidden_states_is_what_its_block_put_out(read, tiny):
    network, outputs = AutoModelForCausalLM.from_pretrained(tiny / "model"), []
    for block in network.model.layers:
        block.register_forward_hook(lambda _block, _inputs, output: outputs.append(output[0, -1].detach()))
    states = [each[0, -1] for each in network(torch.tensor([[1, 9, 12]]), output_hidden_states=True).hidden_states]
    np.testing.assert_array_equal(read("v.pt", states), torch.stack(outputs[:2]))
    assert not torch.allclose(states[-1], outputs[-1])


@pytest.mark.parametrize("scale", ["absolute", "residual"])
def test_each_layer_is_steered_with_its_own_row(scale, live, tmp_path):
    own = [{"vector": str(save(tmp_path / f"{layer}.npy", ROWS[layer])), "layers": layer} for layer in (1, 2)]
    expected = live.texts(**ONE, **own[0], also=own[1:], scale=scale)
    stack = str(save(tmp_path / "v.gguf", directions(1, 2)))
    assert live.texts(**ONE, vector=stack, layers=[1, 2], scale=scale) == expected
    assert live.texts(**ONE, vector={"file": stack, "row": 1}, layers=[1, 2], scale=scale) != expected
