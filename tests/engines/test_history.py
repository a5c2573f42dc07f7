"""Years of old rows change nothing that the guards say, and are not counted."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import fairpipe
from fairpipe import InputError
from fairpipe.data.sources.databases.table import DatabaseTable
from tests.engines.conftest import SLOW
from tests.support.audits import settings
from tests.support.databases import assert_same

AS_OF = datetime(2026, 4, 30, 2, tzinfo=UTC)
AT, ROW = pl.col("at"), pl.int_range(pl.len())
AGE = (pl.lit(AS_OF) - AT).dt.total_days()
NIGHTLY = {"time": "at", "window": "7d", "groups": ["g"], "missing": "skip"}

KEPT = {
    "daily": (pl.lit(True), None),
    "working days": (AT.dt.weekday() < 6, None),
    "monthly": (AT.dt.day() == 24, None),
    "stopped": (AGE > 2, "fresh data"),
    "thin": ((AGE > 8) | (ROW % 5 == 0), "usual volume"),
    "thin after a pause": ((AGE > 27) | ((AGE < 7) & (ROW % 5 == 0)), "usual volume"),
    "two days absent": (~AGE.is_between(2, 4), None),
}


def years(count=3):
    """Each hour has a row, and some lie after the as-of time."""
    start, end = AS_OF - timedelta(days=365 * count), AS_OF + timedelta(days=2)
    rows = pl.select(at=pl.datetime_range(start, end, "1h"))
    return rows.with_columns(y=ROW % 2, p=ROW // 2 % 2, g=(ROW % 3).cast(pl.String))


def agreed(store, rows, **keys):
    config = settings("gap(positive_rate by g) < 0.9", **NIGHTLY | keys)
    expected = fairpipe.check(config | {"engine": "auto"}, rows, as_of=AS_OF)
    found = fairpipe.check({"engine": "sql"} | config | {"source": store(rows)}, as_of=AS_OF)
    assert_same(found, expected)
    assert found.warnings == expected.warnings
    return found


@pytest.mark.parametrize("name", KEPT)
def test_the_guards_say_what_they_do_of_all_rows(duckdb, name):
    kept, guard = KEPT[name]
    found = agreed(duckdb, years().filter(kept), window="1mo" if name == "monthly" else "7d")
    assert {each.name for each in found.guards} == {guard} - {None}


@pytest.mark.parametrize("keys", [{}, {"min_volume": 0, "max_age": False}])
@pytest.mark.parametrize("engine", ["sql", "polars"])
def test_absent_days_and_undated_rows_are_told(duckdb, keys, engine):
    rows = years().filter(~AGE.is_between(2, 4)).with_columns(at=pl.when(ROW != 9).then(AT))
    warnings = " ".join(agreed(duckdb, rows, engine=engine, **keys).warnings)
    assert all(day in warnings for day in ("2026-04-26", "2026-04-27"))
    assert "1 row" in warnings


@pytest.fixture
def counted(monkeypatch):
    """The rows that each query has counted."""
    counted, ask = [], DatabaseTable.ask

    def noting(table, query):
        answer = ask(table, query)
        counted.append(answer["n"].sum() if "n" in answer else 0)
        return answer

    monkeypatch.setattr(DatabaseTable, "ask", noting)
    return counted


@pytest.mark.parametrize("times", [AT, AT.dt.date(), AT.dt.replace_time_zone(None)], ids=str)
def test_old_rows_are_not_counted(store, times, counted):
    agreed(store, years().with_columns(times), timezone="America/New_York")
    assert 60 * 24 < sum(counted) < 120 * 24


def test_the_newest_rows_may_be_stored_first(duckdb):
    assert agreed(duckdb, years().reverse()).passed


@pytest.mark.parametrize("engine", ["sql", "polars"])
def test_the_years_since_the_baseline_are_not_counted(store, engine, counted):
    keys = {"baseline": {"from": "2023-01-01", "to": "2023-06-01"}, "engine": engine}
    rows = years().with_columns(s=ROW * 37 % 101 / 100)
    keys |= {"columns": {"label": "y", "score": "s"}, "threshold": 0.5}
    keys["checks"] = [{"name": "c", "formula": "change(gap(auc by g) from baseline) < 1"}]
    found = agreed(store, rows, **keys)
    assert any("2023-05-01" in warning for warning in found.warnings)
    assert found.verdicts[0].value is not None
    assert sum(counted) < 250 * 24
    if engine == "polars":
        assert found.inputs[0].table.read({0: None}).collect().height < 50 * 24


RESPELT = {
    "dates": (("24/03/1990", "03/24/1990", "03/04/1990"), 'count(z < "1990-03-30") <= 0'),
    "numbers": (("1,5", "12,345.6", "1,234"), "count(z > 100) <= 0"),
}


def respelt(oldest, since, newest):
    text = pl.when(AGE > 600).then(pl.lit(oldest)).when(AGE > 300).then(pl.lit(since))
    return years().with_columns(z=text.otherwise(pl.lit(newest)))


@pytest.fixture
def row_groups():
    def store(rows):
        rows.write_parquet("rows.parquet", row_group_size=1_000)
        return "rows.parquet"

    return store


@pytest.mark.parametrize("kind", RESPELT)
@pytest.mark.parametrize("where", ["row_groups", "duckdb", *SLOW])
def test_the_oldest_rows_alone_do_not_settle_how_text_is_read(request, where, kind):
    """The window's cells fit the old spelling as well as the new one."""
    (cells, formula), store = RESPELT[kind], request.getfixturevalue(where)
    config = settings(formula, source=store(respelt(*cells)), **NIGHTLY)
    with pytest.raises(InputError, match=f"'z' must hold .* but has '{cells[1]}'"):
        fairpipe.check(config, as_of=AS_OF)


@pytest.mark.parametrize("kind", RESPELT)
@pytest.mark.parametrize("starts_ambiguous", [False, True])
def test_text_that_keeps_its_spelling_is_counted_in_the_database(store, kind, starts_ambiguous):
    (plain, _, ambiguous), formula = RESPELT[kind]
    source = store(respelt(ambiguous if starts_ambiguous else plain, plain, ambiguous))
    config = settings(formula, source=source, engine="sql", **NIGHTLY)
    assert fairpipe.check(config, as_of=AS_OF).verdicts[0].value == 0


def test_a_point_is_taken_for_a_decimal_one_only_if_no_row_says_otherwise(duckdb, row_groups):
    for store in (duckdb, row_groups):
        source = store(respelt("1.250", "1.250,50", "1.250"))
        config = settings("mean(z) < 100", source=source, **NIGHTLY)
        assert fairpipe.check(config, as_of=AS_OF).verdicts[0].value == 1250


@pytest.mark.parametrize("blank", [None, "NA", "unknown"])
def test_dates_that_begin_late_are_dates_and_stay_in_the_database(store, blank):
    due = pl.when(pl.col("z") == "13/05/2026").then(pl.lit("25/04/2026")).otherwise("z")
    rows = respelt(blank, blank, "13/05/2026").with_columns(due=due)
    source = store(rows) | {"missing": ["unknown"]}
    config = settings("P(z > due) > 0", source=source, engine="sql", **NIGHTLY)
    assert fairpipe.check(config, as_of=AS_OF).verdicts[0].value == 1


@pytest.mark.parametrize("cells", [("900", "1000"), ("9,5", "10,5"), ("-2", "-1"), ("$9", "$10")])
@pytest.mark.parametrize("derived", [False, True])
def test_numbers_are_not_ordered_as_text(duckdb, row_groups, cells, derived):
    keys = NIGHTLY | {"prepare": [{"derive": {"less": "a < b"}}] * derived}
    config = settings("P(less) > 0" if derived else "P(a < b) > 0", **keys)
    for store in (duckdb, row_groups):
        rows = years(1).with_columns(a=pl.lit(cells[0]), b=pl.lit(cells[1]))
        with pytest.raises(InputError, match="would order numbers as text"):
            fairpipe.check(config | {"source": store(rows)}, as_of=AS_OF)


@pytest.mark.parametrize("cells", [("A", "B"), ("0900", "1000"), ("2025-Q4", "2026-Q1")])
def test_names_and_codes_of_one_shape_are_ordered(store, cells):
    rows = years(1).with_columns(a=pl.lit(cells[0]), b=pl.lit(cells[1]))
    config = settings("P(a < b) > 0", source=store(rows), engine="sql", **NIGHTLY)
    assert fairpipe.check(config, as_of=AS_OF).verdicts[0].value == 1


@pytest.mark.parametrize("days", [20, 400])
def test_a_date_before_the_year_one_is_just_an_old_one(duckdb, days):
    rows = years().filter(days > AGE).with_columns(AT.dt.date())
    long_ago = pl.lit(-735_000).cast(pl.Date)
    rows = rows.with_columns(at=pl.when(ROW > 0).then(AT).otherwise(long_ago))
    assert agreed(duckdb, rows).passed


@pytest.mark.parametrize(("days", "last"), [(20, "2026-04-09"), (400, "2025-03-25")])
def test_an_empty_window_names_the_first_and_last_time(duckdb, days, last):
    """The first time is not among the rows that are stored first."""
    rows = years().filter(days < AGE).sort(ROW == 0, AT)
    config = settings("accuracy > 0", source=duckdb(rows), **NIGHTLY)
    with pytest.raises(InputError, match=f"runs from 2023-05-01 02:00.* to {last}"):
        fairpipe.check(config, as_of=AS_OF)
