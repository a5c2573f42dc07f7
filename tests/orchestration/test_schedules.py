"""Cron lines: refused, or due when Prefect's own scheduler has them due."""

import asyncio
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from prefect.server.schemas.schedules import CronSchedule

from fairpipe import ConfigError
from fairpipe.config.schedule import Schedule
from tests.support.commands import command
from tests.support.small_audits import write_audit


def prefects_times(cron, zone, start, end):
    dates = asyncio.run(CronSchedule(cron=cron, timezone=zone).get_dates(start=start, end=end))
    return [datetime.fromtimestamp(each.timestamp(), UTC) for each in dates]


@pytest.mark.parametrize(
    ("cron", "problem"),
    [
        ("nightly", "needs five fields"),
        ("0 25 * * *", "bad hour"),
        ("0 2 30 2 *", "not a schedule"),
        ("0 2 31 4,6 *", "not a schedule"),
        ("0 2 */2 * 1", "both day fields"),
        ("0 2 1 * */2", "both day fields"),
        ("0 2 LW * *", "no last weekday"),
        ("0 2 * * 5L", "no last weekday"),
        ("0 2-2 * * *", "write 2"),
        ("0 23/2 * * *", "list the values"),
        ("0 2 * * mon/2", "list the values"),
        ("0 2 * * 1#1,5", "cannot be combined"),
    ],
)
def test_a_line_that_prefect_would_run_at_other_times_or_never_is_refused(tmp_path, cron, problem):
    refused = command("check", write_audit(tmp_path, schedule=cron))
    assert (refused.status, problem in refused.err) == (2, True)


@pytest.mark.parametrize(
    "cron", ["0 2 * * *", "30 1,2 * * *", "*/20 * * * *", "0 2 * * sun", "15 2 1-7 * 0"]
)
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2026-03-07"),
        ("America/New_York", "2026-10-31"),
        ("Australia/Lord_Howe", "2026-10-02"),
    ],
)
def test_the_due_times_are_prefects_when_the_clocks_change(cron, zone, day):
    start = datetime.fromisoformat(f"{day}T00:01Z")
    schedule, end = Schedule(cron=cron, timezone=zone), start + timedelta(days=3)
    expected = prefects_times(cron, zone, start, end)
    assert schedule.due_between(start, end) == expected
    assert schedule.last_due(len(expected), end) == expected


@pytest.mark.slow
def test_checking_a_scheduled_audit_does_not_import_prefect(tmp_path):
    code = "import sys, fairpipe; fairpipe.check(sys.argv[1]); sys.exit('prefect' in sys.modules)"
    config = write_audit(tmp_path, schedule="0 2 * * *", notify={"webhook_env": "HOOK"})
    assert subprocess.run([sys.executable, "-c", code, config], check=False).returncode == 0


def test_prefect_runs_a_random_accepted_line_at_its_due_times_and_no_others():
    draw, accepted = random.Random(0), 0
    start, end = datetime(2026, 12, 30, 0, 1, tzinfo=UTC), datetime(2027, 6, 1, tzinfo=UTC)

    def field(least, most, *more):
        def item():
            a, b = sorted(draw.choice([least, most, draw.randint(least, most)]) for _ in "ab")
            step = draw.choice([2, 3, 10])
            return draw.choice(
                [f"{a}", f"{a}-{b}", f"{a}-{b}/{step}", f"{b}/{step}", f"*/{step}", *more]
            )

        return draw.choice(["*", item(), f"{item()},{item()}"])

    for _ in range(300):
        cron = f"0 2 {field(1, 31, 'L', 'LW')} {field(1, 12)} {field(0, 7, '5L', '1#2', 'mon-fri')}"
        try:
            schedule = Schedule(cron=cron)
            schedule.confirm_unambiguous()
        except (ValueError, ConfigError):
            continue
        accepted += 1
        ours, theirs = (
            set(schedule.due_between(start, end)),
            prefects_times(cron, "UTC", start, end),
        )
        assert ours >= set(theirs), cron
        # Prefect can step over the end of a short month, and `serve` then adds the run.
        assert all(each.day == 1 or each.day >= 28 for each in ours - set(theirs)), cron
    assert accepted > 75
