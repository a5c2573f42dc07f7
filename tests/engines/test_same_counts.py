"""Each database gives the cubes that the same rows give in memory, where SQL's own ways differ."""

import math
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import fairpipe
from fairpipe import InputError
from tests.support.audits import settings
from tests.support.databases import assert_same, was_fetched

ROW = pl.col("id")
START = datetime(2026, 3, 20, tzinfo=UTC)
SCORED = {"columns": {"label": "y", "score": "s"}, "threshold": 0.7, "missing": "skip"}


def scored(count=2400):
    """Columns `x` and `z` have too many values to be grouped by."""
    return pl.DataFrame({"id": range(count)}).with_columns(
        g=pl.lit(pl.Series(["a", " a", "A", "b", None])).gather(ROW % 5),
        s=ROW * 37 % 101 / 100,
        y=(ROW * 37 % 101 + ROW % 53 > 70).cast(int),
        x=(ROW * 7919 % 2003) / 7 - 50,
        z=(ROW * 104729 % 2011) / 9,
        w=ROW % 7 / 4,
        at=START + pl.duration(minutes=ROW * 9),
    )


def agree(store, rows, *formulas, as_of=None, tables=(), **keys):
    """Under `engine: sql`, unless told otherwise. `tables` are pairs of a frame and a join."""

    def joins(place):
        return [join | {"source": place(n, table)} for n, (table, join) in enumerate(tables)]

    def in_a_file(number, table):
        table.write_parquet(path := f"{number}.parquet")
        return path

    config = settings(*formulas, **SCORED | {"groups": ["g"]} | keys)
    expected = fairpipe.check(config | {"join": joins(in_a_file)}, rows, as_of=as_of)
    stored = {"source": store(rows), "join": joins(lambda _, table: store(table))}
    found = fairpipe.check({"engine": "sql"} | config | stored, as_of=as_of)
    assert_same(found, expected)
    assert_frame_equal(found.evidence_frame, expected.evidence_frame, rel_tol=1e-8, abs_tol=1e-9)
    return found


def test_float32_nan_null_and_infinity(store):
    odd = pl.lit(pl.Series([math.nan, None, math.inf, -math.inf, -0.0])).gather(ROW % 5)
    rows = scored().with_columns(
        s=pl.when(ROW % 11 < 2).then(odd.fill_nan(math.nan)).otherwise("s").cast(pl.Float32),
        x=pl.when(ROW % 13 == 0).then(odd).otherwise("x"),
    )
    formulas = "P(s == 0.7) > 0", "P(not x < 0.5) > 0.1", "count(x is missing) > 1", "P(x > z) > 0"
    agree(store, rows, *formulas, "P(s in (0.1, 0.7)) > 0", "P(id > 1200.5) > 0", "auc > 0.5")


def test_auc_with_weights_merged_groups_restrictions_and_intervals(store):
    rows = scored().with_columns(pl.col("g").replace("b", "O'Neil\\ ${x} %s ?"))
    formulas = "gap(auc by g) < 0.1", "given not predicted: auc > 0.5", "given x > 9: auc > 0.5"
    columns = SCORED["columns"] | {"weight": "w"}
    found = agree(store, rows, "auc > 0.5", *formulas, columns=columns, confidence=0.95)
    expected = roc_auc_score(rows["y"], rows["s"], sample_weight=rows["w"])
    assert found.verdicts[0].value == pytest.approx(expected, rel=1e-12)


def test_auc_of_scores_with_few_ties(duckdb):
    rows = scored().with_columns(s=pl.when(ROW % 20 == 0).then(ROW % 3 / 4).otherwise(ROW / 2400))
    rows = rows.with_columns(pl.when(ROW % 31 > 0).then("s"), y=pl.when(ROW % 17 > 0).then("y"))
    formulas = "gap(auc by g) < 0.1", "given x > 9: auc > 0.5"
    found = agree(duckdb, rows, *formulas, confidence=0.95)
    assert "RANGE BETWEEN" in found.inputs[0].table.statements[-1]


def test_scores_beyond_the_bins(store):
    agree(store, scored().with_columns(s=pl.col("x") / 40), "recall > 0")


def test_sums_of_scores_with_labels_that_are_words(store):
    rows = scored().with_columns(
        y=pl.col("y").replace_strict({0: "no", 1: "Yes "}), s=pl.col("z") / 224
    )
    agree(store, rows, "brier_score < 0.4", "calibration_error < 0.3", "gap(mean(x) by g) < 9")


def test_a_regression(store):
    keys = {"task": "regression", "columns": {"label": "x", "prediction": "z"}, "threshold": None}
    agree(store, scored(), "gap(mean_absolute_error by g) < 9", confidence=0.9, **keys)


def test_steps_on_columns_of_many_values(store):
    rows = scored().with_columns(x=pl.when(ROW % 9 > 0).then("x"))
    prepare = [{"fill_missing": {"x": 3}}, {"filter": "z < 200"}, {"derive": {"g": "upper(g)"}}]
    transforms = {"banded": [{"bin": {"column": "x", "edges": [0, 90], "into": "g"}}]}
    transforms["lenient"] = [{"threshold": 0.4}]
    formulas = "mean(x) > 1", "after banded: gap(recall by g) < 0.1", "flip_rate(lenient) < 0.3"
    agree(store, rows, *formulas, prepare=prepare, transforms=transforms, confidence=0.9)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_threshold_for_each_group(duckdb, dtype):
    rows = scored().with_columns(
        s=pl.when(ROW % 2 == 0).then("s").otherwise(ROW / 2400).cast(dtype)
    )
    step = {"threshold": {"by": "g", "at": {"a": 0.31, "A": 0.57}, "otherwise": 0.7}}
    agree(
        duckdb,
        rows,
        "after own: gap(recall by g) < 0.1",
        "flip_rate(own) < 0.2",
        transforms={"own": [step]},
    )


def test_a_repair_finds_the_same_cuts(duckdb):
    check = {"name": "c", "parity": "positive_rate", "by": "g", "max_gap": 0.02}
    rows = scored().with_columns(s=pl.col("s") * (pl.col("g").eq_missing("b") * 0.2 + 0.8))
    config = settings(**SCORED, checks=[check])
    found = fairpipe.repair(config | {"source": duckdb(rows)}, by="g")
    assert found.found
    assert found.step == fairpipe.repair(config, rows, by="g").step
    duckdb(rows)  # No connection is left open.


@pytest.mark.slow
def test_windows_across_a_change_of_the_clocks_with_late_labels(store):
    rows = scored().with_columns(person=ROW % 300, loan=pl.format("L{}", ROW))
    people = rows.head(280).select("person", "g"), {"key": "person"}
    defaults = (
        rows.filter(y=1).select("loan"),
        {"key": "loan", "absent": "negative", "maturity": "2d"},
    )
    keys = {"time": "at", "window": "5d", "timezone": "Europe/Berlin", "confidence": 0.9}
    formulas = "gap(recall by g) < 0.2", "gap(positive_rate by g) < 0.2", "brier_score < 0.3"
    as_of = START + timedelta(days=13, hours=2)
    found = agree(
        store, rows.drop("g", "y"), *formulas, tables=[people, defaults], as_of=as_of, **keys
    )
    assert found.rows == math.ceil((5 * 24 - 1) * 60 / 9)
    assert any("cluster" in warning for warning in found.warnings)


def test_names_stay_text(store):
    name = 'a `"b"; -- ${x} \\'
    rows = scored(200).rename({"g": name})
    check = {"name": "c", "parity": "auc", "by": name, "max_gap": 0.2}
    agree(store, rows, groups=[name], checks=[check])


def test_a_baseline_and_dates(duckdb):
    rows = scored().with_columns(pl.col("at").dt.date())
    keys = {"time": "at", "window": "3d", "baseline": {"from": "2026-03-21", "to": "2026-03-25"}}
    formulas = "change(recall from baseline) > -0.1", 'P(at >= "2026-04-01") > 0'
    agree(duckdb, rows, *formulas, as_of=date(2026, 4, 3), **keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"prepare": [{"deduplicate": ["x"]}]}, "step `deduplicate`"),
        ({"prepare": [{"derive": {"s": "x / 300"}}]}, "step `derive` .*column 'x'"),
        ({"checks": [{"name": "c", "formula": "calibration_slope > 0"}]}, "each row's"),
    ],
)
def test_what_needs_rows_is_fetched_for_its_windows_or_refused(duckdb, keys, cause):
    keys = keys | {"time": "at", "window": "4d", "as_of": START + timedelta(days=14)}
    found = agree(duckdb, scored(), "recall > 0.1", **keys, engine="auto")
    assert was_fetched(found)
    # The guards look at eight more days.
    assert found.inputs[0].scan().collect().height == (4 + 8) * 160
    with pytest.raises(InputError, match=cause):
        agree(duckdb, scored(), "recall > 0.1", **keys)


def test_features_are_counted_in_the_database_after_a_look_at_a_sample(duckdb):
    check = {"name": "c", "parity": "positive_rate", "by": "g", "max_gap": 0.001}
    keys = {"checks": [check], "features": ["x", "w"]}
    found = agree(duckdb, scored(), **keys, engine="auto")
    assert not was_fetched(found)
    assert any("rows were looked at" in warning for warning in found.warnings)
    with pytest.raises(InputError, match="`features`"):
        agree(duckdb, scored(), **keys)


@pytest.mark.parametrize("spelt", [" {}", "00{}", "{}.0"])
def test_keys_that_match_only_once_tidied_are_not_lost(duckdb, spelt):
    rows = scored(200).with_columns(person=pl.format(spelt, ROW))
    people = rows.select("g", person=ROW), {"key": "person"}
    found = agree(duckdb, rows.drop("g"), "gap(recall by g) < 0.2", tables=[people], engine="auto")
    assert was_fetched(found)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"s": pl.when(ROW > 2).then("s")}, {"missing": "error"}, "'s' is missing in 3 rows"),
        ({"w": pl.col("x")}, {"columns": {"score": "s", "weight": "w"}}, "negative or infinite"),
        ({"y": ROW % 3}, {}, "a binary audit has two classes"),
        (
            {"at": pl.when(ROW > 0).then("at")},
            {"time": "at", "missing": "error"},
            "missing in 1 row",
        ),
        ({}, {"time": "at", "window": "1d"}, "runs from 2026-03-20"),
        ({}, {"prepare": [{"filter": "g != 'B'"}]}, "only by case"),
    ],
)
def test_bad_rows_are_refused_as_ever(duckdb, change, keys, message):
    source = duckdb(scored().with_columns(**change).with_columns(pl.col("g").fill_null("c")))
    keys = SCORED | keys | {"source": source, "engine": "sql"}
    with pytest.raises(InputError, match=message):
        fairpipe.check(settings("positive_rate > 0", **keys), as_of="2026-06-01")


def test_a_repeated_key_is_refused(store):
    rows = scored(50)
    join = {"source": store(pl.concat([rows, rows.head(2)]).select("id", "g")), "key": "id"}
    keys = {"source": store(rows.drop("g")), "join": join, "engine": "sql", "groups": ["g"]}
    with pytest.raises(InputError, match=r"repeats 2 keys \(first: 0; 1\)"):
        fairpipe.check(settings("recall > 0", **SCORED, **keys))


def test_fifty_formulas_on_many_columns_are_not_crossed(duckdb):
    wide = {f"c{n}": (ROW * (n + 3) * 7919 % 1009) / 1009 + ROW / 1e7 for n in range(50)}
    found = agree(duckdb, scored().with_columns(**wide), *(f"P({name} > 0.5) > 0" for name in wide))
    assert 1 < sum("GROUP BY" in sql for sql in found.inputs[0].table.statements) < 8


@pytest.mark.slow
def test_a_spark_dataframe_is_counted_and_left_as_it_was(spark_server):
    session, rows = spark_server[0], scored(300)
    frame = session.createDataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest())).cache()
    config = settings("gap(recall by g) < 0.1", **SCORED, time="at")
    as_of = START + timedelta(days=1)
    expected = fairpipe.check(config, rows, as_of=as_of)
    for engine in ("sql", "polars"):
        assert_same(fairpipe.check(config | {"engine": engine}, frame, as_of=as_of), expected)
    assert frame.storageLevel.useMemory
    assert session.catalog.listTables() == []
    assert session.conf.get("spark.sql.variable.substitute") == "true"
