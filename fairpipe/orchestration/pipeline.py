"""One audit inside a flow run: its tasks, its new tries, and telling others how it ended."""

import logging
import time
import traceback
from collections.abc import Callable

from prefect import get_run_logger
from prefect.events import emit_event

from fairpipe.audit import stages
from fairpipe.audit.plan import Plan
from fairpipe.audit.result import Result
from fairpipe.base.errors import FairpipeError, TransientError
from fairpipe.data.dataset import Dataset
from fairpipe.orchestration import tasks
from fairpipe.orchestration.notifying import Audience, News
from fairpipe.orchestration.outcomes import Outcome, describe, report_address, state_name
from fairpipe.orchestration.tasks import call, retrying

progress = logging.getLogger("fairpipe.progress")


def run_tasks(plan: Plan, on_load: Callable[[Dataset], None] | None = None) -> Result:
    """Audit and publish. After a transient error, start again from the load."""
    delays = list(plan.config.retry_delays)
    load, publish = (each.with_options(**retrying(delays)) for each in (tasks.load, tasks.publish))
    while True:
        progress.info("Auditing")
        source: Dataset = call(load, plan)
        try:
            if on_load is not None:
                on_load(source)
            result = _judged(source)
            progress.info("Publishing")
            published: Result = call(publish, result)
            return published
        except TransientError as error:
            # A later stage cannot be tried again by itself: the types, fingerprints and cubes so
            # far may be those of a file that is gone.
            if not delays:
                raise
            text = f"Starting again in {delays[0]:g} s: {error}"
            get_run_logger().warning("%s", text)
            progress.info("%s", text)
            time.sleep(delays.pop(0))


def _judged(source: Dataset) -> Result:
    worlds: dict[Dataset | None, Dataset] = {}
    for planned in stages.transformations(source):
        worlds[planned] = call(tasks.transform, worlds.get(planned.parent, source), planned)
    cubes = call(tasks.read, source, *worlds.values())
    result: Result = call(tasks.check, call(tasks.estimate, cubes), call(tasks.guard, cubes))
    return result


def log_error(error: Exception) -> None:
    """For a fault that is not ours, also where it arose."""
    whole = (error.whole if isinstance(error, FairpipeError) else None) or error
    frames = [] if isinstance(whole, FairpipeError) else traceback.format_tb(whole.__traceback__)
    get_run_logger().error("%s", "\n".join([describe(error), *frames]))


def tell(audience: Audience | None, news: News, delays: tuple[float, ...]) -> None:
    """Notify. Whatever goes wrong here, the audit's outcome stands."""
    if audience is None or not audience.channels:
        return
    try:
        notify = tasks.notify.with_options(**retrying(delays))
        call(notify, audience, news.outcome, news.as_of, news.candidate)
    except Exception as error:
        warning = f"{describe(error)}; undelivered messages go out with the next run"
        get_run_logger().warning("%s", warning)
        if isinstance(news.outcome, Result):
            news.outcome.warnings.append(warning)
        else:
            progress.warning("%s", warning)


def emit(audit: str, outcome: Outcome, source: str | None) -> None:
    """An event for whatever promotes or blocks a model."""
    name = {"Completed": "passed", "Violations": "violations"}.get(state_name(outcome), "error")
    report = report_address(outcome) if isinstance(outcome, Result) else None
    plan = outcome.plan if isinstance(outcome, Result) else None
    about = {"models": plan.hashes if plan else {}, "tags": dict(plan.tags) if plan else {}}
    emit_event(
        f"fairpipe.audit.{name}",
        {"prefect.resource.id": f"fairpipe.audit.{audit}", "prefect.resource.name": audit},
        payload={"source": source, "report": report, "message": describe(outcome), **about},
    )
