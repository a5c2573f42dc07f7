"""What a database's owner may rely on, and what a user's own SQL means."""

import json
import sys
from itertools import product
from pathlib import Path

import polars as pl
import pytest
import yaml

import fairpipe
from fairpipe import InputError, TransientError
from tests.support import services
from tests.support.audits import settings
from tests.support.commands import command

ROWS = pl.DataFrame(
    {"y": [1, 0, 1, 0] * 10, "p": [1, 0, 0, 0] * 10, "sex": ["F"] * 22 + ["M"] * 18}
)
slow = pytest.mark.slow


def audit(database, query, *formulas, as_of=None, timeout=None, **keys):
    source = {"database": database, "query": query, "timeout": timeout}
    config = settings(*formulas or ["positive_rate >= 0"], source=source, **keys)
    return fairpipe.check(config, as_of=as_of)


def groups_of(result):
    return {row["key"][0]: row["rows"] for row in result.statistics if row["key"]}


@pytest.fixture
def database(store):
    return store(ROWS)["database"]


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=slow)])
def embedded_or_postgres(request):
    return request.getfixturevalue(request.param)(ROWS)["database"]


@pytest.fixture
def owner(postgres_address):
    import psycopg

    with psycopg.connect(postgres_address, autocommit=True) as connection:
        yield connection


def test_a_query_may_end_in_a_semicolon_and_a_comment(database):
    assert audit(database, "SELECT 1 AS y, 1 AS p, ';' AS g; -- the one; row").rows == 1


def test_a_second_statement_is_refused_and_does_nothing(database):
    query = "SELECT 1 AS y) a; COPY (SELECT 1) TO 'stolen.csv'; SELECT * FROM (SELECT 1 AS p"
    with pytest.raises(InputError, match=r"multiple|PARSE_SYNTAX_ERROR"):
        audit(database, query)
    assert not Path("stolen.csv").exists()


@slow
def test_a_query_past_its_time_limit_is_stopped(database):
    many = "generate_series(1, 300000)" if "postgres" in database else "range(300000)"
    query = f"SELECT 1 AS y, 1 AS p FROM {many} a(i), {many} b(j) WHERE (i + j) % 1000003 = 7"
    with pytest.raises(TransientError, match="longer than its `timeout` of 3 s"):
        audit(database, query, timeout=3)


@slow
def test_long_decimal_ids_stay_apart(database):
    row = "SELECT 1 AS y, 1 AS p, CAST(90071992547409{} AS NUMERIC({}, 0)) AS id"
    for digits in (18, 30):
        query = " UNION ALL ".join(row.format(end, digits) for end in (92, 93))
        assert audit(database, query, "count(id == 9007199254740993) == 1", engine="sql").passed
        assert audit(database, query, prepare=["deduplicate"]).rows == 2


@pytest.mark.parametrize("engine", ["sql", "polars"])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinite_times_are_beyond_all_others(embedded_or_postgres, kind, engine):
    times = "('infinity'), ('-infinity'), ('2026-03-01'), ('2026-03-02')"
    query = f"SELECT 1 AS y, 1 AS p, t::{kind} AS t FROM (VALUES {times}) v(t)"
    found = audit(embedded_or_postgres, query, 'count(t > "2026-02-01") == 3', engine=engine)
    assert found.passed
    keys = {"time": "t", "window": "1w", "as_of": "2026-03-04", "engine": engine}
    assert audit(embedded_or_postgres, query, **keys).rows == 2


def test_a_collation_merges_no_groups(duckdb):
    query = "SELECT 1 AS y, 1 AS p, g COLLATE NOCASE AS g FROM (VALUES ('a'), ('A')) v(g)"
    assert groups_of(audit(duckdb(ROWS)["database"], query, groups=["g"])) == {"A": 1, "a": 1}


def test_duckdb_installs_no_extension_and_holds_no_lock(duckdb):
    setting = "current_setting('autoinstall_known_extensions')"
    result = audit(duckdb(ROWS)["database"], f"SELECT 1 AS y, 1 AS p, {setting} AS g", groups=["g"])
    assert groups_of(result) == {"false": 1}
    duckdb(ROWS)


def test_a_duckdb_file_that_is_being_written_is_a_transient_error(duckdb):
    path = duckdb(ROWS)["database"]
    with sys.modules["duckdb"].connect(path), pytest.raises(TransientError, match="for writing"):
        audit(path, "SELECT 1 AS y, 1 AS p")


def test_rows_that_differ_between_two_queries_are_a_transient_error(duckdb):
    columns = ", ".join(f"i % {n + 2} AS c{n}" for n in range(12))
    query = f"SELECT 1 AS y, 1 AS p, {columns} FROM range(1000000) r(i) WHERE random() < 0.1"
    with pytest.raises(TransientError, match="changed while it was read"):
        audit(duckdb(ROWS)["database"], query, groups=[f"c{n}" for n in range(12)])


@slow
def test_a_cube_that_takes_a_group_for_each_row_is_refused(duckdb):
    query = "SELECT 1 AS y, 1 AS p, i::text AS name FROM range(1000001) r(i)"
    with pytest.raises(InputError, match=r"'name'.* over 1,000,000 groups"):
        audit(duckdb(ROWS)["database"], query, "P(name is missing) < 1", engine="sql")


@pytest.mark.parametrize(
    ("address", "module", "extra"),
    [
        (None, "duckdb", "duckdb"),
        (None, "sqlglot", "duckdb"),
        ("sc://127.0.0.1", "sqlglot", "spark"),
    ],
)
def test_a_missing_extra_is_named(duckdb, monkeypatch, address, module, extra):
    path = duckdb(ROWS)["database"]
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"fairpipe-audit\[{extra}\]"):
        audit(address or path, "SELECT 1")


def test_engine_sql_needs_a_database():
    with pytest.raises(InputError, match="needs a source in DuckDB"):
        fairpipe.check(settings("positive_rate >= 0", engine="sql"), ROWS)


@slow
def test_init_drafts_a_config_whose_plan_shows_the_sql(duckdb):
    source = duckdb(ROWS.rename({"y": "label", "p": "prediction"}))
    assert "--table" in command("init", source["database"]).err
    drafted = command("init", source["database"], "--table", source["table"], "-o", "audit.yaml")
    assert drafted.status == 0
    assert yaml.safe_load(Path("audit.yaml").read_text())["source"] == source
    planned = command("check", "audit.yaml", "--plan").out
    assert all(text in planned for text in ("GROUP BY", '"sex"', source["table"]))
    assert fairpipe.check("audit.yaml").rows == ROWS.height


@slow
def test_a_run_records_its_snapshot_and_verifies(postgres):
    config = settings("gap(recall by sex) <= 0.1", source=postgres(ROWS), output="audits")
    run = fairpipe.publish(fairpipe.check(config))
    (entry,) = json.loads((run / "manifest.json").read_text())["inputs"]
    assert entry["snapshot"].count(":") == 2
    assert entry["sql"].startswith("digest:")
    assert command("verify", run).status == 0


@slow
@pytest.mark.parametrize("engine", ["sql", "polars"])
def test_a_query_selects_the_rows_that_it_does_in_psql(postgres_address, engine):
    times = "(timestamptz '2026-03-01 20:00+00'), (timestamptz '2026-03-01 21:00+00')"
    query = f"SELECT 1 AS y, 1 AS p, t FROM (VALUES {times}) v(t) WHERE t::date = '2026-03-02'"
    address = f"{postgres_address}?options=-c%20TimeZone%3DAsia/Kolkata"
    keys = {"time": "t", "as_of": "2026-03-01T20:30Z", "engine": engine}
    assert audit(address, query, **keys).rows == 1


@slow
def test_all_queries_see_one_snapshot(postgres_address, owner):
    """A step runs between the queries that fetch the rows and that count their days."""
    owner.execute("CREATE TABLE growing AS SELECT 1 AS y, 1 AS p, date '2026-03-01' AS t")
    Path("growth.py").write_text(
        "import psycopg\n"
        "def grow(rows, address):\n"
        "    with psycopg.connect(address) as other:\n"
        "        other.execute('INSERT INTO growing VALUES (1, 1, NULL)')\n"
        "    return rows\n"
    )
    step = {"python": {"function": "growth:grow", "options": {"address": postgres_address}}}
    assert audit(postgres_address, "TABLE growing", prepare=[step], time="t").rows == 1
    with pytest.raises(InputError, match="'t' is missing"):
        audit(postgres_address, "TABLE growing", time="t")
    left_open = "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'"
    assert owner.execute(left_open).fetchone() == (0,)


@slow
def test_a_limit_gives_every_query_the_same_rows(postgres_address, owner):
    """Scans of a table over a quarter of the server's buffers take up where the last one ended."""
    rows = "i % 2 AS y, CASE WHEN i <= 2000 THEN i % 2 ELSE 0.5 END::float8 AS s, repeat('x', 999)"
    owner.execute(f"CREATE TABLE wide AS SELECT {rows} FROM generate_series(1, 40000) g(i)")
    keys = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5, "engine": "sql"}
    for _ in range(2):
        found = audit(postgres_address, "TABLE wide LIMIT 2000", "auc > 0.9", **keys)
        assert found.verdicts[0].value == 1


@slow
def test_the_workers_of_postgres_each_group_their_own_rows(postgres_address, owner):
    rows = "i % 2 AS y, random() AS s, now() - random() * interval '9 days' AS t"
    owner.execute(f"CREATE TABLE large AS SELECT {rows} FROM generate_series(1, 400000) g(i)")
    owner.execute("ANALYZE large")
    keys = {"columns": {"label": "y", "score": "s"}, "threshold": 0.5, "time": "t"}
    table = audit(postgres_address, "TABLE large", "calibration_error < 1", **keys).inputs[0].table
    owner.execute("SET enable_sort = off; SET parallel_tuple_cost = 0.01")
    counts = [sql for sql in table.statements if "GROUP BY" in sql]
    assert counts
    # Each stands for a table of another size.
    for kilobytes, sql in product(range(2000, 12000, 100), counts):
        owner.execute(f"SET work_mem = {kilobytes}")
        assert "Partial HashAggregate" in str(owner.execute(f"EXPLAIN {sql}").fetchall())


@slow
@pytest.mark.parametrize(("engine", "sorts"), [("sql", "off"), ("polars", "on")])
def test_only_counting_changes_how_postgres_plans(postgres_address, engine, sorts):
    """Workers would give the rows of a fetch in another order each time."""
    query = "SELECT 1 AS y, 1 AS p, date '2026-03-01' AS t, current_setting('enable_sort') AS g"
    found = audit(postgres_address, query, groups=["g"], time="t", engine=engine)
    assert groups_of(found) == {sorts: 1}


@slow
def test_a_sum_that_postgres_refuses_is_made_here(postgres_address):
    result = audit(postgres_address, "SELECT 1 AS y, 1 AS p, 1e-200::float8 AS x", "mean(x) > 0")
    assert result.verdicts[0].value == 1e-200


@slow
def test_audits_behind_pgbouncer_leave_nothing_in_its_connection(postgres, postgres_address):
    import psycopg

    source = postgres(ROWS)
    with services.pgbouncer(postgres_address) as pool:
        for engine in ("sql", "polars", "sql"):
            keys = {"source": source | {"database": pool, "timeout": 30}, "engine": engine}
            assert fairpipe.check(settings("recall > 0", **keys)).rows == ROWS.height
        with pytest.raises(InputError, match="multiple"):
            audit(pool, "SELECT 1) a; COMMIT; CREATE TABLE made (); SELECT * FROM (SELECT 1")
        with psycopg.connect(pool) as connection:
            shown = "SELECT current_setting('statement_timeout'), current_setting('enable_sort')"
            assert connection.execute(shown).fetchone() == ("0", "on")


@slow
def test_a_spark_server_that_is_down_is_a_transient_error():
    pytest.importorskip("pyspark")
    with services.refusing_port() as port, pytest.raises(TransientError):
        audit(f"sc://{services.HOST}:{port}", "SELECT 1")
