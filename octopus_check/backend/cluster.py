"""Model work on a Dask cluster. Workers keep their model loaded, and all results come back to the one cache."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

import dask.config
import psutil
from distributed import Client, LocalCluster, as_completed, get_worker

from octopus_check.core.data.models import ModelSource
from octopus_check.core.data.requests import Request, Tick
from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.options import Options

MOST_TASK_ROWS = 2048
TASKS_PER_WORKER = 2  # so that a faster worker takes more, and a lost one loses less
CONNECT_SECONDS, WORKER_SECONDS = 30, 1800


class WorkerRuntime(Protocol):
    options: Options

    def serve(self, method: str, arguments: dict[str, Any]) -> Any: ...


NewRuntime = Callable[[Options], WorkerRuntime]


def _worker_runtime(new_runtime: NewRuntime, options: Options) -> WorkerRuntime:
    worker: Any = get_worker()
    options = replace(options, cache=Path(worker.local_directory) / "octopus-check")
    if options.workers:
        from octopus_check.engine.loading.devices import join_workers

        options = replace(options, device=join_workers(int(worker.name), options.workers, options.device))
    options = replace(options, workers=0, scheduler=None)
    if getattr(worker, "octopus_runtime", None) is None or worker.octopus_runtime.options != options:
        worker.octopus_runtime = new_runtime(options)
    runtime: WorkerRuntime = worker.octopus_runtime
    return runtime


def _run(new_runtime: NewRuntime, options: Options, method: str, arguments: dict[str, Any]) -> Any:
    if get_worker().state.nthreads != 1:
        raise ClaimError(
            "start each Dask worker with one thread (--nthreads 1), since a model runs one batch at a time"
        )
    result = _worker_runtime(new_runtime, options).serve(method, arguments)
    return list(result) if isinstance(result, Iterator) else result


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


def _local_cluster(workers: int) -> LocalCluster:
    """The workers divide this machine's threads."""
    threads = str(max(1, int(os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False) or 1) // workers))
    # Dask would put one thread into the environment of this process too.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",  # without one, Dask listens on every interface
            dashboard_address=None,
            memory_limit=0,
            env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
        )


class DaskCluster:
    def __init__(self, options: Options, new_runtime: NewRuntime) -> None:
        """`new_runtime` is sent to the workers, and each makes its own with it."""
        self._new_runtime = new_runtime
        self.options = replace(options, progress=None, allow=tuple(sorted(options.consents)))
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with explained(f"cannot reach Dask workers at {self.options.scheduler or 'this machine'}"):
            place = self.options.scheduler or self._resources.enter_context(_local_cluster(self.options.workers))
            self.client = self._resources.enter_context(Client(place, timeout=CONNECT_SECONDS, set_as_default=False))
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        [(_, result)] = self._results(method, [arguments])
        return result

    def map(self, method: str, arguments: dict[str, Any], items: str) -> Iterator[tuple[int, Any]]:
        """(index, value) for each of `arguments[items]`. Neighbours stay together, since they may share a prompt."""
        whole = arguments[items]
        rows = self._task_rows(len(whole))
        tasks = [arguments | {items: whole[start : start + rows]} for start in range(0, len(whole), rows)]
        for task, found in self._results(method, tasks):
            yield from ((task * rows + index, value) for index, value in found)

    def generate(self, model: ModelSource, requests: Sequence[Request]) -> Iterator[Tick]:
        rows = self._task_rows(sum(len(request.indices) for request in requests))
        tasks = [{"source": model, "requests": task} for task in split(requests, rows)]
        for _, ticks in self._results("generate", tasks):
            yield Tick([each for tick in ticks for each in tick.finished], sum(tick.tokens for tick in ticks))

    def _task_rows(self, total: int) -> int:
        tasks = max(1, len(self.client.nthreads())) * TASKS_PER_WORKER
        return max(1, min(MOST_TASK_ROWS, -(-total // tasks)))

    def _results(self, method: str, tasks: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Any]]:
        """(the task's number, its result), as they finish."""
        # Dask runs a lost worker's task again. Each result is taken once, and is the same wherever it was made.
        # The arguments are bound here, or Dask would search every token of them for futures.
        numbers = {
            self.client.submit(partial(_run, self._new_runtime, self.options, method, task), pure=False): number
            for number, task in enumerate(tasks)
        }
        failure = None
        for future in as_completed(list(numbers), loop=self.client.loop):
            try:
                result = future.result()
            except Exception as error:  # the other tasks' results are still worth keeping
                failure = error
            else:
                yield numbers[future], result
            future.release()
        if failure:
            raise failure
