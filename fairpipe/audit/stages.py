"""An audit's stages in their order. Each takes what the one before it gives."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import polars as pl

from fairpipe.audit.advice import advice
from fairpipe.audit.aggregation import Aggregates, aggregated
from fairpipe.audit.causes.explaining import explained
from fairpipe.audit.doubts import doubts
from fairpipe.audit.engines import engine_for, prepare_engine
from fairpipe.audit.guarding import Guarded
from fairpipe.audit.guarding import guard as guard
from fairpipe.audit.plan import Plan
from fairpipe.audit.planning import Datasets, planned
from fairpipe.audit.profiles import profile_tables
from fairpipe.audit.refusals import refuse_unawaited, refuse_unsound
from fairpipe.audit.result import Result, Screened
from fairpipe.audit.withheld_cubes import small_worlds
from fairpipe.audit.withholding import Screen
from fairpipe.base.environment import hidden
from fairpipe.base.errors import (
    ColumnTypeError,
    InputError,
    naming,
    without_query_plan,
)
from fairpipe.base.notices import Notice, notice
from fairpipe.checks.accounting import Accounts
from fairpipe.checks.guards import verdict_of
from fairpipe.checks.previous import judged
from fairpipe.checks.structure import CubeStructure
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs, open_inputs
from fairpipe.data.sources import Databases
from fairpipe.engines.polars.chunks import READ_FAULTS
from fairpipe.engines.polars.engine import Workers
from fairpipe.metrics.table import statistics_table
from fairpipe.statel.scope import scope_id
from fairpipe.statistics.device import choose_device

MAX_WARNINGS = 500


class Statistics:
    """The table of all statistics, and cubes that hold the estimate of every check's terms."""

    def __init__(self, aggregates: Aggregates, table: pl.DataFrame) -> None:
        self.aggregates, self.table = aggregates, table


def run(plan: Plan) -> Result:
    """All stages, in this process."""
    with closing(databases := Databases()):
        aggregates = aggregate(_opened(plan, databases))
    return judge(estimate(aggregates), guard(aggregates))


def load(plan: Plan) -> Dataset:
    """Open the source and check its columns. No row is read."""
    # The next task may start late, or never, and must not find a transaction left open.
    with closing(databases := Databases()):
        return _opened(plan, databases)


def _opened(plan: Plan, databases: Databases) -> Dataset:
    databases.keep_rows = plan.config.engine == "sql"
    with _timed(plan, "load"):
        plan.confirm_own_history()
        choose_device(plan.device, work=0)
        refuse_unsound(plan.config)
        plan.custom  # noqa: B018 (a mistake in one shows now)
        related = {name: r.sources for name, r in plan.usage.relations.items() if r.sources}
        spec = plan.other_source or plan.config.source
        inputs = open_inputs(plan, spec, plan.data, related, plan.usage.required, databases)
        refuse_unawaited(plan, inputs)
        prepare_engine(plan, inputs)
        return Dataset(inputs)


def transformations(source: Dataset) -> list[Dataset]:
    """The worlds that the checks reach by a Δ_T, each after its parent."""
    planner = planned(plan_of(source).config, source.inputs.files)
    return [*Datasets(source).transformed(planner)]


def transform(dataset: Dataset) -> Dataset:
    """One Δ_T. Steps that treat each row alone are only checked here, and run in the read."""
    with _timed(plan_of(dataset), "read"):
        try:
            dataset.outline  # noqa: B018
        except READ_FAULTS as error:
            dataset.inputs.confirm_unchanged()
            # The read meets it again, and tries other types.
            if not _may_be_about_types(error):
                dataset.inputs.close()
                raise
    return dataset


def aggregate(source: Dataset, *built: Dataset, workers: Workers | None = None) -> Aggregates:
    """Count each world that the checks need, building those that are not given."""
    plan = plan_of(source)
    with _timed(plan, "read"), closing(source.inputs):
        while True:
            try:
                engine = engine_for(plan, source.inputs, workers)
                aggregates = aggregated(plan, engine, source, built)
                source.inputs.confirm_unchanged()
                return aggregates
            except READ_FAULTS as error:
                source, built = Dataset(_reconsidered(source.inputs, error)), ()


def estimate(aggregates: Aggregates) -> Statistics:
    cubes, planner = aggregates.cubes, aggregates.planner
    with _timed(aggregates.plan, "statistics"):
        table = statistics_table(cubes, planner.reported)
        for check, uses in planner.estimated.items():
            with naming(f"check {check!r}"):
                for scope, term in uses:
                    cubes.estimate(scope, term)
        return Statistics(aggregates, table)


def judge(statistics: Statistics, guarded: Guarded) -> Result:
    aggregates, table = statistics.aggregates, statistics.table
    plan, cubes, planner = aggregates.plan, aggregates.cubes, aggregates.planner
    config = plan.config
    with _timed(plan, "checks"):
        notices = [*aggregates.notices, *guarded.notices]
        notices += [*advice(config, cubes, planner), *doubts(plan.usage, cubes, planner)]
        structure = CubeStructure(config, cubes, plan.as_of)
        accounts = Accounts(cubes, planner, guarded.tripped)
        verdicts = [
            accounts.settled(check, judged(check, structure, planner.recalled))
            for check in config.checks
        ]
        verdicts = [
            accounts.waived(*each, plan.as_of) for each in zip(config.checks, verdicts, strict=True)
        ]
        verdicts += (verdict_of(guard) for guard in guarded.tripped if guard.check is None)
        tables = profile_tables(config, cubes, plan.as_of)
        tables["coverage"] = accounts.table(config.checks)
        notices += cubes.notices
        screen, count = Screen(config, cubes, plan.as_of), len(config.checks)
        shown = [
            screen.verdict(*each, planner, guarded.tripped)
            for each in zip(config.checks, verdicts, strict=False)
        ]
        for each in (verdicts, shown):
            each[:count] = map(partial(explained, cubes, plan.as_of), config.checks, each)
        screened = Screened(
            [*shown, *verdicts[count:]],
            [hidden(text, plan.environment) for text in _worded(screen.notices(notices, planner))],
            [*map(scope_id, small_worlds(cubes, planner, config.least_published))],
        )
        worlds = {name: world.public() for name, world in cubes.worlds.items()}
        aggregates.inputs.confirm_unchanged()
    result = Result(
        name=config.name,
        rows=cubes.rows,
        verdicts=verdicts,
        statistics_frame=table,
        warnings=_worded(notices),
        plan=replace(plan, data=None),
        cubes=cubes.with_worlds(worlds),
        guards=guarded.tripped,
        inputs=[part for source in aggregates.inputs.sources for part in source.parts],
        tables=tables,
        seconds=dict(plan.seconds),
        screened=screened,
    )
    return result.shared() if config.withhold_under else result


def plan_of(dataset: Dataset) -> Plan:
    plan = dataset.inputs.job
    assert isinstance(plan, Plan)
    return plan


def _worded(notices: list[Notice]) -> list[str]:
    texts = [*dict.fromkeys(map(str, notices))]
    if len(texts) > MAX_WARNINGS:
        texts[MAX_WARNINGS:] = [str(notice("more_warnings", count=len(texts) - MAX_WARNINGS))]
    return texts


def _reconsidered(inputs: Inputs, error: BaseException) -> Inputs:
    """Types come from a sample, so a read that fails may only have met a later surprise."""
    # Half a row of a growing file looks like a missing value.
    inputs.confirm_unchanged()
    if isinstance(error, InputError) and not _may_be_about_types(error):
        raise error
    try:
        return inputs.reconsidered(error)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as unexplained:
        reason = without_query_plan(unexplained)
        raise InputError(
            f"{inputs.source.description} cannot be audited: {reason}"
        ) from unexplained


def _may_be_about_types(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, pl.exceptions.PolarsError | ColumnTypeError)
        or _may_be_about_types(error.__cause__)
    )


@contextmanager
def _timed(plan: Plan, stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    plan.seconds[stage] = plan.seconds.get(stage, 0.0) + time.perf_counter() - start
