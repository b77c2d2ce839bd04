"""Locks of thousands of units."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octopus_check import ClaimError
from octopus_check.core.data.samples import Point, prompt_id
from octopus_check.evidence.lock.entries import FORMAT, MOST_CELLS, Lock, LockedMetric, LockedSweep
from octopus_check.evidence.lock.file_format import read_lock, write_lock
from octopus_check.evidence.lock.tallies import Entry
from octopus_check.evidence.origin import Origin
from octopus_check.stats.arms import Tally

IDS = sorted(prompt_id(str(number)) for number in range(5000))


def lock_of(metrics, claims=1, **more):
    own = {name: LockedMetric.of("metric", {}, tallies) for name, tallies in metrics.items()}
    entry, lock = LockedSweep(fingerprint="sweep", origin=Origin(evidence="recorded"), metrics=own), Lock(format=FORMAT)
    lock.merge(Lock(format=FORMAT, sweeps={f"{number}.yaml::table": entry for number in range(claims)}, **more))
    return lock


def reopened(lock, folder):
    write_lock(folder / "octopus.lock", lock)
    return read_lock(folder / "octopus.lock")


def coin_flips(ids, seed=0):
    draw = random.Random(seed)
    return [Entry(Point(0.0, 0, each), Tally.of_hits(draw.randrange(2), 1, 1)) for each in ids]


@settings(max_examples=25)
@given(st.integers(MOST_CELLS - 2, MOST_CELLS + 9), st.booleans(), st.sampled_from([(1,), (4,), (1, 3)]), st.integers())
def test_any_tallies_come_back_as_they_were(tmp_path, count, is_rate, sizes, seed):
    draw = random.Random(seed)

    def tally(n):
        values = [draw.randrange(2) if is_rate else draw.gauss(0, 1e3) for _ in range(n)]
        return Tally.of(values, draw.randint(1, n), is_rate)

    points = [Point(draw.choice([0.0, -0.5]), draw.randrange(2), each) for each in IDS[:count]]
    blanks = [(point, n, draw.choice([0] * 20 + [1, n])) for point in points for n in sizes]
    tallies = [Entry(point, tally(n - dropped) if n > dropped else None, dropped) for point, n, dropped in blanks]
    entry = reopened(lock_of({"m": tallies}), tmp_path).sweeps["0.yaml::table"]
    assert not entry.is_edited("m")
    assert set(entry.metrics["m"].entries()) == set(tallies)
    for size in sizes:
        cells = entry.metrics["m"].at(size)
        assert cells.tallies == {each.point: each.tally for each in tallies if each.size == size and each.tally}
        assert cells.dropped == {each.point: each.dropped for each in tallies if each.size == size and each.dropped}


def test_units_and_columns_are_stored_once_for_all_claims(tmp_path):
    metrics = {f"column {number}": coin_flips(IDS[:number] + IDS[number + 1 :], number) for number in range(16)}
    lock = lock_of(metrics, claims=3, prompt_files={"table": IDS})
    assert reopened(lock, tmp_path).model_dump() == lock.model_dump()
    assert (tmp_path / "octopus.lock").stat().st_size < len(IDS) * (13 + 16 / 4) + 25_000


def test_cells_that_outgrow_their_lines_are_all_kept(tmp_path):
    lock, tallies = lock_of({"m": coin_flips(IDS[:150])}), coin_flips(IDS[100:300], seed=1)
    lock.merge(lock_of({"m": tallies}))
    metric = reopened(lock, tmp_path).sweeps["0.yaml::table"].metrics["m"]
    assert metric.entries() == coin_flips(IDS[:100]) + tallies


def test_an_edited_row_is_noticed(tmp_path):
    path = tmp_path / "octopus.lock"
    write_lock(path, lock_of({"m": coin_flips(IDS[:400]), "other": coin_flips(IDS[:400], seed=1)}))
    data = json.loads(path.read_text())
    own, other = (data["sweeps"]["0.yaml::table"]["metrics"][name]["rows"][0] for name in ("m", "other"))
    own["bits"] = other["bits"]
    path.write_text(json.dumps(data))
    assert read_lock(path).sweeps["0.yaml::table"].is_edited("m")
    data["shared"][other["bits"]["shared"]] = "f" * 100
    path.write_text(json.dumps(data))
    with pytest.raises(ClaimError, match="a shared list was edited"):
        read_lock(path)
