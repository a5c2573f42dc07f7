"""What an audit would read, worked out from the config and the source's columns alone."""

from collections.abc import Iterator

from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.planning.planner import Planner
from fairpipe.audit.reading.worlds import Worlds, transform
from fairpipe.audit.stages import load
from fairpipe.data.cube import Need, rows_for
from fairpipe.errors import naming
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Transform, scope_text
from fairpipe.wording import counted, some


def preview(plan: Plan) -> Iterator[str]:
    config, root = plan.config, load(plan)
    source = root.dataset.source
    planner = Planner(config, {name: list(parts) for name, parts in root.dataset.files.items()})
    yield f"Source: {source.description} ({counted(len(source.parts), 'part')})"
    yield from (f"  column {name}: {dtype}" for name, dtype in source.schema.items())
    yield from (f"  note: {note}" for note in source.notes)

    yield f"Worlds: {counted(len(planner.needs), 'read')}"
    for scope, needs in planner.needs.items():
        names = ["prepare", *(move.name for move in scope if isinstance(move, Transform))]
        steps = [step for name in names for step in config.step_lists[name]]
        # Other steps would have to run to show their columns.
        if all(step.row_wise and not step.scores_with for step in steps):
            worlds = Worlds([root], transform)
            worlds.expect(planner.carried)
            with naming(f"{source.description}, {worlds[scope].label}"):
                rows_for(worlds[scope].world, needs).collect_schema()
        through = f" through {', '.join(step.keyword for step in steps)}" if steps else ""
        yield f"  {scope_text(scope) or 'source'}{through}: {counted(len(needs), 'cube')}"
        yield from (f"    {_crossing(need)}" for need in needs if need.dimensions)
    if not planner.is_complete:
        yield "  and a world for each group, where a transformation must see groups one by one"

    yield "Checks:"
    yield from (f"  {check.name}: {to_text(check.outline(config))}" for check in config.checks)


def _crossing(need: Need) -> str:
    return "by " + some([key.removeprefix("key:").removeprefix("row:") for key in need.keys[:-2]])
