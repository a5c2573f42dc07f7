import sqlite3
from contextlib import closing

import polars as pl
import pytest

from fairpipe.base.errors import InputError
from tests.support.nights import audit, config, day, days, decisions, night, statuses, warned

ROWS = decisions(0)
GAP = "gap(recall by g) < 1"


@pytest.fixture
def table(tmp_path):
    def write(frame, name="table.parquet", **options):
        path = tmp_path / name
        (frame.write_csv if name.endswith("csv") else frame.write_parquet)(path)
        return {"source": str(path), "key": "id"} | options

    return write


def test_joined_tables_give_the_audit_of_the_whole_table(table, tmp_path):
    with closing(sqlite3.connect(tmp_path / "y.db")) as database, database:
        database.execute("CREATE TABLE t (ref, y)")
        database.executemany("INSERT INTO t VALUES (?, ?)", ROWS.select("id", "y").rows())
    labels = {"database": str(tmp_path / "y.db"), "query": "SELECT * FROM t"}
    joins = [
        table(ROWS.select("id", "g").reverse(), "g.csv"),
        {"source": labels, "key": "id", "table_key": "ref"},
    ]
    joined = audit(config(GAP, join=joins), data=ROWS.drop("g", "y"))
    assert joined.to_json() == audit(config(GAP), data=ROWS).to_json()


@pytest.mark.parametrize(
    "key",
    [
        pl.col("id").cast(pl.UInt16),
        pl.col("id").cast(pl.Float64),
        pl.col("id").cast(pl.String).str.zfill(6),
        pl.col("id").cast(pl.String).cast(pl.Categorical),
    ],
    ids=["narrow", "float", "padded", "categorical"],
)
def test_keys_match_across_types(table, key):
    result = audit(config(GAP, join=table(ROWS.select(key, "g"))), data=ROWS.drop("g"))
    assert result.to_json() == audit(config(GAP), data=ROWS).to_json()


def test_a_key_may_have_several_columns_and_come_from_an_earlier_join(table):
    rows = ROWS.drop("g").with_columns(half=pl.col("id") % 2)
    people = table(ROWS.select("id", zip=pl.col("g") + "x"), "people.csv")
    places = pl.DataFrame({"zip": ["ax", "ax", "bx", "bx"], "half": [0, 1, 0, 1], "g": [*"aabb"]})
    result = audit(config(GAP, join=[people, table(places, key=["zip", "half"])]), data=rows)
    assert result.to_json() == audit(config(GAP), data=ROWS).to_json()


def test_duplicate_keys_are_refused_with_examples(table):
    twice = pl.concat([ROWS, ROWS[7]]).select("id", "g")
    with pytest.raises(InputError, match=r"repeats 1 key \(first: 7\)"):
        audit(config(GAP, join=table(twice)), data=ROWS.drop("g"))


def test_unmatched_rows_are_reported_and_missing_keys_match_nothing(table):
    blanked = pl.when(pl.col("id") >= 30).then("id")
    join = table(ROWS.select(blanked, "g"))
    result = audit(config(GAP, join=join), data=ROWS.drop("g").with_columns(blanked))
    assert result.rows == 200
    assert warned(result, "30 of the 200 rows have no match")


def test_a_column_on_both_sides_is_refused_unless_the_join_lists_it(table):
    labels = ROWS.select("id", y=pl.lit(1))
    with pytest.raises(InputError, match="'y' is in the audit's rows already"):
        audit(config(join=table(labels)), data=ROWS)
    assert audit(config("base_rate == 1", join=table(labels, columns="y")), data=ROWS).passed


def test_an_absent_key_or_column_is_named(table):
    with pytest.raises(InputError, match=r"'id' is absent from .*did you mean 'idd'"):
        audit(config(join=table(ROWS.select(idd="id", g="g"))), data=ROWS.drop("g"))
    with pytest.raises(InputError, match="'g' is absent; did you mean 'gg'"):
        audit(config(join=table(ROWS.select("id", gg="g"))), data=ROWS.drop("g"))


@pytest.mark.parametrize(
    ("label", "classes"),
    [
        (None, None),
        (1, None),
        (True, None),
        ("yes", None),
        (None, ("repaid", "default")),
        ("default", ("repaid", "default")),
        (2, (1, 2)),
    ],
)
def test_a_table_of_positives_gives_every_row_a_label(table, label, classes):
    positives = ROWS.filter(y=1).select("id")
    positives = positives if label is None else positives.with_columns(y=pl.lit(label))
    settings, rows = config(GAP, join=table(positives, absent="negative")), ROWS.drop("y")
    if classes is not None:
        settings["positive"] = classes[1]
        rows = rows.with_columns(pl.col("p").replace_strict([0, 1], classes))
    expected = audit(config(GAP), data=ROWS)
    assert audit(settings, data=rows).statistics == expected.statistics


def test_a_row_without_its_key_is_not_known_to_be_negative(table):
    join = table(ROWS.filter(y=1, p=1).select("id"), absent="negative")
    declined_have_no_loan = ROWS.drop("y").with_columns(id=pl.when(p=1).then("id"))
    result = audit(config("recall > 0.9", join=join, missing="skip"), data=declined_have_no_loan)
    assert statuses(result) == {"c0": "no_data"}
    (warning,) = warned(result, "their key is missing")
    assert warning.startswith(f"{ROWS.filter(p=0).height} of the 200 rows")
    assert not warned(result, "__fairpipe")


def test_keys_that_never_match_do_not_make_everyone_negative(table):
    join = table(ROWS.select(id=pl.format("L-{}", "id")), absent="negative")
    result = audit(config("false_positive_rate < 1", join=join), data=ROWS.drop("y"))
    assert statuses(result) == {"c0": "pass", "joined labels": "fail"}


@pytest.mark.parametrize("absent", ["missing", "negative"])
@pytest.mark.parametrize("length", [10, 30])
def test_checks_that_need_labels_look_back_by_the_maturity(table, absent, length):
    rows = days(range(60))
    # Among recent rows only the early positives have been heard of.
    known = rows.filter((pl.col("at") < day(40)) | (pl.col("y") == 1)).select("id", "y")
    join = table(
        known.filter(y=1) if absent == "negative" else known, maturity="20d", absent=absent
    )
    formulas = "positive_rate > 0", "precision > 0", "P(y == 1) > 0"
    settings = config(*formulas, time="at", window=f"{length}d", join=join)
    result = audit(settings, night(59), data=rows.drop("y"))

    recent = rows.filter(pl.col("at") >= day(60 - length))
    mature = rows.filter(pl.col("at").is_between(day(40 - length), day(39)))
    expected = [recent["p"].mean(), mature.filter(p=1)["y"].mean(), mature["y"].mean()]
    assert [verdict.value for verdict in result.verdicts] == pytest.approx(expected)
    overall = {row.statistic: row.value for row in result.statistics if not row.by}
    reported = [
        overall[name] for name in ("positive_rate", "positive_predictive_value", "base_rate")
    ]
    assert reported == pytest.approx(expected)
    assert result.rows == recent.height
    assert len(result.warnings) == (absent == "negative")


def test_checks_wait_for_any_column_that_matures_and_for_what_is_made_from_it(table):
    rows = days(range(20), rows=20)
    join = table(rows.select("id", late=50 * pl.col("y")), maturity="10d")
    formulas = "count(late > 30) == 0", "count(bad == 1) == 0", "count(odd == 1) == 0"
    derive = {"derive": {"bad": "late / 50", "odd": "id % 2"}}
    settings = config(*formulas, time="at", window="5d", prepare=[derive], join=join)
    with pytest.raises(InputError, match=r"2 problems[^$]*'c1' uses column 'late'"):
        audit(settings, night(19), data=rows)
    result = audit(settings | {"join": join | {"columns": "late"}}, night(19), data=rows)
    defaults = rows.filter(pl.col("at").is_between(day(5), day(9)))["y"].sum()
    assert [verdict.value for verdict in result.verdicts] == [defaults, defaults, 50]
    assert not result.verdicts[2].message.startswith("window")


def test_before_any_label_is_mature_its_checks_have_no_data(table):
    rows = days(range(5))
    join = table(rows.filter(y=1).select("id"), maturity="90d", absent="negative")
    formulas = "positive_rate > 0", GAP, "after positives: count(predicted) == 0"
    transforms = {"positives": [{"filter": "actual"}]}
    settings = config(*formulas, "count(fp) == 0", time="at", join=join, transforms=transforms)
    result = audit(settings, night(4), data=rows.drop("y"))
    assert statuses(result) == {"c0": "pass", "c1": "no_data", "c2": "no_data", "c3": "no_data"}
    assert result.verdicts[2].message.startswith("all days ending 90d earlier")
