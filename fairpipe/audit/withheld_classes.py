"""Classes of a few people. Such a class may be any text that strayed into the column."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import polars as pl

from fairpipe.config.model import Config
from fairpipe.config.stored import stored_config
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.joint import BEFORE
from fairpipe.cubes.specs import CLASSES, size_measure

_ALIAS = "(withheld {})"


def aliases(worlds: Mapping[str, WorldCubes], config: Config) -> dict[str, str]:
    """What each rare class is published as. One that the config names is no secret."""
    if config.task != "multiclass" or not config.least_published:
        return {}
    most: dict[str, float] = {}
    for world in worlds.values():
        for cube in world.cubes.values():
            for side in _sides(cube):
                sizes = cube.group_by(side).agg(pl.sum(size_measure(world.roles))).drop_nulls()
                for name, size in sizes.iter_rows():
                    most[name] = max(size, most.get(name, 0))
    written = json.dumps(stored_config(config, {}), ensure_ascii=False, default=str)
    rare = sorted(
        name
        for name, size in most.items()
        if size < config.least_published
        and not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", written)
    )
    # The cubes of a published run have their aliases already.
    free = (alias for n in count(1) if (alias := _ALIAS.format(n)) not in most)
    return {name: name if name.startswith("(withheld ") else next(free) for name in rare}


def renamed(worlds: Mapping[str, WorldCubes], names: Mapping[str, str]) -> Mapping[str, WorldCubes]:
    """Every count stays, so the cubes give the same answers."""

    def of(cubes: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
        return {
            spec: cube.with_columns(pl.col(side).replace(names) for side in _sides(cube))
            for spec, cube in cubes.items()
        }

    if not names:
        return worlds
    return {
        name: replace(world, cubes=of(world.cubes), private=of(world.private))
        for name, world in worlds.items()
    }


def _sides(cube: pl.DataFrame) -> list[str]:
    sides = {side.name for side in CLASSES}
    return [
        name
        for name, kind in cube.schema.items()
        if name.removeprefix(BEFORE) in sides and kind == pl.String
    ]
