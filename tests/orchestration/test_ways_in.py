"""One config that uses everything gives the same verdicts and message, however it is run."""

import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import polars as pl
import psutil
import pytest
import yaml
from prefect import flow
from prefect.runtime import flow_run
from prefect.workers.process import ProcessWorker

import fairpipe
from fairpipe import audit_flow, tasks
from flows.backfill import backfill
from tests.support.commands import command
from tests.support.loan_book import (
    checked,
    manuals_config,
    runs_in,
    verdicts_of,
    write_loans,
    zone_at_noon,
)
from tests.support.prefect_server import PATIENCE, PREFECT, environment, started, wait_for
from tests.support.services import HOST
from tests.support.small_audits import FAIRPIPE

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """Last night passed, and yesterday's decisions are biased. All of today sees the same rows."""
    folder, zone = tmp_path_factory.mktemp("book"), zone_at_noon()
    tonight = datetime.now(ZoneInfo(zone)).replace(hour=2, minute=0, second=0, microsecond=0)
    yesterday = tonight.date() - timedelta(days=1)
    write_loans(folder, yesterday, as_dates=True, biased_day=yesterday)
    # A file a month keeps Dask's tasks few.
    for month in {path.name[:7] for path in (folder / "decisions").iterdir()}:
        days = sorted((folder / "decisions").glob(f"{month}-*"))
        pl.read_parquet(days).write_parquet(folder / f"decisions/{month}.parquet")
        for path in days:
            path.unlink()
    config = manuals_config()
    for section in (config, *config["join"]):
        section["source"] = str(folder / section["source"])
    config |= {
        "name": "everything",
        "schedule": {"cron": "* * * * *", "timezone": zone},
        "output": "out",
        "confidence": 0.9,
        "fail_on": "fail",
        "notify": {"webhook_env": "HOOK"},
        "transforms": {"strict": [{"threshold": 0.7}]},
    }
    config["checks"] += [
        {"name": "yesterday", "formula": "gap(positive_rate by sex) <= 0.2", "window": "1d"},
        {"name": "strict", "formula": "after strict: gap(positive_rate by sex) <= 0.2"},
    ]
    path = folder / "everything.yaml"
    path.write_text(yaml.safe_dump(config))
    last_night = fairpipe.check(path, as_of=tonight - timedelta(days=1))
    last_night.raise_for_status()
    fairpipe.publish(last_night)
    expected = checked(path, tonight, folder / "out")
    return SimpleNamespace(folder=folder, config=config, tonight=tonight, expected=expected)


@pytest.fixture
def way(book, tmp_path, hook):
    """A copy of the config and of last night's run, and what each way in must leave behind."""
    shutil.copytree(book.folder / "out", tmp_path / "out")

    def config(**keys):
        (tmp_path / "everything.yaml").write_text(yaml.safe_dump(book.config | keys))
        return tmp_path / "everything.yaml"

    def new_runs():
        return runs_in(tmp_path / "out", "everything")[1:]

    def agrees(messages=1):
        assert new_runs()
        for _, run in new_runs():
            assert verdicts_of(run) == book.expected
        told = [[each["check"] for each in message["violations"]] for message in hook.messages]
        failing = [check for check, status, _ in book.expected if status == "fail"]
        assert told == [failing] * messages

    return SimpleNamespace(config=config, new_runs=new_runs, agrees=agrees, as_of=book.tonight)


def test_check_finds_the_bias_and_has_a_previous_run_to_compare_with(book):
    verdicts = {check: (status, value) for check, status, value in book.expected}
    assert verdicts["yesterday"] == ("fail", 1)
    assert verdicts["errors-alike"][1] == 0
    assert 0 < abs(verdicts["steady"][1]) < 0.03


def test_run(way):
    assert command("run", way.config(), f"--as-of={way.as_of}").status == 1
    way.agrees()


def test_a_subflow(way):
    @flow
    def mine():
        return audit_flow(way.config(), as_of=flow_run.scheduled_start_time)

    assert not mine().passed
    way.agrees()


def test_the_tasks_in_a_users_flow(way):
    @flow
    def mine():
        source = tasks.load(tasks.plan(way.config(), as_of=flow_run.scheduled_start_time))
        cubes = tasks.read(source, tasks.transform(source, "strict"))
        return tasks.publish(tasks.judge(cubes, tasks.compute_statistics(cubes)))

    assert not mine().passed
    way.agrees(messages=0)


def test_backfill(way):
    today = way.as_of.date()
    assert backfill(str(way.config()), today, today, at="02:00") == {str(today): "Violations"}
    way.agrees(messages=0)


def test_dask_on_a_cluster_and_a_server_that_let_nobody_else_in(way, prefect_server, tmp_path):
    pytest.importorskip("prefect_dask")
    home, listeners = tmp_path / "home", set()
    home.mkdir()
    shutil.copy(prefect_server.empty_database, home / "prefect.db")
    arguments = [*FAIRPIPE, "run", way.config(dask={"workers": 1}), "--verbose"]

    def has_ended():
        with suppress(psutil.Error):
            for each in (run := psutil.Process(process.pid), *run.children(recursive=True)):
                sockets = each.net_connections()
                listeners.update(one.laddr for one in sockets if one.status == "LISTEN")
        return process.poll() is not None

    with started(arguments, tmp_path / "log", env=environment(home)) as process:
        wait_for(has_ended)
    assert process.returncode == 1, process.log.read_text()
    way.agrees()
    assert ({each.ip for each in listeners}, len(listeners) > 2) == ({HOST}, True)
    assert set(re.findall(rf"(tcp|tls)://{HOST}", process.log.read_text())) == {"tls"}
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        # The worker reported these itself, so it had the embedded server's password.
        assert database.execute("SELECT 1 FROM task_run WHERE name LIKE 'count %'").fetchall()


def test_serve_by_schedule_and_by_event(way, prefect_server, hook, tmp_path):
    arguments = [*FAIRPIPE, "serve", way.config(trigger="everything.arrived")]
    settings = prefect_server.environment(PREFECT_RUNNER_POLL_FREQUENCY="1")

    def finished(name):
        wanted = {"flows": {"name": {"any_": [name]}}}
        runs = prefect_server.find(
            "flow_runs", deployments={"name": {"any_": ["everything"]}}, **wanted
        )
        if not runs and name == "fairpipe-gate":
            # The server takes a moment to load a new trigger, and events before then are not seen.
            prefect_server.emit("everything.arrived", {})
            time.sleep(3)
        return [run for run in runs if run["state_name"] == "Violations"]

    with started(arguments, tmp_path / "log", env=settings, cwd=tmp_path) as process:
        wait_for(lambda: "Serving;" in process.log.read_text(), process)
        runs = [wait_for(partial(finished, f"fairpipe-{f}"), process)[0] for f in ("gate", "audit")]
        way.agrees()
    due = {datetime.fromisoformat(run["expected_start_time"]) for run in runs}
    assert due <= {as_of for as_of, _ in way.new_runs()}


def test_a_worker_with_the_deployments_file_by_hand_and_by_event(way, prefect_server, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("configs", "deployments", "flows"):
        shutil.copytree(ROOT / folder, checkout / folder)

    def prefect(*arguments):
        done = subprocess.run(
            [*PREFECT, *arguments],
            cwd=checkout,
            env=prefect_server.environment(),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    # A schedule that came due during the test would run in the worker too.
    file = checkout / "deployments/prefect.yaml"
    file.write_text(file.read_text().replace("timezone: UTC", "active: false"))
    template = ProcessWorker.get_default_base_job_template()
    pool = {"name": "fairpipe", "type": "process", "base_job_template": template}
    prefect_server.post("work_pools/", pool)
    prefect("deploy", "--all", "--prefect-file", "deployments/prefect.yaml")
    deployed = prefect_server.find("deployments", work_pools={"name": {"any_": ["fairpipe"]}})
    ids = {each["name"]: each["id"] for each in deployed}
    assert set(ids) == {each["name"] for each in yaml.safe_load(file.read_text())["deployments"]}

    due = {"type": "SCHEDULED", "state_details": {"scheduled_time": way.as_of.isoformat()}}
    late = {"parameters": {"config": str(way.config())}, "state": due}
    prefect_server.post(f"deployments/{ids['demo']}/create_flow_run", late)
    candidates = checkout / "audits/.retraining/candidates"
    candidates.mkdir(parents=True)
    shutil.copy(checkout / "configs/data/loans.csv", candidates / "7.csv")

    def is_started():
        if not (runs := prefect_server.runs_of("retraining")):
            prefect_server.emit("model.trained", {"source": "7.csv"})
            time.sleep(3)
        return runs

    wait_for(is_started)
    log = prefect("worker", "start", "--pool=fairpipe", "--run-once")
    assert [as_of for as_of, _ in way.new_runs()] == [way.as_of], log
    way.agrees()
    assert "Violations" in [run["state_name"] for run in prefect_server.runs_of("retraining")], log
    assert runs_in(checkout / "audits", "retraining")
    assert not (checkout / "audits/retraining/latest.json").exists()
