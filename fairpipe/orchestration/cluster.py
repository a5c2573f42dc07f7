"""Counting a source's files on a Dask cluster: a cube for each, which the read then adds up."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.task_runners import TaskRunner

from fairpipe.audit.plan import Plan
from fairpipe.base.errors import ConfigError, TransientError
from fairpipe.config.operations import Cluster
from fairpipe.engines.polars.chunks import Chunk, Counted
from fairpipe.engines.polars.engine import Workers

_LOOPBACK = "127.0.0.1"


@task(name="count", task_run_name="count {chunk.name}", cache_policy=NO_CACHE, persist_result=False)
def _count(chunk: Chunk) -> Counted:
    return chunk.count()


@contextmanager
def workers(plan: Plan) -> Iterator[Workers | None]:
    """On the config's cluster, else on the flow's task runner if that is Dask's, else None."""
    context = FlowRunContext.get()
    if (cluster := plan.config.dask) is not None:
        with ExitStack() as stack:
            # It starts on first use: when every file's cube is cached, never.
            yield _spread_on(cache(lambda: stack.enter_context(_started(cluster))))
    elif context and type(context.task_runner).__module__.startswith("prefect_dask."):
        yield _spread_on(lambda: context.task_runner)
    else:
        yield None


def _spread_on(runner: Callable[[], TaskRunner[Any]]) -> Workers:
    def spread(chunks: Sequence[Chunk]) -> Iterator[Counted]:
        # Prefect would send the calling task's arguments along with each job.
        caller = TaskRunContext.get()
        with caller.model_copy(update={"parameters": {}}) if caller else nullcontext():
            futures = [runner().submit(_count, {"chunk": chunk}) for chunk in chunks]
        try:
            for future in futures:
                yield _result(future)
        finally:
            for future in futures:
                future.wrapped_future.cancel()

    return spread


def _result(future: Any) -> Counted:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        counted: Counted = future.result()
    except (KilledWorker, CancelledError) as error:
        # Dask itself gives a dead worker's files to the others, three times over.
        raise TransientError(f"the Dask cluster lost the work: {error}") from None
    return counted


@contextmanager
def _started(cluster: Cluster) -> Iterator[TaskRunner[Any]]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise ConfigError("`dask` needs an extra: install fairpipe-audit[dask]") from None

    if cluster.workers is None:
        runner = DaskTaskRunner(address=cluster.address)
    else:
        threads = max(1, (os.cpu_count() or 1) // cluster.workers)
        options = {
            "n_workers": cluster.workers,
            # Polars spreads each file over the worker's share of the cores.
            "threads_per_worker": 1,
            "env": {"POLARS_MAX_THREADS": str(threads)},
            "host": _LOOPBACK,
            # A scheduler runs whatever it is sent. This makes TLS keys for this cluster alone.
            "security": True,
            "dashboard_address": f"{_LOOPBACK}:0",
            "worker_dashboard_address": f"{_LOOPBACK}:0",
            "silence_logs": logging.ERROR,
        }
        runner = DaskTaskRunner(cluster_kwargs=options)
    with _environment_kept(), runner:
        try:
            runner.client  # noqa: B018 (connects)
        except OSError as error:
            raise TransientError(f"the Dask cluster cannot be reached: {error}") from None
        yield runner


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask sets its workers' variables, such as OMP_NUM_THREADS=1, in this process too."""
    import dask.config

    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "POLARS_MAX_THREADS"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
