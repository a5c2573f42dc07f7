"""Seeing to it that each due time gets its run. Prefect schedules only about three ahead."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled, Crashed, Scheduled
from pydantic import AwareDatetime, BaseModel, ValidationError

from fairpipe.audit.plan import as_of_time
from fairpipe.base.errors import FairpipeError
from fairpipe.base.wording import counted
from fairpipe.config.operations import Trigger
from fairpipe.config.schedule import Schedule
from fairpipe.orchestration import notifying
from fairpipe.orchestration.audience import Audience
from fairpipe.store import Store

FOLDER = ".served"
# A run that takes `serve` down with it must not hold up the later ones for good.
MOST_TRIES = 3
# Prefect's scheduler may be just about to add a run itself.
_GRACE = timedelta(seconds=5)
_STARTED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
_STOPPED = {StateType.CRASHED, StateType.CANCELLED}
progress = logging.getLogger("fairpipe.progress")


class Served(BaseModel):
    """What serving needs of a config, as it was when `serve` started."""

    name: str
    output: str
    parameters: dict[str, str]
    schedule: Schedule | None
    trigger: Trigger | None


class _Record(BaseModel):
    """Kept beside the published runs, since Prefect's database may be lost in the outage."""

    schedule: Schedule | None
    through: AwareDatetime
    """Each due time up to this one has had its run, or was skipped."""


class Timetable:
    """One deployment's due times, for one stretch of serving."""

    def __init__(self, audit: Served, deployment: UUID, limit: int) -> None:
        self._audit, self._deployment, self._limit = audit, deployment, limit
        self._schedule, self._path = audit.schedule, f"{audit.name}/due.json"
        self._through: datetime | None = None

    def catch_up(self, client: SyncPrefectClient) -> int:
        """Schedule what was missed, and give how many due times still await their run's end."""
        # Raises if the server has gone, or has come back without its database.
        deployment = client.read_deployment(self._deployment)
        is_first, now = self._through is None, datetime.now(UTC)
        self._through = self._through or self._recorded(now)
        if self._schedule is None or self._through is None:
            return 0
        if not (due := self._schedule.due_between(self._through, now - _GRACE)):
            return 0
        if deployment.paused or not any(each.active for each in deployment.schedules):
            self._record(due[-1])
            return 0

        runs: dict[datetime, list[FlowRun]] = defaultdict(list)
        times = {"expected_start_time": {"after_": due[0], "before_": due[-1]}}
        for run in _runs(client, self._deployment, times):
            runs[as_of_time(run.expected_start_time, UTC)].append(run)
        # What is stopped while we serve has been reported, and is not tried again.
        missed = {each for each in due if not runs[each] or (is_first and _was_cut(runs[each]))}
        owed = [each for each in due if each in missed or not all(map(_has_ended, runs[each]))]
        if missed or is_first:
            waiting = [each for each in owed if not any(map(_is_started, runs[each]))]
            if skipped := waiting[: max(0, len(waiting) - self._limit)]:
                self._skip(client, skipped, [run for each in skipped for run in runs[each]])
                owed = sorted({*owed} - {*skipped})
            self._schedule_runs(client, [each for each in owed if each in missed])
        if settled := [each for each in due if not owed or each < owed[0]]:
            self._record(settled[-1])
        return len(owed)

    def _schedule_runs(self, client: SyncPrefectClient, times: Sequence[datetime]) -> None:
        for each in times:
            state: State[Any] = Scheduled(scheduled_time=each)
            client.create_flow_run_from_deployment(self._deployment, state=state)
        if times:
            progress.info("%s: catching up on %s", self._audit.name, _described(times))

    def _skip(
        self, client: SyncPrefectClient, times: Sequence[datetime], runs: Sequence[FlowRun]
    ) -> None:
        reason = f"only the newest {self._limit:,} are caught up"
        progress.warning("%s: skipped %s; %s", self._audit.name, _described(times), reason)
        audience = Audience.salvaged(self._audit.parameters["config"], self._audit.output)
        if audience is not None and audience.channels:
            for problem in notifying.post_skipped(audience, times):
                progress.warning("%s", problem)
        for run in (run for run in runs if not _has_ended(run)):
            client.set_flow_run_state(run.id, Cancelled(message=f"Skipped: {reason}"), force=True)

    def _recorded(self, now: datetime) -> datetime | None:
        """A new or changed schedule has missed nothing. None while the record is out of reach."""
        try:
            content = self._store().read(self._path)
        except (OSError, FairpipeError) as error:
            self._warn(error)
            return None
        with suppress(ValidationError):
            record = _Record.model_validate_json(content or b"")
            if record.schedule == self._schedule:
                return min(as_of_time(record.through, UTC), now)
        if self._schedule is not None or content is not None:
            self._record(now)
        return now

    def _record(self, through: datetime) -> None:
        self._through = through
        record = _Record(schedule=self._schedule, through=through)
        try:
            self._store().write(self._path, record.model_dump_json(indent=1).encode())
        except (OSError, FairpipeError) as error:
            self._warn(error)

    def _store(self) -> Store:
        return Store(f"{self._audit.output.rstrip('/')}/{FOLDER}")

    def _warn(self, error: Exception) -> None:
        progress.warning("%s: due times cannot be kept track of: %s", self._audit.name, error)


def end_abandoned_runs(client: SyncPrefectClient, deployment: UUID) -> None:
    """Their processes went with the last stretch of serving."""
    for run in [*_runs(client, deployment, {"state": {"type": {"any_": _STARTED}}})]:
        reason = "`fairpipe serve` or its server was stopped during the run"
        client.set_flow_run_state(run.id, Crashed(message=reason), force=True)


def _runs(
    client: SyncPrefectClient, deployment: UUID, conditions: dict[str, Any]
) -> Iterator[FlowRun]:
    wanted = FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment]}} | conditions)
    offset = 0
    while page := client.read_flow_runs(
        flow_run_filter=wanted, sort=FlowRunSort.ID_DESC, offset=offset
    ):
        yield from page
        offset += len(page)


def _has_ended(run: FlowRun) -> bool:
    return run.state is not None and run.state.is_final()


def _is_started(run: FlowRun) -> bool:
    return run.state_type in _STARTED


def _was_cut(tries: Sequence[FlowRun]) -> bool:
    return len(tries) < MOST_TRIES and all(run.state_type in _STOPPED for run in tries)


def _described(times: Sequence[datetime]) -> str:
    ends = dict.fromkeys(f"{each:%Y-%m-%d %H:%M}" for each in (times[0], times[-1]))
    return f"{counted(len(times), 'run')} due {' to '.join(ends)} UTC"
