"""Packed layers compute with the model's own weights, digit for digit, in float32."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from octopus_check.engine.model.packing import PackedLinear, can_pack

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_pack(torch.device("cpu")), reason="packing is for x86 only"),
]


def weights_of(layer, width):
    return layer(torch.eye(width)).T


def checkpoint(rows, width):
    return (0.2 * torch.randn(rows, width, generator=torch.Generator().manual_seed(0))).bfloat16().float()


@given(
    st.lists(st.tuples(st.floats(-1, 1, width=16), st.integers(-45, 0)), min_size=1, max_size=6),
    st.integers(-50, 40),
    st.sampled_from([torch.bfloat16, torch.float32]),
)
def test_no_weight_is_rounded(digits_and_exponents, size, stored):
    weight = torch.tensor([[math.ldexp(digits, exponent + size) for digits, exponent in digits_and_exponents]])
    weight = weight.to(stored).float()
    assert weights_of(PackedLinear(weight, None), weight.shape[1]).equal(weight)


@pytest.mark.parametrize("broken", [math.inf, -math.inf, math.nan])
def test_a_non_finite_weight_still_shows(broken):
    assert not PackedLinear(torch.tensor([[0.5, broken]]), None)(torch.ones(1, 2)).isfinite().any()


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("rows", [1, 12, 130])
def test_inputs_and_sums_keep_float32s_digits_and_range(size, rows):
    torch.manual_seed(0)
    weight, bias, gain = checkpoint(70, 600), size * torch.randn(70), torch.randn(600)
    inputs = size * torch.randn(rows, 1, 600)
    exact = torch.nn.functional.linear(inputs.double() * gain, weight.double(), bias.double())
    # Inputs rounded to float16 would be out by about 1e-3.
    torch.testing.assert_close(PackedLinear(weight, bias, gain)(inputs).double(), exact, atol=3e-5 * size, rtol=0)


@pytest.mark.parametrize("rows", [1, 12, 130])
def test_what_is_fused_into_a_product_keeps_float32s_digits(rows):
    torch.manual_seed(0)
    weight, bias, inputs = checkpoint(70, 600), torch.randn(70), 3 * torch.randn(rows, 2, 600)
    layer, other = PackedLinear(weight, bias), torch.randn(1, 2, 70).expand(rows, -1, -1)
    plain = layer(inputs)
    torch.testing.assert_close(layer(inputs, "swish"), torch.nn.functional.silu(plain))
    torch.testing.assert_close(layer.combined(inputs, "add", other), plain + other)
    torch.testing.assert_close(layer.combined(inputs, "mul", other), plain * other)
