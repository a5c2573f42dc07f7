"""Which due times get a run, on a real server whose runs nobody executes."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.states import Completed, Crashed

from fairpipe.orchestration.catching_up import Served, Timetable
from tests.support.small_audits import write_audit

YEARLY = "0 0 1 1 *"


@pytest.fixture
def served(prefect_server, tmp_path):
    """A yearly audit that was last served four New Years ago."""
    name, year = f"yearly-{uuid4().hex[:6]}", datetime.now(UTC).year
    due = [datetime(each, 1, 1, tzinfo=UTC) for each in range(year - 3, year + 1)]
    record = tmp_path / f".served/{name}/due.json"
    record.parent.mkdir(parents=True)
    through = due[0] - timedelta(days=1)
    record.write_text(f'{{"schedule": "{YEARLY}", "through": "{through.isoformat()}"}}')
    with get_client(sync_client=True) as client:
        schedule = DeploymentScheduleCreate(schedule=CronSchedule(cron=YEARLY))
        deployment = client.create_deployment(
            client.create_flow_from_name(name), name, schedules=[schedule]
        )

        def start(cron=YEARLY, limit=100):
            config = {"config": str(write_audit(tmp_path, name))}
            audit = Served(
                name=name, output=str(tmp_path), parameters=config, schedule=cron, trigger=None
            )
            timetable = Timetable(audit, deployment, limit)
            timetable.catch_up(client)
            return lambda: timetable.catch_up(client)

        def waiting():
            runs = (r for r in prefect_server.runs_of(name) if r["state_type"] == "SCHEDULED")
            times = ((datetime.fromisoformat(r["expected_start_time"]), r["id"]) for r in runs)
            return [(time, run) for time, run in times if time <= due[-1]]

        yield SimpleNamespace(**locals())


def times(served):
    return [time for time, _ in served.waiting()]


def test_a_missed_time_gets_one_run_however_often_serve_looks_or_starts(served):
    served.start()()
    served.start()
    assert times(served) == served.due


def test_runs_that_are_already_late_count_towards_the_limit(served):
    served.start()
    served.start(limit=1)
    assert times(served) == served.due[-1:]


def test_a_run_that_each_outage_cuts_off_is_tried_three_times(served):
    for _ in range(3):
        served.start()
        (time, run), *_ = served.waiting()
        assert time == served.due[0]
        served.client.set_flow_run_state(run, Crashed(), force=True)
    served.start()
    assert times(served) == served.due[1:]


def test_a_run_that_ends_while_serving_is_not_repeated(served):
    look = served.start()
    for (_, run), ending in zip(served.waiting(), (Crashed(), Completed()), strict=False):
        served.client.set_flow_run_state(run, ending, force=True)
    look()
    served.start()
    assert times(served) == served.due[2:]


def test_a_changed_schedule_has_missed_nothing(served):
    served.start(cron="0 0 1 * *")
    assert times(served) == []


def test_what_came_due_during_a_pause_is_not_made_up(served):
    (schedule,) = served.client.read_deployment_schedules(served.deployment)
    for is_active in (False, True):
        served.client.update_deployment_schedule(served.deployment, schedule.id, active=is_active)
        served.start()
    assert times(served) == []
