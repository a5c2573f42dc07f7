import pickle
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from fairpipe.data.sources import Wanted
from fairpipe.errors import InputError, TransientError
from tests.support import services
from tests.support.sources import (
    GROUPS,
    LATE,
    ROWS,
    after_pickling,
    collect,
    joined_groups,
    opened,
    read,
)

EVERYTHING = Wanted(everything=True)


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "scores #1.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE scores (y, s, g)")
        connection.executemany("INSERT INTO scores VALUES (?, ?, ?)", [(1, 1, None)] * LATE + ROWS)
    return path


@pytest.mark.parametrize("scheme", ["", "sqlite:///"])
def test_an_sqlite_query_keeps_a_late_fraction(sqlite, scheme):
    rows, source = collect(
        opened(None, database=f"{scheme}{sqlite}", query="SELECT * FROM scores;")
    )
    assert rows.rows() == after_pickling(source).rows() == [(1, 1, None)] * LATE + ROWS
    assert source.parts[0].fingerprint is None


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM score", "the tables are: scores"),
        ("DELETE FROM scores RETURNING *", "readonly"),
        ("VACUUM INTO '{folder}/copy.db'", "failed"),
        ("SELECT 1 AS s UNION ALL SELECT 'high'", "row 2: .*'high'"),
    ],
)
def test_a_bad_sqlite_query_is_refused_and_writes_nothing(sqlite, query, message):
    before = sqlite.read_bytes()
    with pytest.raises(InputError, match=message):
        read(None, database=sqlite, query=query.format(folder=sqlite.parent))
    assert {path: path.read_bytes() for path in sqlite.parent.iterdir()} == {sqlite: before}


def test_an_sqlite_query_can_be_joined(sqlite):
    assert (
        joined_groups({"database": sqlite, "query": "SELECT s, g FROM scores WHERE s < 1"})
        == GROUPS
    )


def test_an_sqlite_file_given_as_a_path_asks_for_a_query(sqlite):
    with pytest.raises(InputError, match="`query`"):
        opened(sqlite)


@pytest.fixture(scope="module")
def address():
    with services.postgres() as address:
        import psycopg

        with psycopg.connect(address, password=services.PASSWORD) as connection:
            connection.execute("CREATE TABLE scores (y int, s numeric, g char(9))")
            connection.cursor().executemany("INSERT INTO scores VALUES (%s, %s, %s)", ROWS)
            connection.execute("CREATE SEQUENCE counter")
            connection.execute("ALTER ROLE auditor SET TimeZone = 'Asia/Kolkata'")
            connection.execute("ALTER ROLE auditor SET DateStyle = 'German'")
        yield address


@pytest.fixture
def postgres(address, monkeypatch):
    monkeypatch.setenv("SCORES_PASSWORD", services.PASSWORD)

    def query(text, *wanted, **options):
        given = {"database": address, "query": text, "password_env": "SCORES_PASSWORD"}
        return opened(None, *wanted, **given | options)

    return query


def test_a_postgres_query_gives_its_rows_and_carries_no_password(postgres):
    rows, source = collect(postgres("SELECT * FROM scores WHERE g NOT LIKE '%z' -- all of them"))
    assert rows.rows() == after_pickling(source).rows() == ROWS
    assert services.PASSWORD.encode() not in pickle.dumps(source.parts)


def test_a_postgres_query_can_be_joined(address, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", services.PASSWORD)
    assert joined_groups({"database": address, "query": "SELECT s, g FROM scores"}) == GROUPS


def test_postgres_types_are_kept(postgres):
    query = """SELECT true a, 0.1::float8 + 0.2 b, '01' c, E'x,"\\n' d, NULL::int e,
        date '2026-03-04' f, timestamptz '2026-03-04 12:00+02' g;"""
    (row,) = collect(postgres(query, EVERYTHING))[0].rows()
    moment = datetime(2026, 3, 4, 10, tzinfo=UTC)
    assert row == (True, 0.1 + 0.2, "01", 'x,"\n', None, date(2026, 3, 4), moment)


@pytest.mark.parametrize("count", [0, 300_000])
def test_a_postgres_result_of_any_length_arrives_whole(postgres, count):
    rows, _ = collect(postgres(f"SELECT generate_series(1, {count}) AS s"))
    assert rows["s"].to_list() == list(range(1, count + 1))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM score", "does not exist"),
        ("SELECT nextval('counter') AS s", "read-only"),
        ("SELECT 1) a; COMMIT; DROP TABLE scores; SELECT * FROM (SELECT 1", "multiple commands"),
    ],
)
def test_a_bad_postgres_query_is_refused(postgres, query, message):
    with pytest.raises(InputError, match=message):
        collect(postgres(query))


def test_a_wrong_password_is_bad_input_and_is_not_shown(postgres, monkeypatch):
    monkeypatch.setenv("SCORES_PASSWORD", "hunter2")
    with pytest.raises(InputError, match="authentication failed") as caught:
        postgres("SELECT 1")
    assert "hunter2" not in str(caught.value)


def test_an_unset_password_variable_is_refused(postgres):
    with pytest.raises(InputError, match="is not set"):
        postgres("SELECT 1", password_env="NO_SUCH_VARIABLE")


def test_a_server_that_is_down_is_a_passing_fault(postgres):
    with services.refusing_port() as port, pytest.raises(TransientError):
        postgres("SELECT 1", database=f"postgresql://auditor@127.0.0.1:{port}/postgres")


def test_a_connection_lost_midway_is_a_passing_fault(postgres):
    query = (
        "SELECT s, s > 9 AND pg_terminate_backend(pg_backend_pid()) FROM generate_series(1, 99) s"
    )
    with pytest.raises(TransientError):
        collect(postgres(query))


def test_a_missing_postgres_driver_gets_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"fairpipe-audit\[postgres\]"):
        opened(None, database="postgresql://127.0.0.1/scores", query="SELECT 1")
