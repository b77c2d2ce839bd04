"""The seams around model work: another back end, the stock model, and private operators that are missing."""

import numpy as np
import pytest
import torch

from octopus_check import Options, Session
from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.memo import Memo
from octopus_check.core.data.requests import Cell, Exchange, Sampling
from octopus_check.engine import Engine
from octopus_check.engine.model import packing
from tests.support import reference
from tests.support.decoding import TINY_PROMPTS, generate
from tests.support.reading import mean_nll
from tests.support.reference import own_loss
from tests.support.tiny_models import save_trained_looking

pytestmark = pytest.mark.slow

EXCHANGES = [Exchange(prompt, (7, 8, 9)) for prompt in TINY_PROMPTS]


def test_the_cache_wraps_any_back_end_and_asks_it_only_for_what_is_missing(runtime, tiny):
    class Lengths:
        def read(self, _source, passages, _probe):
            asked.append(len(passages))
            return enumerate(np.array([-each.start], np.float32) for each in passages)

    asked, model = [], runtime.sources.model(tiny / "model")
    backend = CachedBackend(Lengths, Memo(runtime.cache, None), runtime.sources.sae_of)
    assert backend.mean_nll(model, EXCHANGES[:1]) == [5]
    assert backend.mean_nll(model, EXCHANGES) == list(map(len, TINY_PROMPTS))
    assert asked == [1, 3]


def assert_runs_as_transformers_does(engine, source):
    network = reference.load(source.folder)
    cells = [Cell(source, prompt, (), Sampling(8, temperature=0, stop=(2, 3)), 0) for prompt in TINY_PROMPTS]
    found = generate(engine, cells)
    assert [found[cell.key, 0].tokens for cell in cells] == [
        reference.greedy(network, c.prompt, 8, {})[0] for c in cells
    ]
    losses = mean_nll(engine.model(source), EXCHANGES)
    assert losses == pytest.approx({at: own_loss(network, each) for at, each in enumerate(EXCHANGES)}, abs=1e-4)


def own_modules(engine, source):
    kinds = {type(module) for module in engine.model(source).network.modules()}
    return {kind.__name__ for kind in kinds if kind.__module__.startswith("octopus_check")}


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_plain_engine_is_the_stock_model(architecture, tmp_path, monkeypatch):
    monkeypatch.delattr("octopus_check.engine.model.network.Model.attention")
    with Session(Options(engine="plain", device="cpu")) as session:
        source = session.runtime.sources.model(save_trained_looking(tmp_path, architecture))
        assert_runs_as_transformers_does(session.runtime.engine, source)
        assert not own_modules(session.runtime.engine, source)


@pytest.fixture
def probed_again():
    yield
    packing._packs.cache_clear()


@pytest.mark.skipif(not packing.can_pack(torch.device("cpu")), reason="packing is for x86 only")
@pytest.mark.parametrize("replacement", [None, lambda inputs, *_: inputs], ids=["missing", "changed"])
@pytest.mark.parametrize("overload", ["default", "binary"])
def test_private_operators_are_probed(overload, replacement, runtime, tmp_path, monkeypatch, probed_again):
    real = torch.ops.mkldnn._linear_pointwise
    overloads = {"default": real.default, "binary": real.binary, overload: replacement}
    stand_in = type("Operator", (), {name: staticmethod(each) for name, each in overloads.items() if each})
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", stand_in)
    packing._packs.cache_clear()
    engine, source = Engine("cpu"), runtime.sources.model(save_trained_looking(tmp_path, "llama", torch.bfloat16))
    assert_runs_as_transformers_does(engine, source)
    assert "PackedLinear" not in own_modules(engine, source)
