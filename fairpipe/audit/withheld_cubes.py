"""The cubes that may be published: those without a cell about a few people."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from fairpipe.audit.withheld_classes import aliases, renamed
from fairpipe.checks.planner import Planner
from fairpipe.checks.vanishing import ON_DAY
from fairpipe.config.model import Config
from fairpipe.config.usage import Usage
from fairpipe.cubes.clusters import SPREADS, without_few
from fairpipe.cubes.cube import Cube, WorldCubes
from fairpipe.cubes.features import FEATURE
from fairpipe.cubes.joint import BEFORE
from fairpipe.cubes.specs import size_measure
from fairpipe.data.world import HIDDEN
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Member, Scope, at_present


def small_worlds(cubes: Cubes, planner: Planner, least: int) -> list[Scope]:
    """Those made from a group of a few people, whose name is in theirs."""
    return [
        scope
        for scope in (*planner.specs, *planner.recalled)
        if any(
            isinstance(move, Member) and cubes.size(at_present(scope[: place + 1])) < least
            for place, move in enumerate(scope)
        )
    ]


def has_small_groups(worlds: Mapping[str, WorldCubes], least: int) -> bool:
    """Whether the user's columns and row formulas pick out a few people anywhere."""
    for world in worlds.values():
        for cube in world.cubes.values():
            if (named := _named(cube)) and _has_small(world, cube, named, least):
                return True
    return False


def publishable(
    worlds: Mapping[str, WorldCubes], config: Config, without: Collection[str] = ()
) -> dict[str, WorldCubes]:
    """A cube that loses nothing is the same object."""
    terms = [node for formula in Usage(config).formulas for node in s.walk(formula)]
    summed_over = [{*t.by, *t.control} for t in terms if isinstance(t, s.Disparity) and t.control]
    summed_over += [
        {*t.variable} for t in terms if isinstance(t, s.Distance) and isinstance(t.variable, tuple)
    ]

    has_small = has_small_groups(worlds, config.least_published)

    def screened(world: WorldCubes) -> WorldCubes:
        # With the window before, a group that the audit withholds may be large enough to name.
        is_nameless = has_small and world.window is not None and world.window.is_context
        ids = [id_ for id_, cube in world.cubes.items() if not (is_nameless and _named(cube))]
        kept = {id_: _cube(world, id_, config, summed_over) for id_ in ids}
        return replace(world, cubes={id_: cube for id_, cube in kept.items() if cube is not None})

    worlds = renamed(worlds, aliases(worlds, config))
    return {name: screened(world) for name, world in worlds.items() if name not in without}


def columns(cube: pl.DataFrame, *kinds: str) -> list[str]:
    return [name for name in cube.columns if name.removeprefix(BEFORE).startswith(kinds)]


def _named(cube: pl.DataFrame) -> list[str]:
    return [name for name in columns(cube, "key:", "row:") if HIDDEN not in name]


def _cube(
    world: WorldCubes, spec: str, config: Config, summed_over: list[set[str]]
) -> pl.DataFrame | None:
    """Small groups can go, as nothing that is published compares them. If any other cell would
    have to go, the whole cube does: whoever read the rest would get wrong answers."""
    cube, least, is_stated = world.cubes[spec], config.least_published, bool(config.withhold_under)
    if least and columns(cube, FEATURE):
        return None
    if spec == SPREADS:
        return without_few(cube, least)
    keys = columns(cube, "key:")
    if keys and _has_small(world, cube, keys, least):
        names = {name.rpartition("key:")[2] for name in keys}
        if any(summed <= names for summed in summed_over) or BEFORE in "".join(cube.columns):
            return None
        cube = cube.filter(~_is_small(world, keys, least))
    further = columns(cube, "row:", "bin:", ON_DAY)
    if (further or not is_stated) and _has_small(world, cube, keys + further, least):
        return None
    # A sum over one person is that person's value. A stated limit spares the model's own outputs.
    sums = [name for name in columns(cube, "wx2:") if not is_stated or "column:" in name]
    if not sums:
        return cube
    is_few = Cube(cube, world.roles).measure("people") < least
    return None if any((cube[name] > 0).to_numpy()[is_few].any() for name in sums) else cube


def _has_small(world: WorldCubes, cube: pl.DataFrame, by: list[str], least: int) -> bool:
    sizes = cube[size_measure(world.roles)]
    if not (sizes < least).any():
        return False
    return bool(cube.select(_is_small(world, by, least).any()).item())


def _is_small(world: WorldCubes, by: list[str], least: int) -> pl.Expr:
    """Of the cells that are alike in these columns."""
    size = pl.col(size_measure(world.roles))
    return (size.sum().over(by) if by else size.sum()) < least
