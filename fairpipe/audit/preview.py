"""What an audit would read, worked out from the config and the source's columns alone."""

from collections.abc import Iterator
from contextlib import closing

from fairpipe.audit.aggregation import requests_of
from fairpipe.audit.clustering import cluster_key, for_the_read
from fairpipe.audit.engines import engine_for
from fairpipe.audit.misspellings import StepNames
from fairpipe.audit.plan import Plan
from fairpipe.audit.planning import Datasets, planned
from fairpipe.audit.stages import load
from fairpipe.base.errors import naming
from fairpipe.base.wording import counted, some
from fairpipe.checks.planner import Planner
from fairpipe.cubes.specs import ColumnsSpec, Spec
from fairpipe.data.dataset import Dataset
from fairpipe.data.world import HIDDEN
from fairpipe.engines.polars.query import expressions
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import start_of


def preview(plan: Plan) -> Iterator[str]:
    config, root = plan.config, load(plan)
    source, planner, datasets = (
        root.inputs.source,
        planned(config, root.inputs.files),
        Datasets(root),
    )
    yield f"Source: {source.description} ({counted(len(source.parts), 'part')})"
    yield from (f"  column {name}: {dtype}" for name, dtype in source.schema.items())
    yield from (f"  note: {notice}" for notice in source.notices)

    reads: dict[object, list[str]] = {}
    for scope, specs in planner.specs.items():
        dataset = datasets.at(scope, planner)
        # Other steps would have to run to show their columns.
        if dataset.is_row_wise:
            with naming(f"{source.description}, {dataset.label}"):
                world = dataset.outline
                read = (
                    for_the_read(spec, (), world.roles) if isinstance(spec, ColumnsSpec) else spec
                    for spec in specs
                )
                world.frame.select(**expressions(world, filter(None, read))).collect_schema()
        steps = ", ".join(step.keyword for step in dataset.steps)
        lines = [f"{dataset.label}{steps and f' through {steps}'}: {counted(len(specs), 'cube')}"]
        lines += [f"  {text}" for text in map(_described, specs) if text]
        rows = start_of(scope).relation, start_of(scope).file
        reads.setdefault(rows if dataset.is_row_wise else scope, []).extend(lines)
    yield f"Worlds: {counted(len(reads), 'read')}"
    for number, lines in enumerate(reads.values(), start=1):
        yield f"  read {number}"
        yield from (f"    {line}" for line in lines)
    if not planner.is_complete:
        yield "  and a world for each group, where a transformation must see groups one by one"

    if source.remote is not None and config.engine != "polars":
        yield from _in_sql(plan, root, planner, datasets)

    yield "Checks:"
    yield from (f"  {check.name}: {to_text(check.outline(config))}" for check in config.checks)


def _in_sql(plan: Plan, root: Dataset, planner: Planner, datasets: Datasets) -> Iterator[str]:
    from fairpipe.engines.sql.engine import described

    worlds = [datasets.at(scope, planner) for scope in planner.specs]
    cubes = Cubes(plan.config, {}, root.inputs.files, plan.custom)
    searches = StepNames(engine_for(plan, root.inputs)).requests
    with closing(root.inputs):
        yield from described(
            root.inputs,
            worlds,
            lambda: [
                *requests_of(planner, datasets, cubes, cluster_key(plan, root.inputs)),
                *searches(datasets.transformed(planner)),
            ],
            plan.guards.calendar_spec,
        )


def _described(spec: Spec) -> str:
    if isinstance(spec, ColumnsSpec):
        held = some([field.name.rpartition(":")[2] for field in spec.columns])
        return f"each row's {held}"
    keys = [each.name.removeprefix("key:").removeprefix("row:") for each in spec.crossed]
    return f"by {some([key.removeprefix(HIDDEN) for key in keys])}" if keys else ""
