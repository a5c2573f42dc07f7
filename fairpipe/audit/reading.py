"""Reading one world into its cubes."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from fairpipe.audit import inspection
from fairpipe.audit.worlds import PlannedWorld, naming
from fairpipe.data.cube import Need, read_cubes
from fairpipe.data.world import Attacked, Roles, World

SECONDS_BETWEEN_REPORTS = 2.0
progress = logging.getLogger("fairpipe.progress")


@dataclass(frozen=True, eq=False)
class Reading:
    """All that is kept of a world. No row is in it."""

    roles: Roles
    cubes: Mapping[str, pl.DataFrame]
    """By the id of their need."""
    attacked: Attacked | None = None
    notes: tuple[str, ...] = ()


def aggregate(planned: PlannedWorld, needs: Iterable[Need]) -> Reading:
    """Read the world once, and refuse it if it cannot be audited."""
    return inspected(planned, count(planned, planned.world, needs))


def count(planned: PlannedWorld, world: World, needs: Iterable[Need]) -> Reading:
    """The cubes of `world`, which is the planned world or a part of it."""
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
        cubes = read_cubes(world, needs, max_cells=limits.max_cells, on_batch=on_batch)
    return Reading(world.roles, cubes, world.attacked, world.notes)


def inspected(planned: PlannedWorld, reading: Reading) -> Reading:
    """The reading of all of a world's rows, with what they show about its classes."""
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
