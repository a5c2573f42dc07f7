"""One audit inside a flow run: its tasks, its new tries, and telling others how it ended."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from prefect import get_run_logger
from prefect.events import emit_event
from prefect.utilities.annotations import opaque

from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.reading.worlds import PlannedWorld
from fairpipe.audit.results.result import Result
from fairpipe.errors import FairpipeError, TransientError
from fairpipe.orchestration import cluster, tasks
from fairpipe.orchestration.notifying import Audience, News
from fairpipe.orchestration.outcomes import Outcome, describe, report_address, state_name
from fairpipe.orchestration.tasks import call, retrying

progress = logging.getLogger("fairpipe.progress")


def conduct(plan: Plan, on_load: Callable[[PlannedWorld], None] | None = None) -> Result:
    """Audit and publish. After a fault that can pass, start again from the load."""
    delays = list(plan.config.retry_delays)
    load, publish = (each.with_options(**retrying(delays)) for each in (tasks.load, tasks.publish))
    is_loaded = False
    judged: list[Result] = []

    def loaded(plan: Plan) -> PlannedWorld:
        nonlocal is_loaded
        world: PlannedWorld = call(load, plan)
        is_loaded = True
        if on_load is not None:
            on_load(world)
        return world

    def judge(*given: object) -> Result:
        # What `run` returns is a copy, which Prefect cannot trace to this task.
        judged[:] = [call(tasks.judge, *given)]
        return judged[0]

    while True:
        is_loaded = False
        try:
            progress.info("Auditing")
            with cluster.spreading(plan) as spread:
                result = replace(tasks.as_tasks(spread), load=loaded, judge=judge).run(plan)
            progress.info("Publishing")
            published: Result = call(publish, result, wait_for=[opaque(judged[0])])
            return published
        except TransientError as error:
            # The load has had its own tries. A later stage cannot be tried again by itself: the
            # types, fingerprints and cubes so far may be those of a file that is gone.
            if not (is_loaded and delays):
                raise
            text = f"Starting again in {delays[0]:g} s: {error}"
            get_run_logger().warning("%s", text)
            progress.info("%s", text)
            time.sleep(delays.pop(0))


def log_error(error: Exception) -> None:
    traceback = None if isinstance(error, FairpipeError) else error
    get_run_logger().error("%s", describe(error), exc_info=traceback)


def tell(audience: Audience | None, news: News, delays: tuple[float, ...]) -> None:
    """Notify. Whatever goes wrong here, the audit's outcome stands."""
    if audience is None or not audience.channels:
        return
    try:
        call(
            tasks.notify.with_options(**retrying(delays)),
            audience,
            news,
            wait_for=[opaque(news.outcome)],
        )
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
    emit_event(
        f"fairpipe.audit.{name}",
        {"prefect.resource.id": f"fairpipe.audit.{audit}", "prefect.resource.name": audit},
        payload={"source": source, "report": report, "message": describe(outcome)},
    )
