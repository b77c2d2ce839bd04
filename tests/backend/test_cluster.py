"""Real Dask clusters on loopback."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from distributed import Client, LocalCluster

from octopus_check import Options, Session
from octopus_check.backend import cluster
from octopus_check.backend.saes.corpus import Corpus
from octopus_check.core.data.hook_points import HookPoint
from octopus_check.core.data.passages import Passage, Probe
from octopus_check.core.data.requests import Exchange, Request
from octopus_check.core.data.samples import Prompt
from octopus_check.core.parsing.settings import Setup
from octopus_check.engine import Engine
from tests.support.caches import CELL, assert_same_but_for_rounding, stored_samples

pytestmark = pytest.mark.slow


def test_tasks_hold_each_sample_once():
    tasks = list(cluster.split([Request(CELL, tuple(range(7))), Request(CELL, tuple(range(7, 10)))], 4))
    assert [[index for request in task for index in request.indices] for task in tasks] == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [8, 9],
    ]


def test_local_workers_fill_the_one_cache(live, long_run):
    done = live.pytest("--claims-workers", "2")
    assert done.returncode == 0, done.text
    assert "Generated 4,000 samples" in done.stdout
    assert_same_but_for_rounding(stored_samples(), long_run)


def test_a_worker_killed_mid_sweep_loses_nothing_and_counts_nothing_twice(live, long_run, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "MOST_TASK_ROWS", 250)
    with ExitStack() as stack:
        address = stack.enter_context(
            LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        ).scheduler_address
        arguments = [
            address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--local-directory",
            tmp_path,
        ]
        for _ in range(2):
            worker = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "distributed.cli.dask_worker", *arguments])
            )
            stack.callback(worker.kill)
        client, at_death = stack.enter_context(Client(address)), []
        client.wait_for_workers(2, timeout=120)

        def kill_one():
            deadline = time.monotonic() + 180
            while not stored_samples() and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(worker.pid, signal.SIGKILL)
            at_death.append(len(stored_samples()))

        (killer := threading.Thread(target=kill_one)).start()
        report = live.run(scheduler=address)
        killer.join()
    assert 0 < at_death[0] < 4000
    assert (report.passed, report.generated_samples) == (True, 4000)
    assert_same_but_for_rounding(stored_samples(), long_run)


def test_an_unreachable_scheduler_is_an_error(live, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    live.claim({"s": {"prompts": "one", "samples": 1}}, {"rate": {"metric": "loops", "below": 0.5}})
    assert "cannot reach Dask workers at tcp://127.0.0.1:1" in live.error(scheduler="tcp://127.0.0.1:1")


def model_work(runtime, tiny):
    model, sae = runtime.sources.model(tiny / "model"), runtime.sources.sae(tiny / "sae")
    exchanges = [Exchange((1, 9), (first, 6, 7)) for first in range(10, 19)]
    passages = [Passage(model, each.prompt + each.completion, 2, 2) for each in exchanges]
    backend = runtime.backend
    corpus = Corpus.of(backend, model, sae, Setup(chat=False), [Prompt.of("the cat is a very good cat")])
    statistics = corpus.scan.statistics
    surprisals = dict(runtime.engine.read(model, passages, Probe("surprisal"), as_reference=True))
    return [
        *backend.mean_nll(model, exchanges),
        *(entries["value"].sum() for entries in backend.mean_activations(model, sae, exchanges)),
        *(values.sum() for values in backend.readings.log_probabilities(passages)),
        *(values.sum() for _, values in sorted(surprisals.items())),
        backend.residual_norm(model, HookPoint(0)),
        statistics.tokens,
    ]


def test_the_parent_loads_no_model_and_keeps_its_threads(runtime, tiny, tmp_path, monkeypatch):
    expected = model_work(runtime, tiny)
    monkeypatch.delattr(Engine, "_load")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with Session(Options(workers=1, cache=tmp_path, device="cpu")) as session:
        assert model_work(session.runtime, tiny) == pytest.approx(expected, rel=1e-4)
        assert "OMP_NUM_THREADS" not in os.environ
