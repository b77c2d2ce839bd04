"""Packed layers compute with the model's own weights, digit for digit, in float32."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from octopus_check.engine.packing import COMPARED_ROWS, FullLinear, HalfStoredLinear, can_pack, packed_linear

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_pack(torch.device("cpu"), torch.float32), reason="packing is for x86 only"),
]


def weights_of(layer, width):
    return layer(torch.eye(width)).T


def checkpoint(rows, width, stored=torch.bfloat16):
    return (0.2 * torch.randn(rows, width, generator=torch.Generator().manual_seed(0))).to(stored).float()


@given(
    st.lists(st.tuples(st.floats(-1, 1, width=16), st.integers(-45, 0)), min_size=1, max_size=6),
    st.integers(-50, 40),
    st.sampled_from([torch.bfloat16, torch.float32]),
)
def test_no_weight_is_rounded(digits_and_exponents, size, stored):
    weight = torch.tensor([[math.ldexp(digits, exponent + size) for digits, exponent in digits_and_exponents]])
    weight = weight.to(stored).float()
    assert weights_of(packed_linear(weight, None), weight.shape[1]).equal(weight)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(1, 1), (33, 47), (700, 1100)])
def test_a_16_bit_checkpoint_is_stored_in_16_bits(stored, shape):
    weight = checkpoint(*shape, stored)
    layer = packed_linear(weight, None)
    assert isinstance(layer, HalfStoredLinear)
    assert weights_of(layer, shape[1]).equal(weight)


@pytest.mark.parametrize("odd", [0.1, 2.0**-45, 2.0**20])
def test_one_weight_that_does_not_fit_keeps_the_layer_in_float32(odd):
    weight = checkpoint(COMPARED_ROWS + 1, 8)
    weight[-1, -1] = odd
    layer = packed_linear(weight, None)
    assert isinstance(layer, FullLinear)
    assert weights_of(layer, 8).equal(weight)


@pytest.mark.parametrize("broken", [math.inf, -math.inf, math.nan])
def test_a_non_finite_weight_still_shows(broken):
    assert not packed_linear(torch.tensor([[0.5, broken]]), None)(torch.ones(1, 2)).isfinite().any()


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("rows", [1, 12, 130])
def test_inputs_and_sums_keep_float32s_digits_and_range(size, rows):
    torch.manual_seed(0)
    weight, bias, gain = checkpoint(70, 600), size * torch.randn(70), torch.randn(600)
    inputs = size * torch.randn(rows, 1, 600)
    exact = torch.nn.functional.linear(inputs.double() * gain, weight.double(), bias.double())
    # Inputs rounded to float16 would be out by about 1e-3.
    torch.testing.assert_close(packed_linear(weight, bias, gain)(inputs).double(), exact, atol=3e-5 * size, rtol=0)


def test_another_quantized_engine_in_the_users_process_changes_nothing(monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "onednn")
    weight = checkpoint(5, 8)
    assert weights_of(packed_linear(weight, None), 8).equal(weight)
