"""Fitted models in the flow."""

import json
import pkgutil

import joblib
import pytest
from prefect.client.orchestration import get_client

from fairpipe import InputError, audit_flow
from tests.support.models import LABELS, PEOPLE, gate, pipeline
from tests.support.small_audits import write_audit, write_rows

pytestmark = pytest.mark.usefixtures("prefect_server")
ENTRYPOINT = "fairpipe.orchestration.flow.gate_flow"


@pytest.fixture
def config(tmp_path):
    PEOPLE.write_parquet(source := tmp_path / "rows.parquet")
    return gate("accuracy > 0.8", source=str(source), output=str(tmp_path / "out"))


def test_a_blocked_models_run_is_a_failed_one_that_bears_its_name(config):
    given = {"models": {"new": pipeline(labels=1 - LABELS)}, "tags": {"version": 7}}
    result = audit_flow(config, **given)
    state = audit_flow(config, **given, return_state=True)
    assert (result.passed, state.name, state.is_failed()) == (False, "Violations", True)
    sha256 = json.loads((result.run_dir / "manifest.json").read_text())["models"]["new"]
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(state.state_details.flow_run_id)
    assert run.name == f"test: new {sha256[:12]}, version=7"


def test_a_changed_file_is_never_answered_from_the_cache(config, tmp_path):
    config["models"] = {"new": {"path": str(file := tmp_path / "model.joblib")}}
    passed = []
    for labels in (LABELS, 1 - LABELS):
        joblib.dump(pipeline(labels=labels), file)
        passed.append(audit_flow(config).passed)
    assert passed == [True, False]


def test_an_events_tags_reach_the_message(tmp_path, hook):
    write_rows(tmp_path / "inbox/new.csv", fair=False)
    keys = {"trigger": {"event": "new", "root": "inbox"}, "notify": {"webhook_env": "HOOK"}}
    config, on_event = str(write_audit(tmp_path, **keys)), pkgutil.resolve_name(ENTRYPOINT)
    on_event(config, "new.csv", tags='{"version": 7}')
    assert "Model: version=7" in hook.messages[0]["text"]
    with pytest.raises(InputError, match="tags must be"):
        on_event(config, "new.csv", tags='["a"]')
