"""Which engine counts an audit. The SQL one is imported only for a source in a database."""

from functools import partial

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.audit.planning import planned
from fairpipe.base.errors import ConfigError
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs
from fairpipe.data.world import World
from fairpipe.engines.base import Engine
from fairpipe.engines.polars.engine import PolarsEngine, Workers


def engine_for(plan: Plan, inputs: Inputs, workers: Workers | None = None) -> Engine:
    polars = PolarsEngine(plan.cache, workers)
    if inputs.source.remote is None:
        return polars
    from fairpipe.engines.sql.engine import SqlEngine

    return SqlEngine(polars, partial(_fetch_only_windows, plan, inputs))


def prepare_engine(plan: Plan, inputs: Inputs) -> None:
    """What must be settled before a step can ask for rows."""
    PolarsEngine(plan.cache).recall(inputs)
    steps = (step for each in plan.usage.step_lists.values() for step in each)
    whole = next((step for step in steps if not step.row_wise), None)
    if plan.config.engine == "sql" and inputs.source.remote is None:
        raise ConfigError(
            f"`engine: sql` needs a source in DuckDB, PostgreSQL or Spark, which "
            f"{inputs.source.description} is not; leave `engine` out"
        )
    if inputs.source.remote is not None and whole is not None:
        from fairpipe.engines.sql.engine import give_up

        if plan.config.engine == "sql":
            give_up(inputs, f"step `{whole.keyword}` needs the rows themselves")
        _fetch_only_windows(plan, inputs)


def sample_of(dataset: Dataset, rows: int, one_in: int | None = None) -> World:
    """What becomes of about so many rows: the first, or one in so many of all."""
    plan, inputs = dataset.inputs.job, dataset.inputs
    if inputs.source.remote is not None and isinstance(plan, Plan):
        from fairpipe.engines.sql.engine import sample

        most = 2 * rows if one_in else rows
        if plan.config.engine != "polars" and (found := sample(dataset, most, 1 / (one_in or 1))):
            return found
        _fetch_only_windows(plan, inputs)
    if one_in is None:
        return dataset.first(rows)
    # Not every so-manieth row, which could keep step with a pattern in them.
    return dataset.world.with_frame(dataset.frame.filter(pl.row_index().hash() % one_in == 0))


def _fetch_only_windows(plan: Plan, inputs: Inputs) -> None:
    from fairpipe.engines.sql.engine import fetch_only

    reader, planner = inputs.readers[None], planned(plan.config, inputs.files)
    # Otherwise a later round may yet ask for another window.
    if planner.is_complete:
        datasets = (Dataset(inputs, scope) for scope in planner.specs)
        fetch_only(
            reader, [reader.timeline.ticks(d.interval) for d in datasets if d.reader is reader]
        )
