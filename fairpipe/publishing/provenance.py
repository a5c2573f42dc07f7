"""The manifest of a result: what was audited, how, and with what."""

import hashlib
import os
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from fairpipe.audit.result import Result
from fairpipe.base.environment import hidden
from fairpipe.base.errors import FairpipeError
from fairpipe.base.version import __version__
from fairpipe.config.stored import slow_digest, stored_config
from fairpipe.data.sources import Part
from fairpipe.store import Manifest, RunSummary, Store
from fairpipe.store.manifest import Input, TableEntry, VerdictSummary, run_stamp

LIBRARIES = ("polars", "torch", "numpy", "scipy", "pyarrow", "great-expectations", "prefect")
RUNS_TO_ASK = 3
"""How many of the newest runs are asked for the hashes of unchanged files."""


def run_id_of(result: Result) -> str:
    """It depends on the result alone, so a retry in any process finds the run that it wrote."""
    plan = result.plan
    inputs = [(part.name, part.fingerprint) for part in result.inputs]
    facts = (plan.as_of, plan.is_candidate, plan.config, inputs, result.verdicts, result.seconds)
    identity = hashlib.sha256(ascii((facts, plan.hashes, plan.tags)).encode())
    identity.update(result.statistics_frame.select("numerator", "denominator").write_csv().encode())
    return f"{run_stamp(plan.as_of)}-{identity.hexdigest()[:10]}"


def describe(
    result: Result,
    run_id: str,
    tables: Sequence[TableEntry],
    store: Store,
    runs: Sequence[RunSummary],
) -> Manifest:
    """Everything but the hashes of the run's files."""
    plan = result.plan
    return Manifest(
        name=result.name,
        run_id=run_id,
        as_of=plan.as_of,
        published_at=datetime.now(UTC),
        status=result.status,
        passed=result.passed,
        is_candidate=plan.is_candidate,
        rows=result.rows,
        models=plan.hashes,
        tags=dict(plan.tags),
        verdicts=tuple(VerdictSummary(**each.to_dict()) for each in result.verdicts),
        config=stored_config(plan.config, plan.environment),
        inputs=_inputs(result, _known_hashes(store, result.name, runs)),
        versions=_versions(),
        withheld_under=plan.config.least_published,
        seed=plan.config.seed,
        device=plan.device,
        seconds=result.seconds,
        warnings=tuple(result.warnings),
        tables=tuple(tables),
    )


def _known_hashes(store: Store, audit: str, runs: Sequence[RunSummary]) -> dict[Any, str]:
    known: dict[Any, str] = {}
    for run in sorted(runs, key=lambda run: run.published_at)[-RUNS_TO_ASK:]:
        with suppress(FairpipeError):
            inputs = store.open(audit, run.run_id).manifest.inputs
            known |= {(each.name, each.fingerprint): each.sha256 for each in inputs if each.sha256}
    return known


def _inputs(result: Result, known: dict[Any, str]) -> tuple[Input, ...]:
    folder = f"{result.plan.folder}{os.sep}"

    def entry(part: Part) -> Input:
        name = hidden(part.name, result.plan.environment).removeprefix(folder)
        name = name.encode(errors="backslashreplace").decode()
        remote = part.table.remote
        return Input(
            name=name,
            format=part.format,
            fingerprint=part.fingerprint,
            modified=part.modified,
            sha256=known.get((name, part.fingerprint)) or _hash_as_read(part),
            snapshot=remote and remote.snapshot,
            sql=remote and slow_digest("sql", remote.statements),
        )

    with ThreadPoolExecutor(4) as pool:
        return tuple(dict.fromkeys(pool.map(entry, result.inputs)))


def _hash_as_read(part: Part) -> str | None:
    """No hash is better than that of other bytes than were audited."""
    with suppress(FairpipeError, OSError):
        content = part.sha256()
        part.confirm_unchanged()
        return content
    return None


def _versions() -> dict[str, str]:
    versions = {"fairpipe": __version__, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
