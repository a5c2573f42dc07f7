"""Reading one world into its cubes."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fairpipe.audit.reading import inspection
from fairpipe.audit.reading.cache import PART, Tables, gather
from fairpipe.audit.reading.worlds import PlannedWorld
from fairpipe.data.cube import Need, add_cubes, read_cubes
from fairpipe.data.world import Attacked, Roles
from fairpipe.errors import InputError, naming

SECONDS_BETWEEN_REPORTS = 2.0
NOTES = "notes"
progress = logging.getLogger("fairpipe.progress")


@dataclass(frozen=True)
class Objection:
    """Why an audit of these rows must not pass, whatever its checks find."""

    name: str
    rule: str
    message: str
    value: float


@dataclass(frozen=True, eq=False)
class Reading:
    """All that is kept of a world. No row is in it."""

    roles: Roles
    cubes: Mapping[str, pl.DataFrame]
    """By the id of their need."""
    attacked: Attacked | None = None
    notes: tuple[str, ...] = ()
    objections: tuple[Objection, ...] = ()
    run: str | None = None
    """The earlier run that it was copied from."""


Spread = Callable[[PlannedWorld, Sequence[int], Sequence[Need]], Iterable[Reading]]
"""Gives `count_part` of each of these parts, in their order, wherever it has that done."""


def aggregate(
    planned: PlannedWorld, needs: Iterable[Need], spread: Spread | None = None
) -> Reading:
    """Read the world once, and refuse it if it cannot be audited."""
    feed, _ = planned.dataset.pieces(planned.scope)
    is_divided = feed.is_cached or (spread is not None and len(feed.source.parts) > 1)
    if is_divided and planned.is_row_wise:
        return _inspected(planned, _added_up(planned, [*needs], spread or _one_by_one))
    reading = _count(planned, None, needs)
    if is_divided:
        step = next(step.keyword for step in planned.steps if not step.row_wise)
        note = f"all files are read in full, as step {step} cannot be done for each on its own"
        reading = replace(reading, notes=(*reading.notes, note))
    return _inspected(planned, reading)


def count_part(planned: PlannedWorld, index: int, needs: Iterable[Need]) -> Reading:
    """What one part of the source adds to a row-wise world. The notes are about its file."""
    part = planned.dataset.pieces(planned.scope)[0].source.parts[index]
    reading = _count(planned, [index], needs)
    part.confirm_unchanged()
    return replace(reading, notes=part.table.notes)


def _one_by_one(
    planned: PlannedWorld, indices: Sequence[int], needs: Sequence[Need]
) -> Iterator[Reading]:
    return (count_part(planned, index, needs) for index in indices)


def _added_up(planned: PlannedWorld, needs: Sequence[Need], spread: Spread) -> Reading:
    feed, pieces = planned.dataset.pieces(planned.scope)
    if not pieces:
        return _count(planned, [], needs)
    empty = planned.of_parts([])

    def work_out(positions: Sequence[int]) -> Iterator[Tables]:
        progress.info("%s: reading %s of %s files", planned.label, len(positions), len(pieces))
        for reading in spread(planned, [pieces[each].index for each in positions], needs):
            yield {**reading.cubes, NOTES: pl.Series(NOTES, reading.notes, pl.String).to_frame()}

    question, identities = None, [str(piece.index) for piece in pieces]
    if feed.is_cached:
        question = planned.recipe, sorted(need.id for need in needs)
        with naming(inspection.place_of(planned)):
            identities = [*map(feed.identity, pieces)]
    tables = gather(planned.plan, question, identities, work_out)
    for note, position in tables.pop(NOTES).rows():
        table = feed.source.parts[pieces[position].index].table
        table.notes = tuple(dict.fromkeys((*table.notes, note)))
    cubes = add_cubes([{name: table.drop(PART) for name, table in tables.items()}])
    return Reading(empty.roles, cubes, empty.attacked, empty.notes)


def _count(planned: PlannedWorld, parts: Sequence[int] | None, needs: Iterable[Need]) -> Reading:
    world = planned.world if parts is None else planned.of_parts(parts)
    limits = planned.plan.config.limits
    report = _reporter(planned.label)
    is_first = True

    def on_batch(batch: pl.DataFrame) -> None:
        nonlocal is_first
        if is_first:
            inspection.inspect_sample(batch, world.roles, limits)
        is_first = False
        report(batch.height)

    with naming(inspection.place_of(planned)):
        needs = [*needs, inspection.need_for(world.roles)]
        dataset = planned.dataset
        distinct = dataset.distinct(planned.scope, parts, report) if planned.is_row_wise else None
        cubes = read_cubes(
            world if distinct is None else planned.made_from(distinct),
            needs,
            max_cells=limits.max_cells,
            on_batch=on_batch,
            has_repeats=distinct is not None,
            has_dictionaries=dataset.source.parts[0].format in ("parquet", "delta"),
        )
    return Reading(world.roles, cubes, world.attacked, world.notes)


def _inspected(planned: PlannedWorld, reading: Reading) -> Reading:
    """The reading of all of a world's rows, with what they show about its classes."""
    if planned.plan.config.period_of(planned.scope).is_context:
        return Reading(reading.roles, reading.cubes)
    is_empty = not planned.scope and all(cube.is_empty() for cube in reading.cubes.values())
    if is_empty and (why := planned.dataset.feeds[None].why_empty()) is not None:
        raise InputError(why)
    roles, notes = inspection.inspect(planned, reading.roles, reading.cubes)
    return replace(reading, roles=roles, notes=(*reading.notes, *notes))


def _reporter(label: str) -> Callable[[int], None]:
    rows, last = 0, time.monotonic()

    def report(more: int) -> None:
        nonlocal rows, last
        rows += more
        if time.monotonic() - last >= SECONDS_BETWEEN_REPORTS:
            last = time.monotonic()
            progress.info("%s: %s rows read", label, f"{rows:,}")

    return report
