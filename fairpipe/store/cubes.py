"""The `cube/` folder: an index, and a file for each kind of cube with the cells of all worlds."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl
from pydantic import Field, FiniteFloat

from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.specs import ROWS
from fairpipe.data.world import Attacked, Roles
from fairpipe.statel.scope import Period
from fairpipe.store.manifest import Document, Entry, FileName
from fairpipe.store.run import Run

INDEX = "cube/index.json"
WORLD = "world"
_MOST_PLAIN_ROWS = 50_000

Four = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Coefficients(Entry):
    """What one row adds, by decision and label: (0, 0), (0, 1), (1, 0), (1, 1)."""

    numerator: Four
    denominator: Four
    needs_label: bool


@dataclass(frozen=True)
class TrippedGuard:
    """Why an audit of these rows must not pass, whatever its checks find."""

    name: str
    rule: str
    message: str
    value: float
    check: str | None = None
    """The one check that it keeps from passing. It then has no verdict of its own."""


class About(Entry):
    roles: Roles
    attacked: Attacked | None = None
    run: str | None = None
    objections: tuple[TrippedGuard, ...] = ()
    """On the source world."""


class SpecEntry(Entry):
    keys: tuple[str, ...]
    sums: tuple[str, ...]


class WorldEntry(Entry):
    about: About
    cubes: dict[str, FileName]
    """The file of each spec, by its id."""
    specs: dict[str, SpecEntry] = Field(default={})
    window: Period | None = None


class Index(Document):
    worlds: dict[str, WorldEntry]
    files: dict[str, tuple[str, ...]]
    """The sources of each relation."""
    statistics: dict[str, Coefficients | None]
    """The config's own statistics as numbers, so that a replay runs none of their code."""


@dataclass(frozen=True)
class StoredCubes:
    """All that a replay has."""

    worlds: Mapping[str, WorldCubes]
    """By the `scope_id` of each."""
    files: Mapping[str, Sequence[str]]
    statistics: Mapping[str, Coefficients | None]
    guards: Sequence[TrippedGuard]


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    compression: Any = "zstd" if frame.height > _MOST_PLAIN_ROWS else "uncompressed"
    # Polars' own string views would keep pyarrow from filtering and pandas from reading.
    frame.rechunk().write_ipc(buffer, compression=compression, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def cube_files(stored: StoredCubes) -> dict[str, bytes]:
    names: dict[object, str] = {}
    frames: dict[str, list[pl.DataFrame]] = {}
    worlds = {}
    for name, world in stored.worlds.items():
        cubes, specs = {}, {}
        for spec, cube in world.cubes.items():
            file = names.setdefault((spec, repr(cube.schema)), f"cube/{len(names)}.arrow")
            frames.setdefault(file, []).append(cube.with_columns(pl.lit(name).alias(WORLD)))
            first = cube.columns.index(ROWS)
            cubes[spec] = file
            specs[spec] = SpecEntry(keys=(*cube.columns[:first],), sums=(*cube.columns[first:],))
        guards = () if name else tuple(stored.guards)
        about = About(roles=world.roles, attacked=world.attacked, run=world.run, objections=guards)
        worlds[name] = WorldEntry(about=about, cubes=cubes, specs=specs, window=world.window)
    files = {relation: tuple(each) for relation, each in stored.files.items()}
    index = Index(worlds=worlds, files=files, statistics=dict(stored.statistics))
    return {INDEX: index.to_bytes()} | {
        file: arrow_bytes(pl.concat(parts)) for file, parts in frames.items()
    }


def read_cubes(run: Run) -> StoredCubes:
    index = Index.parse(run.read(INDEX), f"{run.address}/{INDEX}")

    @cache
    def by_world(file: str) -> tuple[Mapping[tuple[Any, ...], pl.DataFrame], pl.DataFrame]:
        table = run.table(file)
        if WORLD not in table.columns:
            raise run.damaged(file, f"has no column {WORLD!r}")
        parts = table.partition_by(WORLD, include_key=False, as_dict=True)
        return parts, table.clear().drop(WORLD)

    def cube(name: str, file: str) -> pl.DataFrame:
        parts, empty = by_world(file)
        return parts.get((name,), empty)

    def world(name: str, entry: WorldEntry) -> WorldCubes:
        cubes = {spec: cube(name, file) for spec, file in entry.cubes.items()}
        return WorldCubes(
            entry.about.roles, cubes, entry.about.attacked, entry.about.run, entry.window
        )

    entries = index.worlds.items()
    return StoredCubes(
        {name: world(name, entry) for name, entry in entries},
        index.files,
        index.statistics,
        [guard for _, entry in entries for guard in entry.about.objections],
    )
