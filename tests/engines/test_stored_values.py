"""Values that a database holds, compares or names otherwise than a frame does."""

import json
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import fairpipe
from fairpipe import InputError
from tests.support.audits import settings
from tests.support.commands import command

SCORED = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5, "missing": "skip"}
ROWS = 240


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_address")
    pytest.importorskip("duckdb").connect("empty.duckdb").close()
    return "empty.duckdb"


def audit(database, query, *formulas, engine="sql", **keys):
    source = {"database": database, "query": query}
    return fairpipe.check(settings(*formulas, source=source, engine=engine, **SCORED | keys))


def groups_of(result):
    return {row["key"][0]: row["rows"] for row in result.statistics if row["key"]}


def assert_auc_by_group(database, kind, groups):
    """Each of `groups` lists the spellings of one value."""
    spellings = [(n, each) for n, group in enumerate(groups) for each in group]
    rows, values = [], []
    for i in range(ROWS):
        label = i * 7 % 11 % 2
        # Which spelling the database gives for a group then differs between the classes.
        group, spelt = spellings[(i + label * (i < 20)) % len(spellings)]
        rows.append((group, label, (i * 37 % 101 + label * 12 * (group + 1)) / 200))
        values.append(f"({label}, {rows[-1][2]}::float8, ({spelt})::{kind})")
    query = f"SELECT * FROM (VALUES {', '.join(values)}) v(y, s, g)"
    areas = [
        roc_auc_score(*zip(*(row[1:] for row in rows if row[0] == n), strict=True))
        for n, group in enumerate(groups)
        if "NULL" not in group  # A gap leaves out those whose group is missing.
    ]
    found = audit(database, query, "gap(auc by g) < 1", groups=["g"])
    assert found.verdicts[0].value == pytest.approx(max(areas) - min(areas), rel=1e-9)


@pytest.mark.parametrize(
    ("kind", "groups"),
    [
        ("float8", [["'0'", "'-0.0'"], ["1"]]),
        ("float4", [["'-0.0'", "'0'"], ["0.7"]]),
        ("float8", [["'NaN'", "NULL", "'-NaN'"], ["'-Infinity'"], ["1"]]),
        ("text", [["'a'", "' a'", "'a '"], ["'\u00e9'", "'e\u0301'"], ["''", "NULL", "'NULL'"]]),
        ("decimal(30, 20)", [["1", "1.0"], ["0.0000001"], ["0.00000010000000000001"]]),
        ("date", [["'-infinity'"], ["'2026-03-01'"], ["'infinity'", "'9999-12-31'"]]),
        ("timestamp", [["'-infinity'"], ["'2026-03-01 12:00'"]]),
    ],
)
def test_auc_ranks_each_spelling_with_its_group(database, kind, groups):
    assert_auc_by_group(database, kind, groups)


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_auc_by_text_that_is_padded_with_nul(database):
    assert_auc_by_group(database, "text", [["'a'", "'a' || chr(0)"], ["'b'"]])


TWO_TABLES = """SELECT * FROM (VALUES (1, 1, 0.9, 'F', 0)) a(id, y, s, sex, note)
    JOIN (VALUES (1, 'M', 1)) b(id, {}, note) USING (id) LIMIT 5; -- both"""


@pytest.mark.parametrize("engine", ["sql", "polars"])
def test_a_needed_column_that_a_query_gives_twice_is_refused(database, engine):
    with pytest.raises(InputError, match="'sex' is there twice"):
        audit(database, TWO_TABLES.format("sex"), "recall > 0", groups=["sex"], engine=engine)


def test_a_needed_column_that_a_duckdb_view_has_twice_is_refused():
    with pytest.importorskip("duckdb").connect("views.duckdb") as database:
        database.execute(f'CREATE VIEW "as twice" AS {TWO_TABLES.format("sex")}')
        database.execute(f"CREATE VIEW meant AS {TWO_TABLES.format('sex_1')}")
        database.execute(
            f"CREATE VIEW named (id, y, s, sex, n, sex_1) AS {TWO_TABLES.format('sex')}"
        )

    def groups_in(view):
        source = {"database": "views.duckdb", "table": view}
        return groups_of(
            fairpipe.check(settings("recall > 0", source=source, groups=["sex"], **SCORED))
        )

    with pytest.raises(InputError, match="'sex' is there twice"):
        groups_in("as twice")
    assert groups_in("meant") == groups_in("named") == {"F": 1}


def test_an_enum_is_read_as_its_text(duckdb):
    query = (
        "SELECT 1 AS y, 0.9 AS s, g::ENUM('b', 'a ', 'a') g FROM (VALUES ('a'), ('a '), ('b')) v(g)"
    )
    found = audit(duckdb(pl.DataFrame({"x": [1]}))["database"], query, "recall > 0", groups=["g"])
    assert groups_of(found) == {"a": 2, "b": 1}


def test_names_that_differ_by_case_stay_apart_and_unused_ones_may_repeat(database):
    found = audit(database, TWO_TABLES.format('"SEX"'), "recall > 0", groups=["SEX"])
    assert groups_of(found) == {"M": 1}


@pytest.mark.slow
def test_init_drafts_no_password_into_a_config(postgres_address):
    address = f"{postgres_address}?pass%77ord=hunter2"
    ran = command("init", address, "--table", "t", "-o", "-")
    assert (ran.status, "password" in ran.err, "hunter2" in ran.out + ran.err) == (2, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sql", "polars"])
@pytest.mark.parametrize("kind", ["numeric(5, 0)", "numeric(30, 0)", "numeric"])
def test_nan_in_a_numeric_column_is_missing(postgres_address, kind, engine):
    rows = "('NaN'), ('1'), ('3'), ('3')"
    query = f"SELECT 1 AS y, 0.9 AS s, t::{kind} AS g, t::{kind} AS x FROM (VALUES {rows}) v(t)"
    formulas = "count(g is missing) == 1", "count(x is missing) == 1", "count(x > 2) == 2"
    found = audit(postgres_address, query, *formulas, groups=["g"], engine=engine)
    assert [verdict.value for verdict in found.verdicts] == [1, 1, 2]


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
@pytest.mark.parametrize("engine", ["sql", "polars"])
@pytest.mark.parametrize(
    ("kind", "most"), [("HUGEINT", 2**127 - 1), ("UHUGEINT", 2**128 - 1), ("BIGNUM", 10**45)]
)
def test_whole_numbers_of_over_38_digits_stay_apart(database, kind, most, engine):
    rows = f"('{most}'), ('{most - 1}'), ('{most - 1}'), ('7')"
    query = f"SELECT 1 AS y, 0.9 AS s, t::{kind} AS g, t::{kind} AS x FROM (VALUES {rows}) v(t)"
    found = audit(database, query, "count(x > 7) == 3", "mean(x) > 0", groups=["g"], engine=engine)
    assert groups_of(found) == {str(most): 1, str(most - 1): 2, "7": 1}
    assert [each.value for each in found.verdicts] == pytest.approx([3, most * 0.75])


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_auc_by_whole_numbers_of_39_digits(database):
    assert_auc_by_group(database, "HUGEINT", [[f"'{2**127 - n}'"] for n in (1, 2)])


def test_auc_of_scores_that_are_stored_as_text_names_the_column(database):
    query = "SELECT * FROM (VALUES (1, '0.9'), (0, '0.2'), (1, '0.1')) v(y, s)"
    with pytest.raises(InputError, match=r"'s' as numbers, but .* as text"):
        audit(database, query, "auc > 0")
    assert audit(database, query, "auc > 0", engine="auto").verdicts[0].value == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_the_plan_prints_the_query_for_auc(database):
    source = {"database": database, "query": "SELECT 1 AS y, 0.9::float8 AS s, 'F' AS sex"}
    config = settings("gap(auc by sex) < 0.1", source=source, **SCORED)
    Path("audit.json").write_text(json.dumps(config))
    planned = command("check", "audit.json", "--plan").out
    assert '"sex"' in planned.partition("PILE(")[2].partition("AS pile")[0]
    assert "PARTITION BY pile" in planned
