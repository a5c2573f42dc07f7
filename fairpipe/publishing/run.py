"""Publishing a result."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from math import isfinite
from pathlib import Path

from fairpipe.audit.plan import PathLike
from fairpipe.audit.result import Result
from fairpipe.audit.withheld_cubes import publishable
from fairpipe.base.environment import hidden
from fairpipe.base.errors import ConfigError, FairpipeError, PublishError
from fairpipe.base.notices import notice
from fairpipe.data.models import registry
from fairpipe.publishing.gx.project import add_to_project
from fairpipe.publishing.gx.validation import Validation, validate
from fairpipe.publishing.index import write_index
from fairpipe.publishing.provenance import describe, run_id_of
from fairpipe.publishing.report import render_report
from fairpipe.publishing.report.hiring import summary_files
from fairpipe.publishing.tables import table_files
from fairpipe.store import Manifest, RunSummary, Store
from fairpipe.store.cubes import Coefficients, StoredCubes, cube_files, split_files
from fairpipe.store.manifest import MANIFEST, REPORT, SUMMARY, is_future
from fairpipe.store.retention import prune
from fairpipe.store.run import cause_of, digest

__all__ = ["Validation", "publish", "validate", "write_run"]


def publish(result: Result, output: PathLike | None = None) -> Path | str:
    """Write the result under `output`, a folder or s3:// address; by default, the config's.

    Sets and returns `result.run_dir`. Publishing one result twice gives one run.
    """
    return write_run(result, validate(result), output)


def write_run(result: Result, validation: Validation, output: PathLike | None = None) -> Path | str:
    """The second half of `publish`. After a PublishError it can be called again."""
    plan = result.plan
    store = Store(plan.output(output))
    run_id = run_id_of(result)
    try:
        if store.has(result.name, run_id):
            store.add(result.name, run_id, {})
        else:
            cubes, private = _cube_files(result)
            files = _files(result.shared(), validation.files | cubes, store, run_id)
            store.add(result.name, run_id, files, private)
    except ConfigError:
        raise
    except (OSError, FairpipeError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else error
        raise PublishError(
            f"the audit finished ({result.status}), but it could not be published to "
            f"{store.address(result.name)}: {cause}"
        ) from error
    result.run_dir = store.address(result.name, run_id)
    shown = hidden(str(result.run_dir), plan.environment)
    if is_future(plan.as_of, datetime.now(UTC)):
        notice("future_run", as_of=plan.as_of).log()

    if (retention := plan.config.retention) is not None:
        with _keeping_the_run("old runs were not removed"):
            prune(
                store, result.name, retention, plan.as_of, plan.config.zone, plan.config.pinned_run
            )
    with _keeping_the_run("the index page was not updated"), store.lock():
        write_index(store)
    if (project := plan.config.great_expectations) is not None:
        with _keeping_the_run(f"the Great Expectations project {project} was not updated"):
            folder, latest = plan.folder / project.expanduser(), store.latest(result.name)
            if plan.is_candidate or (latest is not None and latest.run_id == run_id):
                # A candidate has suites of its own, so that the audit's stay its latest run's.
                name = result.name + "-candidate" * plan.is_candidate
                run = result.run_dir if shown == str(result.run_dir) else shown
                add_to_project(folder, name, run_id, run, result.as_of, validation.files)
    if plan.audited and (version := plan.audited.version):
        with _keeping_the_run("its verdict was not logged to MLflow"):
            facts = {"passed": str(result.passed).lower(), "run": shown}
            report = store.open(result.name, run_id).read(REPORT)
            registry.log(version, result.name, facts, report)
    return result.run_dir


def _files(result: Result, others: dict[str, bytes], store: Store, run_id: str) -> dict[str, bytes]:
    runs = store.runs(result.name)
    tables, files = table_files(result, run_id)
    manifest = describe(result, run_id, tables, store, runs)
    earlier = [run for run in runs if run.is_history and run.as_of < result.as_of]
    files |= others
    files[SUMMARY] = manifest.summary.to_bytes()
    files[REPORT] = _report(result, manifest, earlier).encode()
    files |= summary_files(result, manifest)
    hashes = {name: digest(content) for name, content in sorted(files.items())}
    return files | {MANIFEST: manifest.model_copy(update={"files": hashes}).to_bytes()}


def _cube_files(result: Result) -> tuple[dict[str, bytes], bytes | None]:
    """Those of the run, and its private one."""
    statistics = {
        name: Coefficients(**asdict(sums))
        if sums and all(map(isfinite, (*sums.numerator, *sums.denominator)))
        else None
        for name, sums in result.cubes.custom.items()
    }
    cubes, config = result.cubes, result.plan.config
    whole = StoredCubes(cubes.worlds, cubes.files, statistics, result.guards)
    small = () if result.screened is None else result.screened.small_worlds
    published = publishable(cubes.worlds, config, small)
    if config.withhold_under:
        return cube_files(replace(whole, worlds=published)), None
    return split_files(whole, published)


def _report(result: Result, manifest: Manifest, earlier: list[RunSummary]) -> str:
    """A chart that cannot be drawn must not cost the night its evidence."""
    with _keeping_the_run("its report shows only the verdicts"):
        return render_report(result, manifest, earlier)
    return (
        f'<!doctype html><meta charset="utf-8"><title>{html.escape(result.name)}</title>'
        "<p>The full report could not be drawn. The other files of this run are whole.</p>"
        f"<pre>{html.escape(repr(result))}</pre>"
    )


@contextmanager
def _keeping_the_run(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = cause_of(error) if isinstance(error, OSError) else error
        notice("published_but", consequence=consequence, cause=cause).log()
