"""flows/"""

import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

import fairpipe
from flows import after_retraining
from flows import retrain as fitted_models
from flows.backfill import backfill
from flows.nightly import nightly
from tests.support.loan_book import runs_in
from tests.support.small_audits import published, write_audit

pytestmark = pytest.mark.usefixtures("prefect_server")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkout(tmp_path):
    for folder in ("configs", "deployments", "flows"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def test_nightly_goes_on_past_a_broken_audit_and_makes_one_digest(prefect_server, tmp_path, hook):
    (tmp_path / "broken.yaml").write_text("name: [")
    write_audit(tmp_path, "fair")
    write_audit(tmp_path, "unfair", fair=False)
    state = nightly(str(tmp_path), notify={"webhook_env": "HOOK"}, return_state=True)
    assert (state.name, state.message) == ("Incomplete", "could not finish: broken.yaml")
    assert [len(published(tmp_path, name)) for name in ("fair", "unfair")] == [1, 1]
    (digest,) = prefect_server.of_run("artifacts", state.state_details.flow_run_id)
    for row in ("broken.yaml | BadInput", "fair.yaml | Completed", "unfair.yaml | Violations"):
        assert f"| {row} |" in digest["data"]
    assert [message["subject"] for message in hook.messages] == ["fairpipe nightly: 1 of 3 passed"]


def test_nightly_audits_neither_of_two_configs_with_one_name(tmp_path):
    (tmp_path / "copy.yml").write_text(write_audit(tmp_path).read_text())
    write_audit(tmp_path, "other")
    state = nightly(str(tmp_path), return_state=True)
    assert (state.name, state.message) == ("Incomplete", "could not finish: copy.yml, small.yaml")
    assert [len(published(tmp_path, name)) for name in ("small", "other")] == [0, 1]


def test_nightly_does_not_pass_on_an_empty_folder(tmp_path):
    assert nightly(str(tmp_path), return_state=True).is_failed()


def test_backfill_judges_each_day_on_its_own_rows_and_pages_nobody(tmp_path, hook):
    config = write_audit(tmp_path, time="at", window="1d", notify={"webhook_env": "HOOK"})
    rows = [
        f"2020-01-0{day}T12:00,{group},{int(day == 1 or group == 'a')},1"
        for day in (1, 2)
        for group in "ab"
    ]
    (tmp_path / "small.csv").write_text("\n".join(["at,group,decision,outcome", *rows]))
    endings = backfill(str(config), date(2020, 1, 2), date(2020, 1, 3))
    assert endings == {"2020-01-02": "Completed", "2020-01-03": "Violations"}
    assert runs_in(tmp_path / "out", "small")[-1][0] == datetime(2020, 1, 3, tzinfo=UTC)
    assert hook.messages == []
    with pytest.raises(fairpipe.ConfigError, match="no `time` column"):
        backfill(str(write_audit(tmp_path)), date(2020, 1, 2), date(2020, 1, 3))


def test_a_retrained_model_is_promoted_only_if_it_passes(checkout, monkeypatch):
    work = checkout / after_retraining.WORK.relative_to(ROOT)
    monkeypatch.setattr(after_retraining, "GATE", checkout / "flows/gate.yaml")
    monkeypatch.setattr(after_retraining, "WORK", work)
    retrain = after_retraining.after_retraining
    assert retrain([*after_retraining.SOUND, "part_time"], "approved") == "blocked"
    assert not (work / "in_service.json").exists()
    assert retrain() == "promoted"
    assert "part_time" not in (work / "in_service.json").read_text()


def test_a_fitted_model_is_promoted_only_if_it_passes_and_differs(checkout, monkeypatch):
    monkeypatch.setattr(fitted_models, "GATE", checkout / "flows/retrain.yaml")
    monkeypatch.setattr(fitted_models, "WORK", checkout / "work")
    assert fitted_models.retrain() == "promoted"
    champion = (checkout / "work/champion.joblib").read_bytes()
    unfair = [*fitted_models.SOUND, "part_time", "sex"]
    assert fitted_models.retrain(unfair, "approved") == "blocked"
    assert fitted_models.retrain() == "unchanged"
    assert (checkout / "work/champion.joblib").read_bytes() == champion
    assert not (checkout / "audits/retrain/latest.json").exists()
