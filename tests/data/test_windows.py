import os
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpipe.base.errors import ConfigError, InputError
from tests.support.nights import audit, config, day, days, decisions, night, run, statuses, warned

UNGUARDED = {"time": "at", "max_age": False, "min_volume": 0}
HOURS = [datetime(2026, 2, 20, tzinfo=UTC) + timedelta(minutes=30 * n) for n in range(2_400)]


def timed(times):
    return pl.DataFrame({"at": times}).with_columns(g=pl.lit("a"), p=1, y=1)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    zone=st.sampled_from(["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Auckland"]),
    kind=st.sampled_from(["us", "ms", "ns", "naive", "date"]),
    half_hours=st.integers(700, 2_300),
    length=st.integers(1, 14),
)
def test_a_window_holds_the_rows_that_the_wall_clock_says(zone, kind, half_hours, length):
    local = ZoneInfo(zone)
    as_of = HOURS[half_hours]
    end = as_of.astimezone(local)
    start = end - timedelta(days=length)
    walls = [moment.astimezone(local).replace(tzinfo=None) for moment in HOURS]
    if kind == "date":
        times = [wall.date() for wall in walls]
        expected = sum(start.date() <= each < end.date() for each in times)
    elif kind == "naive":
        times = walls
        expected = sum(start <= each.replace(tzinfo=local) < end for each in walls)
    else:
        times = pl.Series(HOURS).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit(kind)
        expected = sum(start.replace(fold=0).astimezone(UTC) <= each < as_of for each in HOURS)
    found = audit(config(window=f"{length}d", timezone=zone, **UNGUARDED), as_of, data=timed(times))
    assert found.rows == expected
    per_day = Counter(wall.date() for wall in walls)
    whole_days = found.tables["timeline"].sort("day").select("day", "rows").rows()[1:-1]
    assert whole_days == [(each, per_day[each]) for each, _ in whole_days]


def test_a_day_is_23_hours_when_summer_time_begins_but_24h_is_not():
    def rows(window):
        schedule = {"cron": "0 12 * * *", "timezone": "America/New_York"}
        settings = config(window=window, schedule=schedule, output="no-runs-here", **UNGUARDED)
        return audit(settings, "2026-03-08T12:00", data=timed(HOURS)).rows

    assert (rows("1 day"), rows("24h")) == (46, 48)


def test_a_late_run_agrees_with_a_punctual_one():
    settings = config("positive_rate > 0", time="at", window="7d")
    punctual = audit(settings, night(9), data=days(range(10)))
    late = audit(settings, night(9), data=days(range(14)))
    assert punctual.rows == 1_400
    assert late.to_json() == punctual.to_json()


def test_a_check_may_set_its_own_window():
    count = "count(true) > 0"
    own = [{"formula": count, "window": window} for window in ("2d", "all")]
    result = audit(config(count, *own, time="at", window="7d"), night(9), data=days(range(12)))
    assert [verdict.value for verdict in result.verdicts] == [1_400, 400, 2_000]


def test_a_check_with_an_empty_window_does_not_pass():
    check = {"formula": "count(g == 'a') == 0", "window": "1d"}
    result = audit(config(check, window="7d", **UNGUARDED), night(11), data=days(range(10)))
    assert statuses(result) == {"c0": "no_data"}


def test_an_empty_window_is_refused_with_the_dates_that_there_are():
    with pytest.raises(InputError, match="runs from 2026-01-01 to 2026-01-10"):
        audit(config(time="at", window="7d"), night(40), data=days(range(10)))


def test_rows_of_the_future_are_reported_unless_an_as_of_time_was_asked_for():
    today = datetime.now(UTC).date()
    data = timed([today + timedelta(days=offset) for offset in (-2, 20, 21)])
    assert warned(audit(config(time="at"), data=data), "2 rows that are not yet in the past")
    assert not warned(audit(config(time="at"), today.isoformat(), data=data), "in the past")


def test_a_group_that_has_left_the_window_is_named():
    data = days(range(8)).filter((pl.col("g") == "a") | (pl.col("at") < day(4)))
    result = audit(config(window="4d", **UNGUARDED), night(7), data=data)
    assert warned(result, "'g' no longer has usable rows of b")


def test_a_row_without_a_time_is_refused_or_reported():
    data = timed([day(0), day(0), None])
    with pytest.raises(InputError, match="'at' is missing in 1 row"):
        audit(config(time="at"), night(0), data=data)
    skipped = audit(config(time="at", missing="skip"), night(0), data=data)
    assert skipped.rows == 2
    assert warned(skipped, "'at' is missing in 1 row")


def with_invented_row(rows):
    return pl.concat([rows, rows.head(1).select("g", "p", "y")], how="diagonal")


def test_a_step_that_invents_rows_without_a_day_is_refused():
    settings = config(time="at", prepare=[{"python": f"{__name__}:with_invented_row"}])
    with pytest.raises(InputError, match="belong to no day"):
        audit(settings, night(0), data=decisions(0))


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"window": "30d"}, "needs `time`"),
        ({"time": "at", "window": 30}, "such as 12h"),
        ({"time": "at", "window": "30m"}, "such as 12h"),
        ({"time": "at", "window": "0d"}, "such as 12h"),
        ({"time": "at", "window": "9999y"}, "100 years"),
        ({"time": "at", "timezone": "Mars/Olympus"}, "time zone such as"),
        ({"join": {"source": "x", "key": "id", "maturity": "9d"}}, "`maturity` needs `time`"),
        ({"retention": 0}, "one run at least"),
    ],
)
def test_mistakes_about_time_are_refused(keys, complaint):
    with pytest.raises(ConfigError, match=complaint):
        audit(config(**keys), data=decisions(0))


def test_last_weeks_file_does_not_pass_whatever_fail_on_says():
    settings = config(time="at", window="30d", fail_on=["fail"])
    assert audit(settings, night(29), data=days(range(30))).passed
    stale = audit(settings, night(36), data=days(range(30)))
    assert statuses(stale) == {"c0": "pass", "fresh data": "fail"}
    assert not stale.passed
    assert audit(settings | {"max_age": "8d"}, night(36), data=days(range(30))).passed


def test_a_row_from_the_future_does_not_make_a_source_fresh():
    result = audit(config(time="at", window="30d"), night(36), data=days([*range(30), 400]))
    assert statuses(result)["fresh data"] == "fail"


def test_a_stray_date_is_no_regular_pause():
    data = timed([date(1970, 1, 1), day(0)])
    assert not audit(config(time="at", window="30d"), night(25), data=data).passed


def test_a_later_row_of_the_same_day_does_not_change_the_age():
    data = timed([datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (1, 5, 23)])
    (stale,) = audit(config(time="at", max_age="2h"), "2026-01-01T11:00", data=data).violations
    assert (stale.check, stale.value) == ("fresh data", 0.25)


def test_rows_that_prepare_drops_do_not_make_an_audit_fresh():
    data = days(range(30), rows=20).filter((pl.col("g") == "a") | (pl.col("at") < day(20)))
    settings = config(time="at", window="30d", prepare=[{"filter": "g == 'b'"}])
    assert audit(settings, night(20), data=data).passed
    (stale,) = audit(settings, night(22), data=data).violations
    assert "that check 'c0' can use is of 2026-01-20" in stale.message


def test_a_max_age_that_nothing_can_be_held_against_is_refused():
    with pytest.raises(ConfigError, match="`max_age` needs `time`"):
        audit(config(max_age="1d"), data=decisions(0))


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_placeholders_at_the_ends_of_time_are_times_like_any_other(zone):
    data = timed([datetime.min.replace(tzinfo=UTC), *HOURS, datetime.max.replace(tzinfo=UTC)])
    checks = "count(true) == 480", {"formula": "count(true) == 2401", "window": "all"}
    settings = config(*checks, time="at", window="10d", timezone=zone)
    assert audit(settings, HOURS[-1] + timedelta(minutes=1), data=data).passed


def test_weekends_are_neither_stale_nor_thin():
    data = days([n for n in range(60) if day(n).weekday() < 5], rows=50)
    for number in range(51, 55):
        result = audit(config(time="at", window="3d"), night(number), data=data)
        assert result.passed
        assert not result.warnings


def test_without_a_time_column_a_scheduled_audit_goes_by_the_files_age(tmp_path):
    path = tmp_path / "rows.csv"
    decisions(0).write_csv(path)
    nightly = config(source=str(path), schedule="0 2 * * *", output=str(tmp_path))
    assert audit(nightly).passed
    last_week = (datetime.now(UTC) - timedelta(days=7)).timestamp()
    os.utime(path, (last_week, last_week))
    assert statuses(audit(nightly))["fresh data"] == "fail"
    assert audit(nightly | {"schedule": "0 2 1 * *"}).passed
    assert audit(nightly | {"schedule": None}).passed


def test_a_window_with_far_fewer_rows_than_earlier_ones_does_not_pass():
    data = pl.concat([days(range(28)), days(range(28, 35), rows=40)])
    settings = config(time="at", window="7d")
    (objection,) = audit(settings, night(34), data=data).violations
    assert (objection.check, objection.value) == ("usual volume", 0.2)
    assert audit(settings | {"min_volume": 0.1}, night(34), data=data).passed


def test_a_thin_last_day_is_a_warning():
    data = pl.concat([days(range(34)), decisions(34, rows=20)])
    result = audit(config(time="at", window="30d"), night(34), data=data)
    assert result.passed
    assert warned(result, "2026-02-04 has 20 rows; a Wednesday has about 200")


def test_far_fewer_rows_than_earlier_runs_do_not_pass_however_often_retried(tmp_path):
    path = tmp_path / "tonight.parquet"
    settings = config(source=str(path), time="at", window="1d", output=str(tmp_path / "out"))
    for number in (0, 1):
        decisions(number).write_parquet(path)
        assert run(settings, night(number)).passed
    decisions(2, rows=30).write_parquet(path)
    for retry in range(3):
        result = run(settings, night(2) + timedelta(minutes=retry))
        assert statuses(result)["usual volume"] == "fail"


def test_a_shorter_window_is_not_a_shortfall(tmp_path):
    settings = config(time="at", window="20d", output=str(tmp_path))
    run(settings, night(20), data=days(range(22)))
    assert audit(settings | {"window": "2d"}, night(21), data=days(range(22))).passed


def test_steady_labels_raise_no_warning_and_vanishing_ones_do():
    settings = config(time="at", window="30d", missing="skip")
    data = days(range(60))
    assert not warned(audit(settings, night(59), data=data), "jumps")
    data = data.with_columns(y=pl.when(pl.col("at") < day(50)).then("y"))
    result = audit(settings, night(59), data=data)
    assert warned(result, "the share labelled jumps from 1 to 0 on 2026-02-20")


def test_a_jump_since_the_last_run_shows_where_the_source_keeps_no_past(tmp_path):
    settings = config(time="at", window="1d", output=str(tmp_path))
    run(settings, night(0), data=decisions(0))
    result = audit(settings, night(1), data=decisions(1, base_rate=0.95))
    assert warned(result, "the base rate jumps")


@pytest.mark.parametrize(
    ("window", "as_of", "jumps"),
    [(None, "2015-01-01", True), ("3mo", "2014-07-01", True), ("1y", "2014-04-01", False)],
)
def test_compas_base_rate_jumps_after_march_2014(shared_data, window, as_of, jumps):
    settings = config(
        source=str(shared_data / "compas" / "compas.csv"),
        columns={"label": "two_year_recid", "score": "decile_score"},
        threshold=5,
        groups=["race"],
        time="compas_screening_date",
        window=window,
    )
    found = warned(audit(settings, as_of), "the base rate jumps")
    assert bool(found) == jumps
    for warning in found:
        first = date.fromisoformat(warning.partition(" on ")[2][:10])
        assert date(2014, 3, 31) <= first <= date(2014, 4, 3)


def test_a_day_of_dates_is_one_date_after_the_clocks_change():
    settings = config(window="1d", timezone="America/New_York", **UNGUARDED)
    assert audit(settings, "2026-03-09", data=days(range(60, 70))).rows == 200
