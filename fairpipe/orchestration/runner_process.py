"""Prefect's runner, in a process group that ends with `fairpipe serve`, however that ends.

Run as a module. It reads its orders from the first line of its standard input, and kills its
group, and so every run, when that input closes. It exits if it loses the server.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from pydantic import BaseModel

from fairpipe.base.addresses import without_passwords
from fairpipe.orchestration.artifacts import key_for
from fairpipe.orchestration.catching_up import Served, Timetable, end_abandoned_runs
from fairpipe.orchestration.flow import audit_flow, gate_flow
from fairpipe.orchestration.outcomes import describe

SECONDS_BETWEEN_LOOKS = 10
NEVER_SERVED = 4
progress = logging.getLogger("fairpipe.progress")
# Whatever the payload holds, these make text of it, and set no other parameter.
_NAMED_SOURCE = {"__prefect_kind": "jinja", "template": "{{ event.payload.source | default('') }}"}
_TAGS = {"__prefect_kind": "jinja", "template": "{{ event.payload.tags | default({}) | tojson }}"}


class Orders(BaseModel):
    audits: list[Served]
    jobs: int
    catch_up: int


def main() -> int:
    orders = Orders.model_validate_json(sys.stdin.readline())
    # Runs inherit the standard input, and a step that read from this one would wait for ever.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    progress.propagate = False
    status = NEVER_SERVED
    try:
        runner, timetables = _runner(orders.jobs), []
        for audit in orders.audits:
            deployments = _deploy(runner, audit)
            with get_client(sync_client=True) as client:
                for each in deployments:
                    end_abandoned_runs(client, each)
            timetables.append(Timetable(audit, deployments[0], orders.catch_up))
        is_behind = _catch_up(timetables)
        status = 1
        progress.info("Serving; press Ctrl-C to stop")
        if orders.jobs > 1 and is_behind and not _work_off_in_order(orders, timetables):
            return 0
        asyncio.run(_serve(runner, timetables))
    except Exception as error:
        progress.warning("Prefect's runner failed: %s", _reason(error))
        return status
    return 0


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _runner(jobs: int) -> Runner:
    # Schedules stay on, so that a night missed during a restart is audited late, not never.
    return Runner(name="fairpipe", limit=jobs, pause_on_shutdown=False)


def _catch_up(timetables: Sequence[Timetable]) -> bool:
    """Gives whether some audit has several runs to make up."""
    is_behind = False
    with get_client(sync_client=True) as client:
        for each in timetables:
            try:
                is_behind |= each.catch_up(client) > 1
            except (httpx.HTTPError, ObjectNotFound):
                raise
            except Exception as error:
                # The runs that Prefect schedules itself go on.
                progress.warning("Missed runs cannot be caught up: %s", _reason(error))
    return is_behind


def _work_off_in_order(orders: Orders, timetables: Sequence[Timetable]) -> bool:
    """One at a time, since each night's `previous` is the night before. False if told to stop."""
    runner = _runner(1)
    for audit in orders.audits:
        _deploy(runner, audit)
    while not runner.stopping and _catch_up(timetables):
        asyncio.run(runner.start(run_once=True))
        time.sleep(1)
    return not runner.stopping


async def _serve(runner: Runner, timetables: Sequence[Timetable]) -> None:
    running = asyncio.create_task(runner.start())
    while not (await asyncio.wait([running], timeout=SECONDS_BETWEEN_LOOKS))[0]:
        # The runs that stopping cancels are left for the next start to repeat.
        if not runner.stopping:
            try:
                await asyncio.to_thread(_catch_up, timetables)
            except Exception as error:
                # In good order, the runner would wait for runs that wait for the server.
                progress.warning("The Prefect server is lost: %s", _reason(error))
                os._exit(1)
    await running


def _deploy(runner: Runner, audit: Served) -> list[UUID]:
    """The ids of the audit's deployments. The scheduled one comes first."""
    deployed = [runner.add_deployment(each) for each in _deployments(audit)]
    ids = [each for each in deployed if isinstance(each, UUID)]
    if audit.schedule is None:
        with get_client(sync_client=True) as client:
            for schedule in client.read_deployment_schedules(ids[0]):
                client.delete_deployment_schedule(ids[0], schedule.id)
    return ids


def _deployments(audit: Served) -> Iterator[RunnerDeployment]:
    def deployment(flow: Flow[..., Any], **options: Any) -> RunnerDeployment:
        return RunnerDeployment.from_flow(
            flow,
            name=key_for(audit.name),
            parameters=audit.parameters,
            tags=["fairpipe"],
            # A path would be relative to the working directory, which a wheel is not in.
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        )

    schedule, trigger = audit.schedule, audit.trigger
    crons = schedule and [Cron(schedule.cron, timezone=schedule.timezone)]
    yield deployment(audit_flow, schedules=crons)
    if trigger is not None:
        on_event = DeploymentEventTrigger(
            expect={trigger.event},
            match={"prefect.resource.id": trigger.resource},
            parameters={"source": _NAMED_SOURCE, "tags": _TAGS},
        )
        yield deployment(gate_flow, triggers=[on_event])


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return without_passwords(describe(error))


if __name__ == "__main__":
    sys.exit(main())
