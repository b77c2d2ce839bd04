"""torch's threads follow the cores that other programs leave free, and the results do not."""

import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch

from octopus_check.core.data.passages import Passage, Probe
from octopus_check.engine.loading import cgroups, cores
from tests.support.decoding import generate, tokens_of

pytestmark = pytest.mark.slow


@pytest.fixture
def two_threads():
    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(usual)


def with_free(count, monkeypatch):
    monkeypatch.setattr(cores, "_free", SimpleNamespace(count=lambda: count))


@pytest.mark.parametrize(
    ("count", "taken", "quotas", "free"),
    [
        (2, 0.05, [], 2),
        (2, 0.5, [], 1),
        (2, 7, [], 1),
        (2, -1.9, [], 2),  # a sandbox may report no use at all, not even ours
        (16, 3, [], 13),
        (64, 10, [8, 1.5], 2),
    ],
)
def test_the_free_cores_are_counted(count, taken, quotas, free, monkeypatch):
    usages = iter([cores.Usage(time.monotonic() - 10, count, 5), cores.Usage(time.monotonic(), count, 5 + 10 * taken)])
    monkeypatch.setattr(cores.Usage, "now", lambda: next(usages))
    monkeypatch.setattr(cgroups, "quotas", lambda: quotas)
    counter = cores.FreeCores()
    assert [counter.count(), counter.count()] == [free, free]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs to know which cores it may use")
def test_another_programs_time_is_seen():
    before = cores.Usage.now()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"], check=True)
    after = cores.Usage.now()
    assert after.cores == len(os.sched_getaffinity(0))
    assert after.others - before.others > 0.15


@pytest.mark.parametrize(("free", "used"), [(1, 1), (8, 2)])
def test_the_programs_own_threads_are_the_most_and_are_put_back(free, used, two_threads, monkeypatch):
    with_free(free, monkeypatch)

    @cores.inference()
    def steps():
        yield torch.get_num_threads(), torch.is_inference_mode_enabled()
        raise KeyError

    running = steps()
    assert (next(running), torch.get_num_threads()) == ((used, True), 2)
    with pytest.raises(KeyError):
        next(running)
    assert (torch.get_num_threads(), torch.is_inference_mode_enabled()) == (2, False)


def test_generating_and_reading_follow_them_with_the_same_results(runtime, cells, two_threads, monkeypatch):
    source, threads, results = cells[0].model, [], []
    runtime.engine.model(source).blocks[0].register_forward_pre_hook(lambda *_: threads.append(torch.get_num_threads()))
    for free in (1, 2):
        with_free(free, monkeypatch)
        threads.clear()
        passages = [Passage(source, cell.prompt, 1, len(cell.prompt), cell.edits) for cell in cells]
        read = dict(runtime.engine.read(source, passages, Probe("log_probability")))
        results.append((tokens_of(generate(runtime.engine, cells, samples=3)), read))
        assert set(threads) == {free}
    assert results[0][0] == results[1][0]
    torch.testing.assert_close(results[0][1], results[1][1])
