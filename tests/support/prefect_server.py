"""A real `prefect server` on 127.0.0.1, started once for each process, and ways to watch it."""

import atexit
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
import pytest

from tests.support.services import HOST, free_ports

PATIENCE = 900
PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
web = httpx.Client(timeout=PATIENCE, headers={"Connection": "close"})


def environment(home, **more):
    """For a process that must not see the Prefect settings of whoever runs the tests."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return kept | {"PREFECT_HOME": str(home), "DO_NOT_TRACK": "1"} | more


@contextmanager
def started(command, log, **options):
    """A process that writes to `log`, and is stopped at the end."""
    with log.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, **options)
    process.log = log
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


def wait_for(condition, process=None):
    """The condition's first true value, for as long as the process that it waits on runs."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        can_come = time.monotonic() < deadline and (process is None or process.poll() is None)
        assert can_come, process.log.read_text()[-5000:] if process else "waited in vain"
        time.sleep(0.3)
    return value


@dataclass(frozen=True)
class Server:
    api: str
    home: Path

    @property
    def empty_database(self):
        """A copy from before any run. It spares another server the migrations."""
        return self.home / "empty.db"

    def environment(self, **more):
        return environment(self.home, PREFECT_API_URL=self.api, **more)

    def post(self, path, body):
        response = web.post(f"{self.api}/{path}", json=body)
        return response.json() if response.raise_for_status().content else None

    def find(self, kind, **filters):
        return self.post(f"{kind}/filter", filters)

    def of_run(self, kind, run_id):
        """A flow run's task_runs, artifacts or logs."""
        if kind == "logs":
            return self.find(kind, logs={"flow_run_id": {"any_": [str(run_id)]}})
        return self.find(kind, flow_runs={"id": {"any_": [str(run_id)]}})

    def finished_tasks(self, run_id, last):
        """Tasks are recorded a little after they end."""

        def finished():
            tasks = self.of_run("task_runs", run_id)
            is_done = all(task["end_time"] for task in tasks)
            return tasks if is_done and any(task["name"] == last for task in tasks) else None

        return wait_for(finished)

    def runs_of(self, deployment):
        return self.find(
            "flow_runs",
            deployments={"name": {"any_": [deployment]}},
            sort="EXPECTED_START_TIME_ASC",
        )

    def emit(self, event, payload, resource="model"):
        occurred = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        body = {"id": str(uuid4()), "occurred": occurred, "event": event, "payload": payload}
        self.post("events", [body | {"resource": {"prefect.resource.id": resource}}])


def answers(address):
    try:
        return web.get(address).is_success
    except httpx.HTTPError:
        return False


@contextmanager
def running_server(home, port):
    server = Server(f"http://{HOST}:{port}/api", home)
    settings = server.environment(
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false",
        PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS="5",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
        PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL="1",
    )
    command = [*PREFECT, "server", "start", f"--host={HOST}", f"--port={port}"]
    with started(command, home / "log", env=settings, cwd=home) as process:
        wait_for(lambda: answers(f"{server.api}/health"), process)
        yield server


@cache
def started_server():
    stack = ExitStack()
    # Later than pytest's teardown, since Prefect's clients send their last events at exit.
    atexit.register(stack.close)
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    server = stack.enter_context(running_server(home, *free_ports(1)))
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        database.execute("VACUUM INTO ?", [str(server.empty_database)])
    return server


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def prefect_server():
    """The server, which flows in this process use for the length of the test."""
    import fairpipe.orchestration  # noqa: F401 (turns Prefect's usage reports off)

    # isort: split
    from prefect.settings import temporary_settings

    server = started_server()
    with temporary_settings({"api.url": server.api, "home": server.home}):
        yield server
