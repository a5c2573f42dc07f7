"""`fairpipe serve` as a process, outside the checkout."""

import json
import re
import shutil
import signal
from datetime import datetime
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from prefect import flow

from fairpipe import tasks
from fairpipe.audit.archive import Store
from fairpipe.orchestration.flow import gate_flow
from tests.support import prefect_server as servers
from tests.support import receivers
from tests.support.prefect_server import PATIENCE, environment, started, wait_for, web
from tests.support.services import HOST
from tests.support.small_audits import FAIRPIPE, published, write_audit, write_rows


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Three audits: one due every minute, a gate, and one that is killed as it runs."""
    server, folder = servers.started_server(), tmp_path_factory.mktemp("served")
    due, gate, doomed = (f"{name}-{uuid4().hex[:6]}" for name in ("due", "gate", "doomed"))
    notify = {"webhook_env": "HOOK"}
    write_audit(
        folder, due, schedule={"cron": "* * * * *", "timezone": "Asia/Kolkata"}, output=None
    )
    write_audit(folder, gate, trigger={"event": f"{gate}.trained", "root": "inbox"}, notify=notify)
    (folder / "own.py").write_text("import os\ndef die(rows):\n    os.kill(os.getpid(), 9)\n")
    write_audit(folder, doomed, trigger=doomed, prepare=[{"python": "own:die"}], notify=notify)
    with receivers.webhook() as hook:
        settings = server.environment(HOOK=hook.address, PREFECT_RUNNER_POLL_FREQUENCY="1")
        command = [*FAIRPIPE, "serve", folder, "--jobs=2"]
        with started(command, folder / "log", env=settings, cwd=folder) as process:
            wait_for(lambda: "Serving" in process.log.read_text(), process)
            yield SimpleNamespace(**locals())
    assert receivers.TOKEN not in process.log.read_text()


def messages(served, audit):
    return [message for message in served.hook.messages if message["audit"] == audit]


def test_an_event_starts_the_gate_on_the_data_that_it_names(served, prefect_server, monkeypatch):
    candidate = write_rows(served.folder / "inbox/7/R&D {{ 1 }} 'new'.csv", fair=False)
    # A relative path is the caller's, though the root holds an older file of that name.
    write_rows(served.folder / "inbox" / candidate.name, fair=True)
    monkeypatch.chdir(candidate.parent)

    @flow
    def training():
        return tasks.ask_gate(
            served.folder / f"{served.gate}.yaml", candidate.name, timeout=PATIENCE
        )

    assert training() is False
    (run,) = published(served.folder, served.gate)
    assert not (run.parent / "latest.json").exists()
    assert [(m["state"], m["source"]) for m in messages(served, served.gate)] == [
        ("Violations", str(candidate))
    ]


def test_an_event_sets_nothing_but_the_source_and_a_killed_run_is_reported(served):
    served.server.emit(served.doomed, {"config": "other.yaml", "output": "elsewhere"})
    (message,) = wait_for(lambda: messages(served, served.doomed), served.process)
    assert (message["state"], "crashed" in message["text"]) == ("Error", True)
    (run,) = served.server.runs_of(served.doomed)
    assert run["state_name"] == "Crashed"
    config = str(served.folder / f"{served.doomed}.yaml")
    assert run["parameters"] == {"config": config, "source": ""}


def test_a_schedule_fires_and_the_run_is_as_of_the_time_that_it_was_due(served):
    def completed():
        return [
            run for run in served.server.runs_of(served.due) if run["state_name"] == "Completed"
        ]

    due = datetime.fromisoformat(wait_for(completed, served.process)[0]["expected_start_time"])
    assert (due.second, due.microsecond) == (0, 0)
    assert due in [run.as_of for run in Store(served.folder / "audits").runs(served.due)]

    served.process.send_signal(signal.SIGTERM)
    assert served.process.wait(PATIENCE) == 0


def test_the_gate_refuses_data_outside_its_root_and_says_so(prefect_server, tmp_path, hook):
    trigger = {"event": "new", "root": "inbox"}
    config = write_audit(tmp_path, trigger=trigger, notify={"webhook_env": "HOOK"})
    state = gate_flow(str(config), str(tmp_path / "small.csv"), return_state=True)
    assert (state.name, published(tmp_path)) == ("BadInput", [])
    assert "reaches outside" in hook.messages[0]["text"]


def test_without_a_server_it_starts_one_with_its_ui_and_ctrl_c_stops_both(tmp_path):
    config = write_audit(tmp_path, schedule="0 2 29 2 *")
    (tmp_path / "home").mkdir()
    shutil.copy(servers.started_server().empty_database, tmp_path / "home/prefect.db")
    settings = environment(
        tmp_path / "home", PREFECT_SERVER_UI_STATIC_DIRECTORY=str(tmp_path / "ui")
    )
    command = [*FAIRPIPE, "serve", config, "--port=0"]
    with started(command, tmp_path / "log", env=settings, cwd=tmp_path) as process:
        wait_for(lambda: "Serving" in process.log.read_text(), process)
        address = re.search(rf"UI is at (http://{HOST}:\d+)", process.log.read_text())[1]
        assert "<html" in web.get(address, follow_redirects=True).text
        (deployment,) = web.post(f"{address}/api/deployments/filter", json={}).json()
        assert deployment["entrypoint"] == "fairpipe.orchestration.flow.audit_flow"
        assert "0 2 29 2 *" in json.dumps(deployment["schedules"])
        (server,) = psutil.Process(process.pid).children()

        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    assert not server.is_running()
    assert "Traceback" not in process.log.read_text()
