"""Generation on a Dask cluster. Workers keep their model loaded, and all results come back to the one cache."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from distributed import Client, LocalCluster, as_completed, get_worker

from octopus_check.backend.runtime import Runtime
from octopus_check.common.errors import ClaimError, explained
from octopus_check.common.options import Options
from octopus_check.datatypes.models import ModelSource
from octopus_check.datatypes.requests import Request, Tick

MOST_TASK_ROWS = 2048
TASKS_PER_WORKER = 2  # so that a faster worker takes more, and a lost one loses less
CONNECT_SECONDS, WORKER_SECONDS = 30, 1800


def _worker_runtime(options: Options) -> Runtime:
    worker: Any = get_worker()
    options = replace(options, cache=Path(worker.local_directory) / "octopus-check")
    if options.workers and options.device in (None, "cuda"):
        from octopus_check.engine.model import nth_device

        options = replace(options, device=nth_device(int(worker.name)))
    if getattr(worker, "octopus_runtime", None) is None or worker.octopus_runtime.options != options:
        worker.octopus_runtime = Runtime(options)
    runtime: Runtime = worker.octopus_runtime
    return runtime


def _generate(options: Options, model: ModelSource, requests: list[Request]) -> Tick:
    if get_worker().state.nthreads != 1:
        raise ClaimError(
            "start each Dask worker with one thread (--nthreads 1), since a model runs one batch at a time"
        )
    runtime = _worker_runtime(options)
    own = runtime.sources.model(
        model.name if model.commit else Path(model.folder), model.commit, model.dtype, model.trust_remote_code
    )
    saes = {edit.sae: edit.sae_weights for request in requests for edit in request.cell.edits if edit.sae}
    if own.weights != model.weights or any(
        runtime.backend.sae_facts(sae).weights != weights for sae, weights in saes.items()
    ):
        raise ClaimError(f"a worker has other weights for {model.name} or its SAE than this machine")
    ticks = list(runtime.engine.generate(own, requests))
    return Tick([each for tick in ticks for each in tick.finished], sum(tick.tokens for tick in ticks))


def split(requests: Sequence[Request], rows: int) -> Iterator[list[Request]]:
    """Tasks of `rows` samples."""
    task: list[Request] = []
    room = rows
    for request in requests:
        left = request.indices
        while left:
            task.append(Request(request.cell, left[:room]))
            left, room = left[room:], room - len(task[-1].indices)
            if not room:
                yield task
                task, room = [], rows
    if task:
        yield task


class DaskCluster:
    def __init__(self, options: Options) -> None:
        self.options = replace(options, progress=None, allow=tuple(sorted(options.consents)))
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with explained(f"cannot reach Dask workers at {self.options.scheduler or 'this machine'}"):
            # Without a host, Dask listens on every interface.
            place = self.options.scheduler or self._resources.enter_context(
                LocalCluster(
                    n_workers=self.options.workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    memory_limit=0,
                )
            )
            self.client = self._resources.enter_context(Client(place, timeout=CONNECT_SECONDS, set_as_default=False))
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def generate(self, model: ModelSource, requests: Sequence[Request]) -> Iterator[Tick]:
        total, tasks = (
            sum(len(request.indices) for request in requests),
            max(1, len(self.client.nthreads())) * TASKS_PER_WORKER,
        )
        rows = min(MOST_TASK_ROWS, -(-total // tasks))
        # Dask runs a lost worker's task again. Each result is taken once, and is the same wherever it was made.
        futures = [
            self.client.submit(_generate, self.options, model, task, pure=False) for task in split(requests, rows)
        ]
        failure = None
        for future in as_completed(futures, loop=self.client.loop):
            try:
                tick = future.result()
            except Exception as error:  # the other tasks' samples are still worth keeping
                failure = error
            else:
                yield tick
            future.release()
        if failure:
            raise failure
