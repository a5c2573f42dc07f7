"""Each stage as a Prefect task. They pass plans, lazy worlds and cubes, never rows."""

import errno
import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

import polars as pl
from prefect import State, Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun
from prefect.utilities.annotations import opaque

from fairpipe.audit import stages
from fairpipe.audit.aggregation import Aggregates
from fairpipe.audit.guarding import Guarded
from fairpipe.audit.plan import ConfigLike, Device, PathLike, Plan, make_plan
from fairpipe.audit.result import Result
from fairpipe.base.environment import hidden
from fairpipe.base.errors import FairpipeError, PublishError, TransientError, shareable_error
from fairpipe.config.notifications import Channel
from fairpipe.config.operations import DEFAULT_RETRY_DELAYS
from fairpipe.data.dataset import Dataset, Derivation
from fairpipe.orchestration import artifacts, channels, cluster, notifying
from fairpipe.orchestration.discretion import discreet
from fairpipe.orchestration.notifying import Audience, News
from fairpipe.orchestration.outcomes import Outcome, describe, state_name
from fairpipe.statel.scope import Transform, scope_text

_TRANSIENT_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE, errno.ETIMEDOUT, None}
# Prefect's default hashes every input, and would serve a stale result for a file that has changed.
_UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


def _retried(when: Callable[[object], bool]) -> dict[str, Any]:
    def condition(task: Task[..., Any], run: TaskRun, state: State[Any]) -> bool:
        return when(state.data)

    return {**retrying(DEFAULT_RETRY_DELAYS), "retry_condition_fn": condition}


def retrying(delays: Iterable[float]) -> dict[str, Any]:
    """A task's options for one new try after each delay."""
    seconds = list(delays)
    return {"retries": len(seconds), "retry_delay_seconds": seconds or 0}


def _is_transient(error: object) -> bool:
    return isinstance(error, TransientError)


def _is_transient_write(error: object) -> bool:
    """Not a full disk or a missing permission. An object store's faults have no number."""
    cause = error.__cause__ if isinstance(error, PublishError) else None
    return isinstance(cause, ConnectionError) or (
        isinstance(cause, OSError) and cause.errno in _TRANSIENT_ERRNOS
    )


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], FairpipeError):
        record.exc_info = None
    return True


# Our errors are complete without one. Other records pass unchanged.
logging.getLogger("prefect.task_runs").addFilter(_without_traceback)


def _transform_name(parameters: dict[str, Any]) -> str:
    how, world = parameters["how"], parameters["world"]
    label = how if isinstance(how, str) else how.derivations[-1].transform.label
    start = scope_text((world if isinstance(how, str) else how.parent).scope)
    return f"Δ {label}" + (f" of {start}" if start else "")


@task(name="plan", task_run_name="plan", **_UNCACHED)
@discreet
def plan(
    config: ConfigLike,
    *,
    source: PathLike | None = None,
    output: PathLike | None = None,
    as_of: datetime | str | None = None,
    device: Device = "auto",
    models: Mapping[str, Any] | None = None,
    tags: Mapping[str, object] | None = None,
) -> Plan:
    """Read and validate a config, and load its models. No data is touched."""
    given: dict[str, Any] = {"models": models, "tags": tags, "incremental": True}
    return make_plan(config, source=source, output=output, as_of=as_of, device=device, **given)


@task(name="load", task_run_name="load", **_UNCACHED, **_retried(_is_transient))
@discreet
def load(plan: Plan) -> Dataset:
    """Open the source and check its columns. No row is read."""
    return stages.load(plan)


@task(name="transform", task_run_name=_transform_name, **_UNCACHED)  # type: ignore[arg-type]
@discreet
def transform(world: Dataset, how: str | Dataset) -> Dataset:
    """One Δ_T: the config's transformation of that name, or the last step to a planned world."""
    return stages.transform(world.then(Derivation(Transform(how))) if isinstance(how, str) else how)


def _origin(world: Dataset) -> object:
    """Equal also for a copy, which a task runner may hand back."""
    files = [(part.name, part.fingerprint) for part in world.inputs.source.parts]
    return world.inputs.job.settings, world.inputs.job.as_of, files


@task(name="read", task_run_name="read", **_UNCACHED)
@discreet
def read(source: Dataset, *built: Dataset) -> Aggregates:
    """Count each world that the checks need, building those that are not given."""
    origin = _origin(source)
    if any(world.inputs is not source.inputs and _origin(world) != origin for world in built):
        raise shareable_error("read takes worlds of one load; give each load a read of its own")
    with cluster.workers(stages.plan_of(source)) as workers:
        return stages.aggregate(source, *built, workers=workers)


@task(name="statistics", task_run_name="statistics", **_UNCACHED)
@discreet
def estimate(cubes: Aggregates) -> stages.Statistics:
    return stages.estimate(cubes)


@task(name="guards", task_run_name="guards", **_UNCACHED)
@discreet
def guard(cubes: Aggregates) -> Guarded:
    return stages.guard(cubes)


@task(name="checks", task_run_name="checks", **_UNCACHED)
@discreet
def check(statistics: stages.Statistics, guarded: Guarded) -> Result:
    return stages.judge(statistics, guarded)


@task(name="statistics", task_run_name="statistics", **_UNCACHED)
@discreet
def compute_statistics(cubes: Aggregates) -> pl.DataFrame:
    """Every statistic for every group."""
    return stages.estimate(cubes).table


@task(name="checks", task_run_name="checks", **_UNCACHED)
@discreet
def judge(cubes: Aggregates, statistics: pl.DataFrame) -> Result:
    """The verdict of each check and guard."""
    return stages.judge(stages.Statistics(cubes, statistics), call(guard, cubes))


@task(name="publish", task_run_name="publish", **_UNCACHED, **_retried(_is_transient_write))
@discreet
def publish(result: Result) -> Result:
    """Write the run under the plan's output, and show its verdicts as artifacts."""
    from fairpipe.publishing import run

    run.publish(result)
    try:
        artifacts.show_result(result.shared())
    except Exception as error:
        get_run_logger().warning("The run is published, but not shown here: %s", describe(error))
    return result


@task(name="notify", task_run_name="notify", **_UNCACHED, **_retried(_is_transient))
def notify(audience: Audience, outcome: Outcome, as_of: datetime, candidate: str | None) -> None:
    if problems := notifying.post(audience, News(outcome, as_of, candidate)):
        # Without its record, another try would repeat the messages that did go out.
        is_retried = all(not isinstance(each, PublishError) for each in problems) and any(
            map(_is_transient, problems)
        )
        text = hidden("; ".join(dict.fromkeys(map(str, problems))))
        raise TransientError(text) if is_retried else FairpipeError(text)


@task(name="digest", task_run_name="digest", **_UNCACHED, **_retried(_is_transient))
def digest(
    outcomes: Mapping[str, Outcome], *, key: str = "digest", notify: Mapping[str, str] | None = None
) -> None:
    """One artifact on several audits, each a result or an error; `notify` is a channel for it."""
    passing = sum(state_name(each) == "Completed" for each in outcomes.values())
    heading = f"{passing:,} of {len(outcomes):,} passed"
    artifacts.show_digest(heading, outcomes, key)
    if notify is not None:
        lines = [f"{name}: {describe(outcome)}" for name, outcome in outcomes.items()]
        message = channels.Message(f"fairpipe {key}: {heading}", "\n".join(lines))
        channels.send(Channel.model_validate(notify), message)


def call(stage: Any, *arguments: object) -> Any:
    """Prefect would search every field of every argument, and draw an edge to each ancestor."""
    return stage(*map(opaque, arguments))
