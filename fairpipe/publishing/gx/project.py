"""Copying a run's suites into a team's own Great Expectations project."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from fairpipe.audit.archive import Store
from fairpipe.publishing.gx.context import own_context
from fairpipe.publishing.gx.suite import TABLE

PROJECT_FILE = "great_expectations.yml"


def add_to_project(
    folder: Path, audit: str, run_id: str, as_of: datetime, files: Mapping[str, bytes]
) -> None:
    """Replace the audit's suites, run its checkpoint, and update the Data Docs.

    A project that does not exist is made. Nothing of the team's is changed.
    """
    root = folder.parent if (folder / PROJECT_FILE).is_file() else folder
    name, store = project_name(audit), Store(root / "gx" / "uncommitted")
    with store.lock("fairpipe"), own_context(root) as context:
        import great_expectations as gx
        from great_expectations.checkpoint import UpdateDataDocsAction

        table = f"fairpipe/{name}.arrow"
        store.write(table, files[TABLE])
        batch = _batch_definition(context, name, store.address(table))
        definitions = []
        for prefix, suffix in (("", ""), ("advisory_", "-advisory")):
            if (saved := files.get(f"{prefix}suite.json")) is None:
                continue
            suite = gx.ExpectationSuite(**(json.loads(saved) | {"name": name + suffix}))
            suite = context.suites.add_or_update(suite)
            definition = gx.ValidationDefinition(name=name + suffix, data=batch, suite=suite)
            definition = context.validation_definitions.add_or_update(definition)
            actions = [UpdateDataDocsAction(name="update_data_docs")]
            definitions.append(
                gx.Checkpoint(
                    name=name + suffix, validation_definitions=[definition], actions=actions
                )
            )
        for checkpoint in map(context.checkpoints.add_or_update, definitions):
            with _without_progress_bars(context):
                checkpoint.run(run_id=gx.RunIdentifier(run_name=run_id, run_time=as_of))


def project_name(audit: str) -> str:
    """It becomes file names and unescaped links, and a dot in it would make a folder."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", audit)
    if plain != audit or audit.endswith("-advisory"):
        plain += f"-{hashlib.sha256(audit.encode()).hexdigest()[:6]}"
    return f"fairpipe-{plain}"


def _batch_definition(context: Any, name: str, table: Path | str) -> Any:
    try:
        source = context.data_sources.get("fairpipe")
    except KeyError:
        source = context.data_sources.add_pandas("fairpipe")
    if name in source.get_asset_names():
        asset = source.get_asset(name)
        if Path(asset.path) == Path(table):
            return asset.get_batch_definition("latest")
        source.delete_asset(name)
    return source.add_feather_asset(name, path=table).add_batch_definition_whole_dataframe("latest")


@contextmanager
def _without_progress_bars(context: Any) -> Iterator[None]:
    """Only while nothing is saved, or the setting would land in the team's file."""
    from great_expectations.data_context.types.base import ProgressBarsConfig

    theirs = context.variables.progress_bars
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    try:
        yield
    finally:
        context.variables.progress_bars = theirs
