"""MLflow's registry, on a real store in a folder."""

import hashlib
import json

import pytest

import fairpipe
from tests.support.models import INPUTS, LABELS, PEOPLE, gate, pipeline

pytestmark = pytest.mark.slow


def test_a_version_is_loaded_by_its_alias_and_told_its_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    import mlflow.sklearn

    client, runs = mlflow.MlflowClient(), {}
    client.create_registered_model("loans")
    models = {"champion": pipeline(), "challenger": pipeline(labels=1 - LABELS)}
    for alias, model in models.items():
        mlflow.sklearn.save_model(model, alias, pip_requirements=[], serialization_format="pickle")
        runs[alias] = client.create_run("0").info.run_id
        version = client.create_model_version("loans", (tmp_path / alias).as_uri(), runs[alias])
        client.set_registered_model_alias("loans", alias, version.version)
    config = gate(transforms={"champion": [{"predict": "old"}]}, output="out")
    config["models"] = {
        "new": {"path": "models:/loans@challenger"},
        "old": {"path": "models:/loans/1"},
    }
    config["checks"] = [{"name": "c", "no_worse": "accuracy"}]

    result = fairpipe.check(config, PEOPLE)
    old, new = (model.score(INPUTS, LABELS) for model in models.values())
    assert result.verdicts[0].value == pytest.approx(new - old)
    client.set_registered_model_alias("loans", "challenger", 1)
    run = fairpipe.publish(result)

    told = [client.get_model_version("loans", n).tags.get("fairpipe.test.passed") for n in (1, 2)]
    assert told == [None, "false"]
    (report,) = client.list_artifacts(runs["challenger"], "fairpipe.test")
    assert report.file_size == (run / "report.html").stat().st_size
    manifest = json.loads((run / "manifest.json").read_text())
    pickled = (tmp_path / "challenger/model.pkl").read_bytes()
    assert manifest["models"]["new"] == hashlib.sha256(pickled).hexdigest()
    assert manifest["is_candidate"]
    with pytest.raises(fairpipe.InputError, match=r"loading models:/loans@absent from MLflow"):
        fairpipe.check(config, PEOPLE, models={"new": "models:/loans@absent"})
