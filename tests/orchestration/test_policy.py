"""A shared policy in the flow: its channels, its links, and nothing from the environment."""

import json

import pytest
import yaml

from fairpipe import audit_flow
from tests.support.prefect_server import wait_for
from tests.support.small_audits import write_audit, write_rows

SECRET = "k3y-0f-the-vault"


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.setenv("VAULT", str(tmp_path / SECRET))
    write_rows(tmp_path / SECRET / "rows.csv", fair=False)
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump({"notify": {"webhook_env": "HOOK"}}))
    usual = {"extends": "policy.yaml", "source": "${VAULT}/rows.csv", "output": "${VAULT}/out"}

    def run(name, **keys):
        return audit_flow(write_audit(tmp_path, name, **usual | keys), return_state=True)

    return run


def test_a_message_links_to_where_the_report_is_served(tmp_path, hook, prefect_server, audit):
    audit("a b", report_url="https://audits.example.org/fair/")
    (run,) = (tmp_path / SECRET / "out/a b").glob("2*")
    (message,) = hook.messages
    assert message["report"] == f"https://audits.example.org/fair/a%20b/{run.name}/report.html"
    assert message["report"] in message["text"]


def test_no_message_or_record_holds_a_value(hook, prefect_server, audit, caplog):
    endings = {
        "fails": ({}, "Violations"),
        "no-file": ({"source": "${VAULT}/gone.csv"}, "BadInput"),
        "no-folder": ({"output": "${VAULT}/rows.csv/out"}, None),
        "unset": ({"source": "${FAIRPIPE_UNSET}"}, "BadInput"),
    }
    records = []
    for name, (keys, ending) in endings.items():
        state = audit(name, **keys)
        assert state.name == ending or (ending is None and state.is_failed())
        run_id = state.state_details.flow_run_id
        records += prefect_server.finished_tasks(run_id, "notify")
        wait_for(lambda run_id=run_id: prefect_server.of_run("logs", run_id))
        records += [prefect_server.of_run(k, run_id) for k in ("logs", "artifacts", "flow_runs")]
        records += prefect_server.post("events/filter", {"limit": 50})["events"]
    assert [message["audit"] for message in hook.messages] == [*endings]
    assert hook.messages[0]["report"].startswith("${VAULT}/out/fails/")
    assert "FAIRPIPE_UNSET is not set" in hook.messages[-1]["text"]
    assert SECRET not in json.dumps([hook.messages, records]) + caplog.text
