"""Copying a run's suites into a team's own Great Expectations project."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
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
    places = (folder, folder / "gx", folder / "great_expectations")
    home = next((place for place in places if (place / PROJECT_FILE).is_file()), folder / "gx")
    name, store = project_name(audit), Store(home / "uncommitted")
    with store.lock("fairpipe"), own_context(home) as context:
        import great_expectations as gx

        table = f"fairpipe/{name}.arrow"
        store.write(table, files[TABLE])
        batch = _batch_definition(context, name, Path(store.address(table)))
        checkpoints = []
        for title, file in {name: "suite.json", f"{name}-advisory": "advisory_suite.json"}.items():
            if file in files:
                suite = gx.ExpectationSuite(**(json.loads(files[file]) | {"name": title}))
                checkpoints.append(_checkpoint(context, batch, suite))
            else:
                _forget(context, title)
        with _without_progress_bars(context):
            for checkpoint in checkpoints:
                checkpoint.run(run_id=gx.RunIdentifier(run_name=run_id, run_time=as_of))


def _checkpoint(context: Any, batch: Any, suite: Any) -> Any:
    import great_expectations as gx
    from great_expectations.checkpoint.actions import UpdateDataDocsAction

    name, suite = suite.name, context.suites.add_or_update(suite)
    definition = gx.ValidationDefinition(name=name, data=batch, suite=suite)
    definitions = [context.validation_definitions.add_or_update(definition)]
    actions: list[Any] = [UpdateDataDocsAction(name="update_data_docs")]
    checkpoint = gx.Checkpoint(name=name, validation_definitions=definitions, actions=actions)
    return context.checkpoints.add_or_update(checkpoint)


def _forget(context: Any, name: str) -> None:
    """An earlier run's suite would test the wrong rows of this run's table."""
    from great_expectations.exceptions.exceptions import DataContextError

    for kind in (context.checkpoints, context.validation_definitions, context.suites):
        with suppress(DataContextError):
            kind.delete(name)


def project_name(audit: str) -> str:
    """It becomes file names and unescaped links, and a dot in it would make a folder."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", audit)
    if plain != audit or audit.endswith("-advisory"):
        plain += f"-{hashlib.sha256(audit.encode()).hexdigest()[:6]}"
    return f"fairpipe-{plain}"


def _batch_definition(context: Any, name: str, table: Path) -> Any:
    try:
        source = context.data_sources.get("fairpipe")
    except KeyError:
        source = context.data_sources.add_pandas("fairpipe")
    if name not in source.get_asset_names():
        asset = source.add_feather_asset(name, path=table)
        return asset.add_batch_definition_whole_dataframe("latest")
    if Path(source.get_asset(name).path) != table:
        # The project was moved or cloned.
        source.get_asset(name).path = table
        source = context.update_datasource(source)
    return source.get_asset(name).get_batch_definition("latest")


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
