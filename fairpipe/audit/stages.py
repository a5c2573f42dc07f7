"""An audit's stages as plain functions, and the order that they run in."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from fairpipe.audit.explaining.advice import advise
from fairpipe.audit.model import Model
from fairpipe.audit.nightly.context import context_tables, in_context
from fairpipe.audit.nightly.judging import verdicts
from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.profiles import profile_tables
from fairpipe.audit.reading.aggregation import Reading, aggregate
from fairpipe.audit.reading.dataset import open_dataset
from fairpipe.audit.reading.worlds import PlannedWorld, TransformStage, Worlds, transform
from fairpipe.audit.results.result import Result
from fairpipe.audit.results.statistics_table import statistics_table
from fairpipe.audit.results.withholding import withheld
from fairpipe.data.cube import Need
from fairpipe.errors import ColumnTypeError, InputError, without_query_plan
from fairpipe.statel.scope import scope_id
from fairpipe.statistics.device import choose_device

MAX_WARNINGS = 500
_POLARS_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException
READ_FAULTS = InputError, OSError, *_POLARS_FAULTS


@dataclass(frozen=True, eq=False)
class Cubes:
    """Everything that was read, and what it was read for."""

    model: Model
    planner: Planner


def load(plan: Plan) -> PlannedWorld:
    """Open the source and check its columns. The world that comes back is still lazy."""
    choose_device(plan.device, work=0)
    for name in plan.config.statistics:
        plan.catalog.rate(name)
    return PlannedWorld(open_dataset(plan))


def compute_statistics(cubes: Cubes) -> pl.DataFrame:
    return statistics_table(cubes.model, cubes.planner.reported)


def judge(cubes: Cubes, statistics: pl.DataFrame) -> Result:
    model, config = cubes.model, cubes.model.config
    assert model.worlds is not None
    advise(model, cubes.planner)
    judged = verdicts(model)
    tables = profile_tables(model) | context_tables(model)
    sources = list(model.worlds.dataset.sources)
    for source in sources:
        source.confirm_unchanged()
    warnings = [*(note for source in sources for note in source.notes), *model.warnings]
    if len(warnings) > MAX_WARNINGS:
        more = len(warnings) - MAX_WARNINGS
        warnings[MAX_WARNINGS:] = [f"{more:,} more warnings; the evidence names every group"]
    result = Result(
        name=config.name,
        rows=int(model.view((), Need()).total("n")[0]),
        verdicts=judged,
        statistics_frame=statistics,
        warnings=warnings,
        model=Model(replace(model.plan, data=None), model.readings, model.files),
        inputs=[part for source in sources for part in source.parts],
        tables=tables,
    )
    return withheld(result, model)


@dataclass(frozen=True)
class Stages:
    """The stages as they are called: directly, or each as a task of an orchestrator."""

    load: Callable[[Plan], PlannedWorld] = load
    transform: TransformStage = transform
    aggregate: Callable[[PlannedWorld, Iterable[Need]], Reading] = aggregate
    compute_statistics: Callable[[Cubes], pl.DataFrame] = compute_statistics
    judge: Callable[[Cubes, pl.DataFrame], Result] = judge

    def read(self, source: PlannedWorld, *built: PlannedWorld) -> Cubes:
        """Read each world that the checks need, building those that are not given."""
        plan, dataset = source.plan, source.dataset
        files = {relation: list(parts) for relation, parts in dataset.files.items()}
        planner = Planner(plan.config, files)
        worlds = Worlds([source, *built], self.transform)
        readings: dict[str, Reading] = {}
        while True:
            worlds.expect(planner.carried)
            for scope, needs in planner.needs.items():
                known = readings.get(scope_id(scope))
                cubes = {} if known is None else known.cubes
                if fresh := [need for need in needs if need.id not in cubes]:
                    reading = self.aggregate(worlds[scope], fresh)
                    readings[scope_id(scope)] = replace(reading, cubes={**cubes, **reading.cubes})
            model = Model(plan, readings, files, worlds)
            if planner.is_complete:
                return Cubes(in_context(model, planner, dataset), planner)
            planner = Planner(plan.config, files, model)

    def run(self, plan: Plan) -> Result:
        seconds: dict[str, float] = {}
        with _timed(seconds, "load"):
            source = self.load(plan)
        while True:
            try:
                with _timed(seconds, "read"):
                    cubes = self.read(source)
                with _timed(seconds, "statistics"):
                    statistics = self.compute_statistics(cubes)
                with _timed(seconds, "checks"):
                    return replace(self.judge(cubes, statistics), seconds=seconds)
            except READ_FAULTS as error:
                source = reconsidered(source, error)


def reconsidered(source: PlannedWorld, error: BaseException) -> PlannedWorld:
    """Types come from a sample, so a read that fails may only have met a later surprise."""
    # Half a row of a file that is being written looks like bad input.
    for each in source.dataset.sources:
        each.confirm_unchanged()
    if isinstance(error, InputError) and not _may_be_about_types(error):
        raise error
    try:
        return PlannedWorld(source.dataset.reconsidered(error))
    except _POLARS_FAULTS as unexplained:
        reason = without_query_plan(unexplained)
        description = source.dataset.source.description
        raise InputError(f"{description} cannot be audited: {reason}") from unexplained


def _may_be_about_types(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, pl.exceptions.PolarsError | ColumnTypeError)
        or _may_be_about_types(error.__cause__)
    )


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
