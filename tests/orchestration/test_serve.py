"""`fairpipe serve` as a process, outside the checkout."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from prefect import flow

from fairpipe import tasks
from tests.support import prefect_server as servers
from tests.support import receivers
from tests.support.prefect_server import PATIENCE, started, wait_for
from tests.support.small_audits import FAIRPIPE, published, write_audit, write_rows

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two audits: a gate, and one that is killed as it runs."""
    server, folder = servers.started_server(), tmp_path_factory.mktemp("served")
    gate, doomed = (f"{name}-{uuid4().hex[:6]}" for name in ("gate", "doomed"))
    notify = {"webhook_env": "HOOK"}
    write_audit(folder, gate, trigger={"event": f"{gate}.trained", "root": "inbox"}, notify=notify)
    (folder / "own.py").write_text("import os\ndef die(rows):\n    os.kill(os.getpid(), 9)\n")
    write_audit(folder, doomed, trigger=doomed, prepare=[{"python": "own:die"}], notify=notify)
    with receivers.webhook() as hook:
        settings = server.environment(HOOK=hook.address, PREFECT_RUNNER_POLL_FREQUENCY="1")
        command = [*FAIRPIPE, "serve", folder, "--jobs=2"]
        with started(command, folder / "log", env=settings, cwd=folder) as process:
            wait_for(lambda: "Serving;" in process.log.read_text(), process)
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
    assert run["parameters"] == {"config": config, "source": "", "tags": "{}"}
