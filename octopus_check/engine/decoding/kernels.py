"""Triton kernels for one decoding step on a GPU. Sums are in float32, and float32 products are never TF32."""

import torch
import triton
import triton.language as tl
from torch import Tensor

LEAST_TILE = 16  # of each side of a product
TILE_BYTES = 16384  # of keys or values at a time, which leaves room in a small GPU's shared memory
MOST_POSITIONS = 64
MOST_TERMS = 8192  # of a product that is summed in registers; more would spill
GATE_TILE = 1024


@triton.jit
def _capped(scores: tl.tensor, CAP: tl.constexpr) -> tl.tensor:
    if CAP is not None:
        scores = (2 * tl.sigmoid(2 * scores / CAP) - 1) * CAP  # tanh, which the portable language lacks
    return scores


@triton.jit
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    if left.shape[0] < 16:  # too few rows for a matrix product
        product = tl.sum(left[:, :, None] * right[None, :, :], 1)
    else:
        product = tl.dot(left, right, input_precision="ieee")
    return product


@triton.jit
def _accumulate(
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    count: tl.tensor,
    best: tl.tensor,
    total: tl.tensor,
    mixed: tl.tensor,
    SCALE: tl.constexpr,
    CAP: tl.constexpr,
    WIDTH: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Take `count` more positions into a running softmax (Milakov and Gimelshein's online form)."""
    columns = tl.arange(0, query.shape[1])[None, :]
    for start in range(0, count, POSITIONS):
        positions = start + tl.arange(0, POSITIONS)
        places = positions[:, None] * WIDTH + columns
        stored = (positions[:, None] < count) & (columns < WIDTH)
        scores = _product(query, tl.trans(tl.load(keys + places, stored, 0.0)))
        scores = tl.where(positions[None, :] < count, _capped(scores * SCALE, CAP), float("-inf"))
        higher = tl.maximum(best, tl.max(scores, 1))
        weights = tl.exp(scores - higher[:, None])
        fading = tl.exp(best - higher)
        total = total * fading + tl.sum(weights, 1)
        value = tl.load(values + places, stored, 0.0)
        mixed = mixed * fading[:, None] + _product(weights.to(value.dtype), value)
        best = higher
    return best, total, mixed


@triton.jit(do_not_specialize=["longest", "room"])
def _attend(
    output: tl.tensor,
    queries: tl.tensor,
    new_keys: tl.tensor,
    new_values: tl.tensor,
    prompt_keys: tl.tensor,
    prompt_values: tl.tensor,
    own_keys: tl.tensor,
    own_values: tl.tensor,
    cells: tl.tensor,
    prompt_lengths: tl.tensor,
    cursor: tl.tensor,
    longest: tl.tensor,
    room: tl.tensor,
    query_row: tl.tensor,
    query_head: tl.tensor,
    key_row: tl.tensor,
    key_head: tl.tensor,
    value_row: tl.tensor,
    value_head: tl.tensor,
    SCALE: tl.constexpr,
    CAP: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    GROUP_TILE: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> None:
    """One key head of one row, for all the query heads that share it."""
    row, head, heads = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    members, columns = tl.arange(0, GROUP_TILE)[:, None], tl.arange(0, WIDTH_TILE)[None, :]
    real = (members < GROUP) & (columns < WIDTH)
    query = tl.load(queries + row * query_row + (head * GROUP + members) * query_head + columns, real, 0.0)
    key = tl.load(new_keys + row * key_row + head * key_head + columns, columns < WIDTH, 0.0)
    value = tl.load(new_values + row * value_row + head * value_head + columns, columns < WIDTH, 0.0)

    # The softmax starts from the new position, so this program never reads what it has just stored.
    best = _capped(tl.sum(query.to(tl.float32) * key.to(tl.float32), 1) * SCALE, CAP)
    total = tl.full([GROUP_TILE], 1.0, tl.float32)
    mixed = tl.broadcast_to(value.to(tl.float32), GROUP_TILE, WIDTH_TILE)

    cell = tl.load(cells + row)
    start, count = (cell * heads + head) * longest * WIDTH, tl.load(prompt_lengths + cell).to(tl.int32)
    best, total, mixed = _accumulate(
        query, prompt_keys + start, prompt_values + start, count, best, total, mixed, SCALE, CAP, WIDTH, POSITIONS
    )
    start, count = (row * heads + head) * room * WIDTH, tl.load(cursor).to(tl.int32)
    best, total, mixed = _accumulate(
        query, own_keys + start, own_values + start, count, best, total, mixed, SCALE, CAP, WIDTH, POSITIONS
    )

    tl.store(own_keys + start + count * WIDTH + columns, key, columns < WIDTH)
    tl.store(own_values + start + count * WIDTH + columns, value, columns < WIDTH)
    tl.store(output + ((row * heads + head) * GROUP + members) * WIDTH + columns, mixed / total[:, None], real)


def attend(
    new: tuple[Tensor, Tensor, Tensor],
    prompts: Tensor,
    own: Tensor,
    cells: Tensor,
    prompt_lengths: Tensor,
    cursor: Tensor,
    scale: float,
    cap: float | None,
) -> Tensor:
    """Attend to each row's prompt, its own positions before `cursor` and the new one, which is then stored.

    new: the query, key and value, each [rows, its heads, 1, width]. prompts: [2, cells, heads, longest, width].
    own: [2, at least rows, heads, room, width]. Lengths are read on the device, so one graph serves every step.
    """
    query, key, _ = new
    rows, heads, _, width = key.shape
    group = query.shape[1] // heads
    width_tile = max(LEAST_TILE, triton.next_power_of_2(width))
    # Matrix units make up for padding a group to their least tile, but they do not compute in float32.
    group_tile = max(1 if query.dtype == torch.float32 else LEAST_TILE, triton.next_power_of_2(group))
    if group_tile < LEAST_TILE:
        positions = MOST_TERMS // (group_tile * width_tile)
    else:
        positions = max(LEAST_TILE, TILE_BYTES // (width_tile * query.itemsize))
    output = query.new_empty(query.shape)
    _attend[rows, heads](
        output,
        *new,
        *prompts,
        *own,
        cells,
        prompt_lengths,
        cursor,
        prompts.shape[3],
        own.shape[3],
        *(stride for each in new for stride in each.stride()[:2]),
        SCALE=scale,
        CAP=cap,
        GROUP=group,
        WIDTH=width,
        GROUP_TILE=group_tile,
        WIDTH_TILE=width_tile,
        POSITIONS=min(positions, MOST_POSITIONS),
        num_stages=2,
    )
    return output


@triton.jit
def _rotate(
    heads: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    gains: tl.tensor,
    row_stride: tl.tensor,
    EPSILON: tl.constexpr,
    COUNT: tl.constexpr,
    HALF: tl.constexpr,
    COUNT_TILE: tl.constexpr,
    HALF_TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    members, columns = tl.arange(0, COUNT_TILE)[:, None], tl.arange(0, HALF_TILE)[None, :]
    places, real = members * 2 * HALF + columns, (members < COUNT) & (columns < HALF)
    heads += row * row_stride
    first = tl.load(heads + places, real, 0.0).to(tl.float32)
    second = tl.load(heads + places + HALF, real, 0.0).to(tl.float32)
    if gains is not None:
        shrink = tl.rsqrt(tl.sum(first * first + second * second, 1) / (2 * HALF) + EPSILON)[:, None]
        first *= shrink * tl.load(gains + places, real, 0.0)
        second *= shrink * tl.load(gains + places + HALF, real, 0.0)
    cosine = tl.load(cosines + row * 2 * HALF + columns, columns < HALF)
    sine = tl.load(sines + row * 2 * HALF + columns, columns < HALF)
    tl.store(heads + places, first * cosine - second * sine, real)
    tl.store(heads + places + HALF, second * cosine + first * sine, real)


def rotate(heads: Tensor, cosines: Tensor, sines: Tensor, gains: Tensor | None, epsilon: float) -> None:
    """Apply the rotary embedding to `heads` [rows, 1, count, width] in place, after an RMS norm if it has `gains`."""
    rows, _, count, width = heads.shape
    tiles = triton.next_power_of_2(count), triton.next_power_of_2(width // 2)
    waves = cosines.contiguous(), sines.contiguous()
    _rotate[rows,](heads, *waves, gains, heads.stride(0), epsilon, count, width // 2, *tiles)


@triton.jit
def _swiglu(output: tl.tensor, gate_up: tl.tensor, WIDTH: tl.constexpr, TILE: tl.constexpr) -> None:
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * TILE + tl.arange(0, TILE)
    gate = tl.load(gate_up + 2 * row * WIDTH + columns, columns < WIDTH).to(tl.float32)
    up = tl.load(gate_up + (2 * row + 1) * WIDTH + columns, columns < WIDTH)
    tl.store(output + row * WIDTH + columns, gate * tl.sigmoid(gate) * up, columns < WIDTH)


def swiglu(gate_up: Tensor) -> Tensor:
    """[rows, 1, 2 * width] -> silu(first half) * second half"""
    rows, width = len(gate_up), gate_up.shape[2] // 2
    output = torch.empty(rows, 1, width, dtype=gate_up.dtype, device=gate_up.device)
    _swiglu[rows, triton.cdiv(width, GATE_TILE)](output, gate_up, width, GATE_TILE)
    return output
