import json
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

import fairpipe
from fairpipe import InputError, TransientError
from tests.support import services
from tests.support.commands import command
from tests.support.sources import GROUPS, LATE, ROWS, joined_groups

SCORED = {
    "name": "query",
    "columns": {"label": "y", "score": "s"},
    "threshold": 0.6,
    "groups": ["g"],
    "checks": [{"name": "mean", "formula": "mean(s) > 0"}],
}
ANY = {"columns": {"score": "s"}, "groups": []}


def audit(database, query, password_env=None, as_of=None, **keys):
    source = {"database": database, "query": query, "password_env": password_env}
    return fairpipe.check(SCORED | {"source": source} | keys, as_of=as_of)


def groups_of(result):
    return {row["key"][0]: row["rows"] for row in result.statistics if row["key"]}


@pytest.fixture
def sqlite(tmp_path):
    path = tmp_path / "scores #1.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE scores (y, s, g)")
        connection.executemany("INSERT INTO scores VALUES (?, ?, ?)", [(1, 1, "c")] * LATE + ROWS)
    return path


@pytest.mark.parametrize("scheme", ["", "sqlite:///"])
def test_an_sqlite_query_keeps_a_late_fraction(sqlite, scheme):
    result = audit(f"{scheme}{sqlite}", "SELECT * FROM scores;")
    assert groups_of(result) == GROUPS | {"c": LATE}
    assert result.verdicts[0].value == pytest.approx((LATE + 2.4) / (LATE + 4), rel=1e-12)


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
        audit(sqlite, query.format(folder=sqlite.parent), **ANY)
    assert {path: path.read_bytes() for path in sqlite.parent.iterdir()} == {sqlite: before}


def test_an_sqlite_query_can_be_joined(sqlite):
    source = {"database": sqlite, "query": "SELECT s, g FROM scores WHERE s < 1"}
    assert joined_groups(source) == GROUPS


def test_an_sqlite_file_given_as_a_path_asks_for_a_query(sqlite):
    with pytest.raises(InputError, match="`query`"):
        fairpipe.check(SCORED | {"source": sqlite})


def test_a_missing_postgres_driver_gets_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    with pytest.raises(InputError, match=r"fairpipe-audit\[postgres\]"):
        audit("postgresql://127.0.0.1/scores", "SELECT 1")


@pytest.fixture(scope="module")
def address():
    with services.postgres() as address:
        import psycopg

        with psycopg.connect(address, password=services.PASSWORD) as connection:
            connection.execute("CREATE TABLE scores (y int, s numeric, g char(9))")
            connection.cursor().executemany("INSERT INTO scores VALUES (%s, %s, %s)", ROWS)
            connection.execute("CREATE SEQUENCE counter")
            connection.execute("CREATE MATERIALIZED VIEW unfilled AS TABLE scores WITH NO DATA")
            connection.execute("ALTER ROLE auditor SET TimeZone = 'Asia/Kolkata'")
            connection.execute("ALTER ROLE auditor SET DateStyle = 'German'")
            roles = {"stranger": "LOGIN", "locked": "NOLOGIN", "crowd": "LOGIN CONNECTION LIMIT 0"}
            for role, options in roles.items():
                connection.execute(f"CREATE ROLE {role} {options} PASSWORD '{services.PASSWORD}'")
        yield address


@pytest.fixture
def postgres(address, monkeypatch):
    monkeypatch.setenv("SCORES_PASSWORD", services.PASSWORD)

    def query(text="TABLE scores", database=address, password_env="SCORES_PASSWORD", **keys):
        return audit(database, text, password_env, **keys)

    return query


@pytest.mark.slow
class TestPostgres:
    def test_a_query_gives_its_rows_and_no_file_holds_the_password(self, postgres, tmp_path):
        result = postgres("SELECT * FROM scores WHERE g NOT LIKE '%z' -- all of them")
        assert (groups_of(result), result.verdicts[0].value) == (GROUPS, pytest.approx(0.6))
        for file in fairpipe.publish(result, tmp_path).rglob("*.*"):
            assert services.PASSWORD.encode() not in file.read_bytes()

    def test_a_query_can_be_joined(self, address, monkeypatch):
        monkeypatch.setenv("PGPASSWORD", services.PASSWORD)
        assert joined_groups({"database": address, "query": "SELECT s, g FROM scores"}) == GROUPS

    def test_types_are_kept(self, postgres):
        query = """SELECT true a, 0.1::float8 + 0.2 s, '01' c, E'x,"\\ny' d,
            date '2026-03-04' f, timestamptz '2026-03-04 12:00+02' t;"""
        keys = ANY | {"groups": ["a", "c", "d", "f"], "time": "t", "window": "1h"}
        result = postgres(query, **keys, as_of=datetime(2026, 3, 4, 10, 30, tzinfo=UTC))
        assert list(groups_of(result)) == ["true", "01", 'x,"\ny', "2026-03-04"]
        assert result.verdicts[0].value == 0.1 + 0.2

    def test_a_long_result_arrives_whole(self, postgres):
        result = postgres("SELECT generate_series(1, 300000) AS s", **ANY)
        assert (result.rows, result.verdicts[0].value) == (300_000, 150_000.5)

    @pytest.mark.parametrize(
        ("query", "message"),
        [
            ("SELECT * FROM score", "does not exist"),
            ("SELECT * FROM scores WHERE false", "no rows"),
            ("SELECT nextval('counter') AS s", "read-only"),
            ("SELECT 1) a; COMMIT; DROP TABLE scores; SELECT * FROM (SELECT 1", "multiple"),
            ("TABLE unfilled", "not been populated"),
            ("SELECT length(repeat(g, 2000000000)) AS s FROM scores", "too large"),
        ],
    )
    def test_a_bad_query_is_refused(self, postgres, query, message):
        with pytest.raises(InputError, match=message):
            postgres(query, **ANY)

    @pytest.mark.parametrize(
        ("right", "wrong", "message"),
        [
            ("/postgres", "/absent", "does not exist"),
            ("auditor@", "nobody@", "authentication failed"),
            ("auditor@", "stranger@", "permission denied"),
            ("auditor@", "locked@", "not permitted to log in"),
            ("/postgres", "/postgres?sslmode=require", "does not support SSL"),
            ("/postgres", "/postgres?sslmode=sure", "sslmode"),
        ],
    )
    def test_a_lasting_refusal_is_bad_input(self, postgres, address, right, wrong, message):
        database = wrong.join(address.rsplit(right, 1))
        with pytest.raises(InputError, match=message):
            postgres(database=database)

    def test_a_wrong_password_gives_exit_status_2_and_is_not_shown(
        self, address, monkeypatch, tmp_path
    ):
        monkeypatch.setenv("PGPASSWORD", "hunter2")
        # As with localhost, whose other address refuses the connection.
        with services.refusing_port() as port:
            database = f",127.0.0.1:{port}/".join(address.rsplit("/", 1))
            source = {"database": database, "query": "TABLE scores"}
            (config := tmp_path / "audit.json").write_text(json.dumps(SCORED | {"source": source}))
            ran = command("check", config)
        assert (ran.status, "authentication failed" in ran.err) == (2, True)
        assert "hunter2" not in ran.err

    def test_an_unset_password_variable_is_refused(self, postgres):
        with pytest.raises(InputError, match="is not set"):
            postgres(password_env="NO_SUCH_VARIABLE")

    def test_a_server_that_is_down_is_a_transient_error(self, postgres):
        with services.refusing_port() as port, pytest.raises(TransientError):
            postgres(database=f"postgresql://auditor@127.0.0.1:{port}/postgres")

    def test_a_server_that_is_full_is_a_transient_error(self, postgres, address):
        with pytest.raises(TransientError, match="too many connections"):
            postgres(database=address.replace("auditor@", "crowd@"))

    def test_a_connection_lost_midway_is_a_transient_error(self, postgres):
        query = (
            "SELECT s, s > 9 AND pg_terminate_backend(pg_backend_pid()) "
            "FROM generate_series(1, 99) s"
        )
        with pytest.raises(TransientError):
            postgres(query, **ANY)


@pytest.mark.slow
def test_long_numeric_codes_stay_apart(postgres):
    rows = "SELECT y, s, 12345678901234567890.00 + y AS g FROM scores"
    assert groups_of(postgres(rows)) == {"12345678901234567890": 2, "12345678901234567891": 2}
