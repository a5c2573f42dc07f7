"""With `window: 1d`, no row falls between two nights when the clocks change."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from tests.support.nights import audit, config

ZONE, STEP = "America/New_York", timedelta(minutes=15)


@pytest.mark.slow
@pytest.mark.parametrize("change", [date(2026, 3, 8), date(2026, 11, 1)], ids=str)
@pytest.mark.parametrize("is_scheduled", [True, False])
@pytest.mark.parametrize(
    ("zone", "at"),
    [(ZONE, time(0)), (ZONE, time(1, 30)), (ZONE, time(2)), (ZONE, time(2, 30)), ("UTC", time(7))],
    ids=str,
)
def test_consecutive_nights_cover_every_row(zone, at, is_scheduled, change, tmp_path):
    # A skipped time comes due an hour later, and a repeated one the first time.
    nights = [
        datetime.combine(change + timedelta(number), at, ZoneInfo(zone)).astimezone(UTC)
        for number in range(-2, 3)
    ]
    times = pl.datetime_range(nights[0] - 8 * STEP, nights[-1] + 8 * STEP, STEP, eager=True)
    rows = pl.DataFrame({"at": times, "p": 1, "y": 1}).with_row_index("g")
    settings = config(time="at", window="1d", timezone=ZONE, min_volume=0, output=str(tmp_path))
    if is_scheduled:
        settings["schedule"] = {"cron": f"{at.minute} {at.hour} * * *", "timezone": zone}

    seen = []
    for as_of in nights[1:]:
        table = audit(settings, as_of, data=rows).statistics_frame
        keys = table.filter(statistic="positive_rate", by=["g"])["key"].list.first().cast(int)
        assert 23 * 4 <= len(keys) <= 25 * 4
        assert times[keys.max()] == as_of - STEP
        seen.extend(keys)
    due = rows.filter(pl.col("at").is_between(nights[0], nights[-1], "left"))["g"]
    assert set(seen) == set(due)
    assert len(seen) - len(due) <= 4, "more than the hour of the change is seen twice"
