"""Values that differ stay apart, equal ones stay together, and dates are dates."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairpipe
from fairpipe import InputError
from tests.support.audits import settings
from tests.support.sources import LATE

DECIDED = {"columns": {"prediction": "p"}}
FOUR = {"g": list("FFMM"), "p": [1, 0, 1, 1]}
A_DAY = {"window": "1d", "max_age": False, "min_volume": 0, "output": "unused"}


def audit(source, term="count(true)", as_of=None, **keys):
    config = settings(f"{term} >= 0", **DECIDED | keys)
    if isinstance(source, pl.DataFrame | pd.DataFrame | pa.Table):
        return fairpipe.check(config, source, as_of=as_of)
    return fairpipe.check(config | {"source": source}, as_of=as_of)


def value(*arguments, **keys):
    return audit(*arguments, **keys).verdicts[0].value


def groups(source, column="g", **keys):
    statistics = audit(source, groups=[column], **keys).statistics
    return {row["key"][0]: row["rows"] for row in statistics if row["key"]}


@pytest.fixture
def parquet(tmp_path):
    def write(columns, name="data.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.1", "1.10", "1.2"], {"1.1": 1, "1.10": 1, "1.2": 1}),
        (["1.1"] * LATE + ["1.10"], {"1.1": LATE, "1.10": 1}),
        (["250.0", "250.00"], {"250.0": 1, "250.00": 1}),
        (["+1", "1", "+44"], {"+1": 1, "1": 1, "+44": 1}),
        (["1"] * LATE + ["+1"], {"1": LATE, "+1": 1}),
        (["1e3", "1000"], {"1e3": 1, "1000": 1}),
        (["1", "1.0", "2.5"], {"1": 2, "2.5": 1}),
    ],
    ids=lambda cells: str([*cells][-1]),
)
def test_codes_are_numbers_only_where_that_merges_none(save, cells, expected):
    assert groups(save("g,p\n" + "".join(f"{cell},1\n" for cell in cells))) == expected


@pytest.mark.parametrize("step", ["deduplicate", {"deduplicate": "id"}])
def test_long_ids_with_a_point_stay_apart(save, step):
    ids = "".join(f"{123456789012345600 + i}.0,1\n" for i in range(10))
    assert value(save("id,p\n" + ids), prepare=[step]) == 10


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(38, 2), pa.decimal256(76, 38)])
def test_long_decimal_ids_match_only_themselves(parquet, kind):
    ids = pa.array([Decimal(1234567890123456701 + i) for i in range(4)], pa.decimal128(38, 0))
    join = {"source": parquet({"id": ids[:1].cast(kind)}, "bad.parquet"), "key": "id"}
    keys = {"columns": {"prediction": "p", "label": "y"}, "join": join | {"absent": "negative"}}
    assert value(parquet(FOUR | {"id": ids}), "base_rate", **keys) == 0.25


def test_deduplicate_keeps_codes_apart_and_numbers_equal(save):
    rows = save("id,x,p\n1.1,0.5,1\n1.10,0.5,1\n1.10,0.50,1\n")
    assert value(rows, "count(x > 0)", prepare=["deduplicate"]) == 2


def test_a_class_with_a_plus_matches_the_number(save):
    keys = {"task": "multiclass", "columns": {"prediction": "p", "label": "y"}}
    assert value(save("y,p\n+1,1\n-1,-1\n0,0\n+1,0\n"), "accuracy", **keys) == 0.75


@pytest.mark.parametrize("is_in_the_table", [False, True])
@pytest.mark.parametrize("key", [2.0**53, "9007199254740996.0", "1.23457E+17"])
def test_keys_that_floats_have_rounded_are_refused(parquet, key, is_in_the_table):
    own, other = (2**53 + 1, key) if is_in_the_table else (key, 2**53 + 1)
    join = {"source": parquet({"id": [other], "g": ["F"]}, "people.parquet"), "key": "id"}
    with pytest.raises(InputError, match=r"key 'id' .* as integers or text"):
        groups(parquet({"id": [own], "p": [1]}), join=join)


def test_a_rounded_key_in_json_is_refused(save):
    join = {"source": save("id,g\n9007199254740992,F\n"), "key": "id"}
    with pytest.raises(InputError, match="as integers or text"):
        groups(save('{"id": 9007199254740992.0, "p": 1}\n', "data.jsonl"), join=join)


def test_a_formulas_day_begins_in_the_configs_zone(save):
    times = pd.to_datetime(["2026-03-24 12:00", "2026-03-24 22:00"]).tz_localize("America/New_York")
    table, term = pd.DataFrame({"t": times, "p": [1, 0]}), 'count(t < "2026-03-25")'
    for source in (table, save(table.to_csv(index=False))):
        assert value(source, term, timezone="America/New_York") == 2
        assert value(source, term, timezone="UTC") == 1
    with pytest.raises(InputError, match="set `timezone: America/New_York`"):
        value(table, term)


def test_a_two_digit_year_that_lies_ahead_is_refused_unless_declared(save):
    path, term = save("born,p\n24-Mar-65,1\n24-Mar-75,0\n"), 'count(born < "1980-01-01")'
    with pytest.raises(InputError, match=r"line 2: .*'24-Mar-65'.*four digits.*date_format"):
        value(path, term)
    with pytest.raises(InputError, match=r"'24-Mar-65'.*four digits"):
        value(path, term, prepare=[{"derive": {"born": "CAST(born AS DATE)"}}])
    assert value({"path": path, "date_format": "%d-%b-%y"}, term) == 1


def test_a_stored_number_never_loses_its_point(save, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
        database.execute("CREATE TABLE t AS SELECT 1.125 AS x, 1 AS p")
    query = {"database": tmp_path / "a.db", "query": "SELECT * FROM t"}
    for source in (query, {"path": save('{"x": 1.125, "p": 1}\n')}):
        assert value(source | {"decimal": ","}, "mean(x)") == 1.125
    with pytest.raises(InputError, match=r"line 301: .*'1\.125'"):
        value(save('{"x": "1.000,5", "p": 0}\n' * 300 + '{"x": 1.125, "p": 1}\n'), "mean(x)")


UNTIDY = ["Zoë", "Zoe\u0308 ", "\tZoë", "M", "", "\\N", "NULL", "#N/A"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(UNTIDY), pl.Binary])
def test_stored_names_are_tidied_for_groups_formulas_and_steps(parquet, dtype):
    rows = pl.DataFrame({"g": pl.Series(UNTIDY).cast(dtype), "p": 1})
    path = parquet(rows.to_arrow())
    assert groups(rows) == groups(path) == {"Zoë": 3, "M": 1, None: 4}
    assert value(path, 'count(g == "Zoe\u0308")') == 3
    assert value(path, prepare=[{"drop_missing": "g"}, {"deduplicate": "g"}]) == 2


def test_a_padded_name_in_a_later_file_joins_its_group(parquet, tmp_path):
    parquet(FOUR, "a.parquet"), parquet(FOUR | {"g": ["F ", "X", "M", "M"]}, "b.parquet")
    assert groups(tmp_path) == {"F": 3, "M": 4, "X": 1}


def test_padded_keys_match(parquet):
    join = {"source": parquet({"id": ["a ", "b"], "g": ["F", " F"]}), "key": "id"}
    assert groups(pl.DataFrame({"id": ["a", " b"], "p": 1}), join=join) == {"F": 2}


def test_a_group_that_may_mean_missing_is_pointed_out(save):
    result = audit(save("g,p\nF,1\nNA,0\n"), groups=["g"])
    assert any("'NA' as a group" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "rows", ["250.00,250.00\n401.9,401.9\n428.0,428.0", "428.0,428.0\n401.9,401.9\n7,7.0"]
)
def test_classes_match_where_only_the_labels_hold_a_word(save, rows):
    keys = {"task": "multiclass", "columns": {"label": "y", "prediction": "p"}}
    assert value(save(f"y,p\nV58.61,401.9\n{rows}\n"), "accuracy", **keys) == 0.75


def test_calibration_does_not_depend_on_the_width_of_a_float():
    scores = pl.Series([0.3] * 100 + [0.35] * 100, dtype=pl.Float32)
    rows = pl.DataFrame({"s": scores, "y": [1] * 60 + [0] * 40 + [1] * 5 + [0] * 95})
    keys = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5}
    assert value(rows, "calibration_error", **keys) == pytest.approx(0.3, abs=1e-6)


@pytest.mark.parametrize(
    ("times", "row", "count"),
    [
        ("3/1/2026,\n12/13/2026,", 't >= "2026-06-01"', 1),
        ("3/1/2026,\n12/13/2026,", 't == "2026-03-01"', 1),
        ("2026-03-01T09:00:00,\n2026-03-01T15:00:00,", 't >= "2026-03-01 12:00:00"', 1),
        ("2026-03-01 00:00:00,2026-03-01\n2026-03-02 09:00:00,2026-03-02", "t > due", 1),
        (",\n" * 300 + "3/1/2026,\n12/13/2026,", 't >= "2026-06-01"', 1),
        ("2026-Q1,\n2026-Q3,", 't >= "2026-Q2"', 1),
    ],
    ids=lambda given: str(given)[-20:],
)
def test_dates_in_text_are_compared_as_dates(save, times, row, count):
    path = save("p,t,due\n" + "".join(f"1,{line}\n" for line in times.splitlines()))
    assert value(path, f"count({row})") == value(path, prepare=[{"filter": row}]) == count


def test_dates_that_cannot_be_read_are_not_ordered_as_text():
    for days in (["03/04/2026", "03/05/2026"], ["Sunday, 1 March", "Monday, 2 March"]):
        with pytest.raises(InputError, match="date_format"):
            audit(pl.DataFrame({"t": days, "p": 1}), 'count(t >= "2026-04-01")')


def test_the_last_of_two_dates_is_the_later_one(save):
    step = {"deduplicate": {"by": "id", "keep": "last", "order_by": "at"}}
    path = save("id,at,p\n1,10/13/2026,1\n1,9/20/2026,0\n")
    assert value(path, "positive_rate", prepare=[step]) == 1


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_a_named_zone_counts(save, date_format):
    times = "1,2026-03-02 12:00:00 America/New_York\n1,2026-03-02 22:00:00 America/New_York\n"
    source = {"path": save(f"p,t\n{times}1,2026-03-03 08:00:00 Asia/Tokyo\n")}
    source["date_format"] = date_format
    assert audit(source, as_of="2026-03-03", time="t", **A_DAY).rows == 2
    save("p,t\n1,2026-03-02 12:00:00 CST\n")
    with pytest.raises(InputError, match=r"CST.*date_format"):
        audit(source, as_of="2026-03-03", time="t", **A_DAY)


def test_sparks_int96_times_are_in_utc(tmp_path):
    times = [datetime(2026, 3, 2, hour, tzinfo=UTC) for hour in (1, 2, 3, 6)]
    table, path = pa.table(FOUR | {"t": times}), tmp_path / "a.parquet"
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(path, table.schema, **options) as file:
        file.write_table(table)
        file.add_key_value_metadata({"org.apache.spark.version": "3.5.1"})
    keys = A_DAY | {"time": "t", "timezone": "America/New_York"}
    assert audit(path, as_of="2026-03-02T00:00", **keys).rows == 3


@pytest.mark.parametrize(
    ("folder", "time", "options"),
    [
        ("t=2026030{}12", "t", {"date_format": "%Y%m%d%H"}),
        ("year=2026/month=3/day={}", "year/month/day", {}),
        ("year=2026/month=03/day=0{}/hour=7", "year/month/day/hour", {}),
        ("date=2026-03-0{}/hour=23", "date/hour", {}),
    ],
)
def test_folders_can_be_the_time(parquet, tmp_path, folder, time, options):
    for day in (1, 2, 3):
        parquet({"p": [1] * day}, f"{folder.format(day)}/a.parquet")
    source = {"path": tmp_path, **options}
    assert audit(source, as_of="2026-03-03", time=time, **A_DAY).rows == 2


ODD = {
    "offset": pa.array([datetime(2026, 3, 1, tzinfo=UTC)] * 4, pa.timestamp("us", "+05:30")),
    "wide": pa.array([Decimal("0.5")] * 3 + [Decimal(0)], pa.decimal256(76, 38)),
}


@pytest.mark.parametrize("kind", ["parquet", "arrow", "memory"])
def test_types_that_polars_lacks_do_no_harm_and_can_be_used(parquet, tmp_path, capfd, kind):
    table = source = pa.table(FOUR | ODD)
    if kind == "parquet":
        source = parquet(table)
    if kind == "arrow":
        with pa.ipc.new_file(source := tmp_path / "a.arrow", table.schema) as file:
            file.write_table(table)
    assert value(source, prepare=["deduplicate"]) == 4
    assert value(source, "mean(wide)") == 0.375
    assert value(source, 'count(offset == "2026-03-01T05:30+05:30")') == 4
    assert "panicked" not in capfd.readouterr().err


def test_pandas_months_are_groups_in_a_file_as_in_memory(tmp_path):
    months = pd.PeriodIndex(["2026-01", "2026-01", "2026-02", None], freq="M")
    rows = pd.DataFrame(FOUR | {"g": months, "band": pd.arrays.IntervalArray.from_breaks(range(5))})
    rows.to_parquet(path := tmp_path / "a.parquet")
    assert groups(rows) == groups(path) == {"2026-01": 2, "2026-02": 1, None: 1}
    assert groups(rows, "band") == groups(path, "band")


def vector(kind, indices, values):
    return {"type": kind, "size": 2, "indices": indices, "values": values}


NESTED = {
    "out": [{"model": {"p": score}} for score in (0.25, 0.5, 0.0, 1.0)],
    "list": [[1 - score, score] for score in (0.25, 0.5, 0.0, 1.0)],
    "vector": [
        *(vector(1, None, [0.75, 0.25]), vector(0, [0, 1], [0.5, 0.5])),
        *(vector(0, [0], [1.0]), vector(0, [1], [1.0])),
    ],
}


@pytest.mark.parametrize("score", ["out.model.p", "list[1]", "vector[1]"])
def test_a_score_may_lie_inside_a_column(parquet, save, score):
    sources = [parquet(NESTED), pd.DataFrame(NESTED)]
    if score != "vector[1]":
        sources.append(save(pl.DataFrame(NESTED).write_ndjson()))
    for source in sources:
        assert value(source, "positive_rate", columns={"score": score}, threshold="soft") == 0.4375


@pytest.mark.parametrize(("score", "hint"), [("out", r"out\.model"), ("vector", r"vector\[1\]")])
def test_a_nested_score_gets_the_name_to_use(parquet, score, hint):
    with pytest.raises(InputError, match=hint):
        audit(parquet(NESTED), columns={"score": score}, threshold=0.5)


def test_a_column_may_be_there_twice_alike(save):
    assert groups(save("g,p,g\nF,1,F\nM,0,M\n")) == {"F": 1, "M": 1}


def test_a_stored_date_is_left_as_it_is():
    rows = pl.DataFrame({"t": [date(2026, 3, 4), date(2026, 4, 3)], "p": 1})
    assert value(rows, 'count(t < "2026-04-01")') == 1
