"""MLflow's model registry: loading a version, and telling it the verdict."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fairpipe.base.errors import InputError
from fairpipe.base.wording import some
from fairpipe.data.imports import users_code
from fairpipe.data.sources.extras import driver

SCHEME = "models:/"
_ADDRESS = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/@]+)|/(?P<number>\d+))")
_FLAVOURS = ("sklearn", "xgboost", "lightgbm", "pytorch")


class Version(NamedTuple):
    name: str
    number: str
    run_id: str | None


def load(address: str) -> tuple[Any, str, Version]:
    """The model, the SHA-256 of its file, and the version that the address stands for just now."""
    if (parts := _ADDRESS.fullmatch(address)) is None:
        raise InputError(f"{address} must be like models:/loans@challenger or models:/loans/7")
    mlflow = _mlflow()
    with users_code(f"loading {address} from MLflow"), tempfile.TemporaryDirectory() as folder:
        client = mlflow.MlflowClient()
        if parts["alias"]:
            found = client.get_model_version_by_alias(parts["name"], parts["alias"])
        else:
            found = client.get_model_version(parts["name"], parts["number"])
        # An alias can move, so the number is what is loaded and later told.
        version = Version(found.name, str(found.version), found.run_id or None)
        pinned = f"{SCHEME}{version.name}/{version.number}"
        local = mlflow.artifacts.download_artifacts(pinned, dst_path=folder)
        flavours = import_module("mlflow.models").Model.load(local).flavors
        if (flavour := next((each for each in _FLAVOURS if each in flavours), None)) is None:
            raise InputError(
                f"{address} has the flavours {some([*flavours])}; use one of {some(_FLAVOURS)}"
            )
        entry = flavours[flavour]
        stored = Path(local, entry.get("pickled_model") or entry.get("model_data") or entry["data"])
        digest = hashlib.sha256()
        for file in filter(Path.is_file, [stored, *sorted(stored.rglob("*"))]):
            digest.update(file.read_bytes())
        return import_module(f"mlflow.{flavour}").load_model(local), digest.hexdigest(), version


def log(version: Version, audit: str, facts: Mapping[str, str], report: bytes) -> None:
    """Tag the version and its run with the facts, and add the report to that run."""
    client, prefix = _mlflow().MlflowClient(), "fairpipe." + re.sub(r"[^\w-]", "-", audit)
    for key, value in facts.items():
        client.set_model_version_tag(version.name, version.number, f"{prefix}.{key}", value)
        if version.run_id:
            client.set_tag(version.run_id, f"{prefix}.{key}", value)
    if version.run_id:
        client.log_text(version.run_id, report.decode(), f"{prefix}/report.html")


def _mlflow() -> Any:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    # By default a server that is down holds the audit up for a quarter of an hour.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    return driver("mlflow", "mlflow", "a models:/ address")
