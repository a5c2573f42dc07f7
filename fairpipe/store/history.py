"""An audit's verdicts and statistics, run after run, from the published Arrow files."""

from collections.abc import Sequence
from datetime import UTC

import numpy as np
import polars as pl
import pyarrow as pa

from fairpipe.base.errors import InputError
from fairpipe.base.wording import choices, did_you_mean, some
from fairpipe.statel.presets import ALIASES
from fairpipe.store.manifest import RunSummary
from fairpipe.store.run import Run
from fairpipe.store.store import Store


def listed_runs(store: Store, name: str, *, everything: bool = False) -> list[RunSummary]:
    """Oldest first: for each as-of time the last run, or with `everything` also its reruns and
    the runs that are no part of history."""
    runs = store.runs(name)
    if not runs:
        hint = did_you_mean(name, store.audits()) or "; `fairpipe run` publishes one"
        raise InputError(f"{store.address()} holds no run of {name!r}{hint}")
    if everything:
        return runs
    history = [*{run.as_of: run for run in runs if run.is_history}.values()]
    if not history:
        raise InputError(
            f"{store.address(name)} holds only candidates' or future runs; --all lists them"
        )
    return history


def verdict_history(store: Store, runs: Sequence[RunSummary], check: str | None) -> pl.DataFrame:
    return _only(_stacked(store, runs, "verdicts"), "check", check)


def statistic_history(
    store: Store, runs: Sequence[RunSummary], statistic: str, by: Sequence[str] = ()
) -> pl.DataFrame:
    """In the source world, overall or by one of the config's groups."""
    is_wanted = pl.col("world") == ""
    table = _stacked(store, runs, "statistics", is_wanted)
    table = _only(table, "statistic", ALIASES.get(statistic, statistic))
    found = table.filter(pl.col("by") == pl.lit(list(by), pl.List(pl.String)))
    if found.is_empty():
        known = table["by"].list.join(" ").unique(maintain_order=True).to_list()
        groups = some([each for each in known if each]) or "none"
        raise InputError(f"no run has statistics by {' '.join(by)}; the groups are: {groups}")
    return found.drop("world")


def _stacked(
    store: Store, runs: Sequence[RunSummary], name: str, is_wanted: pl.Expr | bool = True
) -> pl.DataFrame:
    # Each call of Polars costs more than a run's small table does, so it gets them all as one.
    tables = [_arrow(store.open(run.name, run.run_id), f"{name}.arrow") for run in runs]
    stacked = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
    about = pl.DataFrame(
        {
            "as_of": [run.as_of.astimezone(UTC).isoformat() for run in runs],
            "run_id": [run.run_id for run in runs],
            "is_candidate": [run.is_candidate for run in runs],
            "passed": [run.passed for run in runs],
            "model": [run.label for run in runs],
        }
    )
    rows = about[np.repeat(np.arange(len(runs)), [len(table) for table in tables])]
    return rows.hstack(pl.DataFrame(stacked).drop("audit", *about.columns, strict=False)).filter(
        is_wanted
    )


def _arrow(run: Run, file: str) -> pa.Table:
    try:
        return pa.ipc.open_file(run.read(file)).read_all()
    except (pa.ArrowException, OSError):
        raise run.damaged(file, "is not an Arrow file") from None


def _only(table: pl.DataFrame, column: str, name: str | None) -> pl.DataFrame:
    if name is None:
        return table
    known = table[column].unique(maintain_order=True).to_list()
    if name not in known:
        hint = choices(name, known, most=30)
        raise InputError(f"no run has the {column} {name!r}{hint}")
    return table.filter(pl.col(column) == name)
