"""Paged keys and values give the attention that dense ones do, whichever rows leave and whatever the memory held."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from octopus_check.engine.decoding.kv_cache import KVCache
from octopus_check.engine.decoding.paged_cache import PagedKVCache

pytestmark = pytest.mark.slow
LAYERS, HEADS, WIDTH = 2, 2, 8


class Dirty(PagedKVCache):
    def _empty(self, *shape):
        return super()._empty(*shape).fill_(torch.nan)


def holding(kind, prompts, lengths, counts, room):
    """prompts: [layers, 2, cells, heads, longest prompt, head width]"""
    cache, cells = kind(len(prompts), prompts[0, 0], lengths, counts, room), torch.randperm(len(lengths))
    for layer, stored in enumerate(prompts):
        cache.store(layer, cells, *stored[:, cells])
    return cache


@given(
    cells=st.lists(st.tuples(st.integers(1, 70), st.integers(1, 4)), min_size=1, max_size=3),
    room=st.sampled_from([1, 15, 16, 17, 32, 33, 70]),
    group=st.sampled_from([1, 3]),
    cap=st.sampled_from([None, 2.0]),
    seed=st.integers(0, 99),
)
def test_paged_attention_equals_dense_attention(cells, room, group, cap, seed):
    torch.manual_seed(seed)
    lengths, counts = zip(*cells, strict=True)
    prompts = torch.randn(LAYERS, 2, len(cells), HEADS, max(lengths), WIDTH)
    caches = [holding(kind, prompts, lengths, counts, room) for kind in (KVCache, Dirty)]
    rows, ends = [np.arange(sum(counts))] * 2, np.random.default_rng(seed).integers(1, 2 * room + 1, sum(counts))
    for step in range(1, min(room, ends.max()) + 1):
        heads = torch.randn(LAYERS, sum(counts), HEADS * (group + 2), 1, WIDTH)
        found = torch.zeros(2, LAYERS, sum(counts), HEADS * group, 1, WIDTH)
        for index, (cache, own) in enumerate(zip(caches, rows, strict=True)):
            cache.filled += 1
            cache.begin_step(HEADS * group)
            for layer in range(LAYERS):
                inputs = heads[layer, own].split([HEADS * group, HEADS, HEADS], dim=1)
                found[index, layer, own] = cache.attend(layer, *inputs, 0.4, cap)
            cache.end_step()
            if step < ends.max():
                rows[index] = own[cache.keep(ends[own] > step)]
        torch.testing.assert_close(found[1], found[0])


def test_a_row_that_overflowed_leaves_the_others_finite():
    prompts = torch.randn(1, 2, 2, HEADS, 5, WIDTH)
    prompts[:, :, 0] = torch.inf
    cache = holding(Dirty, prompts, [5, 3], [1, 1], 4)
    cache.begin_step(HEADS)
    mixed = cache.attend(0, *torch.randn(3, 2, HEADS, 1, WIDTH), 1.0, None)
    assert mixed.isfinite().flatten(1).all(1).tolist() == [False, True]


def test_memory_is_given_back_once_half_of_the_rows_have_left():
    cache = holding(PagedKVCache, torch.randn(1, 2, 2, HEADS, 5, WIDTH), [5, 3], [2, 2], 40)
    before = cache.bytes
    cache.keep(np.array([False, False, True, True]))
    assert cache.bytes == before // 2
