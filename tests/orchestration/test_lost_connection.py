import json

import pytest

from fairpipe import audit_flow
from tests.support import services
from tests.support.audits import settings

# It ends its own connection, until the server has counted one that ended so.
QUERY = """SELECT * FROM decisions WHERE CASE
    WHEN p < (SELECT sum(sessions_killed) FROM pg_stat_database) THEN true
    ELSE pg_terminate_backend(pg_backend_pid()) END"""


def test_a_flow_starts_again_after_a_lost_connection(prefect_server, tmp_path, monkeypatch):
    psycopg = pytest.importorskip("psycopg")
    monkeypatch.setenv("PGPASSWORD", services.PASSWORD)
    with services.postgres() as address, psycopg.connect(address, autocommit=True) as owner:
        owner.execute("CREATE TABLE decisions AS SELECT 0 AS y, 0 AS p")
        source = {"database": address, "query": QUERY}
        config = settings("accuracy > 0", source=source, retry_delays=[1, 1], output="audits")
        (path := tmp_path / "audit.json").write_text(json.dumps(config))
        assert audit_flow(str(path)).rows == 1
        assert owner.execute("SELECT sum(sessions_killed) FROM pg_stat_database").fetchone() == (1,)
