"""Copying a run's suites into a team's own Great Expectations project."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fairpipe.publishing.gx.context import own_context, without_progress_bars
from fairpipe.publishing.gx.suite import TABLE
from fairpipe.store import Store

PROJECT_FILE = "great_expectations.yml"
SOURCE = "fairpipe"


def add_to_project(
    folder: Path,
    audit: str,
    run_id: str,
    run: Path | str,
    as_of: datetime,
    files: Mapping[str, bytes],
) -> None:
    """Replace the audit's suites, run its checkpoint, and update the Data Docs.

    A project that does not exist is made. Nothing of the team's is changed.
    """
    folder = folder.resolve()
    places = (folder, folder / "gx", folder / "great_expectations")
    home = next((place for place in places if (place / PROJECT_FILE).is_file()), folder / "gx")
    name, store = project_name(audit), Store(home / "uncommitted")
    with store.lock("fairpipe"), own_context(home) as context:
        import great_expectations as gx

        store.write(f"fairpipe/{name}.arrow", files[TABLE])
        table = home / "uncommitted" / "fairpipe" / f"{name}.arrow"
        batch = _batch_definition(context, name, table, home.parent)
        note = _note(context, home, run_id, run)
        checkpoints = []
        for title, file in {name: "suite.json", f"{name}-advisory": "advisory_suite.json"}.items():
            if file in files:
                suite = gx.ExpectationSuite(
                    **(json.loads(files[file]) | {"name": title, "notes": note})
                )
                checkpoints.append(_checkpoint(context, batch, suite))
            else:
                _forget(context, title)
        # Great Expectations starts a relative path from the working folder. This is not saved.
        context.data_sources.get(SOURCE).get_asset(name).path = os.path.relpath(table.resolve())
        with without_progress_bars(context):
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


def _batch_definition(context: Any, name: str, table: Path, root: Path) -> Any:
    """The project names its table from its root, so that it can be moved or cloned."""
    try:
        source = context.data_sources.get(SOURCE)
    except KeyError:
        source = context.data_sources.add_pandas(SOURCE)
    path = table.relative_to(root).as_posix()
    if name not in source.get_asset_names():
        asset = source.add_feather_asset(name, path=path)
        return asset.add_batch_definition_whole_dataframe("latest")
    # A team may want an absolute path, to run its checkpoints from any folder.
    if (root / source.get_asset(name).path).resolve() != table.resolve():
        source.get_asset(name).path = path
        source = context.update_datasource(source)
    return source.get_asset(name).get_batch_definition("latest")


def _note(context: Any, home: Path, run_id: str, run: Path | str) -> str:
    """Markdown for the suite's page in the Data Docs, to which each result's page leads."""
    stores = (site.get("store_backend", {}) for site in context.list_data_docs_sites().values())
    site = next(filter(None, (store.get("base_directory") for store in stores)), None)
    if site is None or not isinstance(run, Path):
        return f"The report of the run {run_id} is at {quote(f'{run}/report.html', safe=':/')}."
    page = (home / site / "expectations").resolve()
    report, index = (
        quote(os.fsencode(Path(os.path.relpath(file.resolve(), page)).as_posix()))
        for file in (run / "report.html", run.parent / "index.html")
    )
    return f"See [the report of the run {run_id}]({report}), or [those of all runs]({index})."
