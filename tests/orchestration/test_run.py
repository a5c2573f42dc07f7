"""`fairpipe run`, and what a killed run leaves."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import psutil
import pytest
import yaml
from prefect.settings import temporary_settings

from fairpipe import audit_flow
from fairpipe.cli import main
from tests.support import killed_runs
from tests.support.prefect_server import PATIENCE, environment, is_alive, wait_for, web
from tests.support.services import HOST, refusing_port
from tests.support.small_audits import FAIRPIPE, published, write_audit


def test_compas_gives_propublicas_tables_fails_and_is_published(
    prefect_server, shared_data, tmp_path, capsys
):
    screened = "days_b_screening_arrest >= -30 and days_b_screening_arrest <= 30"
    config = {
        "name": "recidivism",
        "source": str(shared_data / "compas/compas.csv"),
        "columns": {"label": "two_year_recid", "score": "decile_score"},
        "threshold": 5,
        "groups": ["race"],
        "transforms": {"screened": [{"filter": screened}]},
        "checks": [
            {"name": "errors", "parity": "equalized_odds", "by": "race", "max_gap": 0.1},
            {"name": "screened", "formula": "after screened: count(true) == 6172"},
        ],
    }
    (tmp_path / "compas.yaml").write_text(yaml.safe_dump(config))
    assert main(["run", str(tmp_path / "compas.yaml"), f"--output={tmp_path}/out", "--json"]) == 1

    printed = json.loads(capsys.readouterr().out)
    assert [each["status"] for each in printed["verdicts"]] == ["fail", "pass"]
    (run,) = published(tmp_path, "recidivism")
    assert printed["run_dir"] == str(run)
    rates = pl.read_ipc(run / "statistics.arrow").filter(world="", statistic="false_positive_rate")
    counts = {
        "".join(row["key"]): (row["numerator"], row["denominator"]) for row in rates.to_dicts()
    }
    assert (counts["African-American"], counts["Caucasian"]) == ((805, 1795), (349, 1488))
    assert {path.name for path in run.iterdir()} >= {
        *("statistics.arrow", "verdicts.arrow", "evidence.arrow", "cube", "manifest.json"),
        *("suite.json", "validation.json", "report.html"),
    }
    assert json.loads((run / "validation.json").read_text())["success"] is False
    assert run.name in (run.parent / "latest.json").read_text()


def test_bad_input_exits_2_and_a_failed_write_3(prefect_server, tmp_path, capsys):
    assert main(["run", str(write_audit(tmp_path, source="smal.csv"))]) == 2
    out, err = capsys.readouterr()
    assert (out, "did you mean 'small.csv'" in err, "Traceback" in err) == ("", True, False)
    assert not (tmp_path / "out").exists()

    assert main(["run", str(write_audit(tmp_path)), f"--output={tmp_path}/small.csv/runs"]) == 3
    assert "could not be published" in capsys.readouterr().err


def test_a_configured_server_that_is_down_is_named_without_its_password(tmp_path, capsys):
    with refusing_port() as port, temporary_settings({"api.url": f"http://a:s3cret@{HOST}:{port}"}):
        assert main(["run", str(write_audit(tmp_path))]) == 3
    message = capsys.readouterr().err
    assert f"server at {HOST}:{port} cannot be reached" in message
    assert "s3cret" not in message


@pytest.mark.slow
def test_two_first_runs_at_once_each_get_an_embedded_server_that_ends_with_them(tmp_path):
    (tmp_path / "own.py").write_text(
        "import os, time\n"
        "def chatty(rows):\n    print('hello')\n    return rows\n"
        "def stuck(rows):\n    os.mkdir('stuck')\n    time.sleep(3600)\n"
    )
    settings = environment(tmp_path / "home")
    del settings["DO_NOT_TRACK"]

    def start(step):
        keys = {"prepare": [{"python": f"own:{step}"}], "great_expectations": "own.py"}
        config = write_audit(tmp_path, step, **keys)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return psutil.Popen(
            [*FAIRPIPE, "run", config, "--json"], env=settings, cwd=tmp_path, **pipes
        )

    finishing, doomed = start("chatty"), start("stuck")
    try:
        wait_for(lambda: (tmp_path / "stuck").exists() or doomed.poll() is not None)
        (server,) = doomed.children()
        assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
        assert {each.laddr.ip for each in server.net_connections()} == {HOST}
        (port,) = (each.laddr.port for each in server.net_connections() if each.status == "LISTEN")
        assert web.post(f"http://{HOST}:{port}/api/flow_runs/filter", json={}).status_code == 401
        doomed.kill()
        wait_for(lambda: not is_alive(server))
        out, err = finishing.communicate(timeout=PATIENCE)
    finally:
        for process in (finishing, doomed):
            if process.poll() is None:
                process.kill()
            process.communicate()
    assert (finishing.returncode, json.loads(out)["status"]) == (0, "pass")
    with closing(sqlite3.connect(tmp_path / "home/prefect.db")) as database:
        # The log and the events have clients of their own, which need the password too.
        for table in ("log", "task_run"):
            assert database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    *progress, warning = err.splitlines()
    assert progress == ["Starting Prefect's embedded server", "Auditing", "hello", "Publishing"]
    assert warning.startswith("warning: the run is published, but the Great Expectations project")


def test_a_kill_at_any_stage_leaves_earlier_runs_whole_and_the_next_one_works(
    prefect_server, tmp_path
):
    config = write_audit(tmp_path, prepare=[{"filter": "outcome >= 0"}])
    first = audit_flow(config).run_dir

    def visible():
        files = (path for path in first.parent.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if f"{os.sep}.partial" not in str(path)}

    before = visible()
    command = [sys.executable, Path(killed_runs.__file__), config]
    done = subprocess.run(
        command, env=prefect_server.environment(), capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout) == dict.fromkeys(killed_runs.STAGES, -signal.SIGKILL), (
        done.stderr
    )
    assert visible() == before

    second = audit_flow(config).run_dir
    assert published(tmp_path) == sorted([first, second])
    assert second.name in (second.parent / "latest.json").read_text()
    assert not list((tmp_path / "out").rglob(".partial*"))
