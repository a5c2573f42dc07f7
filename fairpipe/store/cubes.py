"""The `cube/` folder: an index, and a file for each kind of cube with the cells of all worlds."""

import io
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl
from pydantic import Field, FiniteFloat

from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.specs import ROWS
from fairpipe.data.world import Attacked, Roles
from fairpipe.statel.scope import Period
from fairpipe.store.manifest import Document, Entry, FileName
from fairpipe.store.run import Run, digest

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
    lost: str | None = None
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
    withheld: tuple[str, ...] = ()
    """The specs whose cubes are whole only in the run's private file."""


class Index(Document):
    worlds: dict[str, WorldEntry]
    files: dict[str, tuple[str, ...]]
    """The sources of each relation."""
    statistics: dict[str, Coefficients | None]
    """The config's own statistics as numbers, so that a replay runs none of their code."""
    private: str | None = None
    """The SHA-256 of the run's private file, if it has one."""


@dataclass(frozen=True)
class StoredCubes:
    """All that a replay has."""

    worlds: Mapping[str, WorldCubes]
    """By the `scope_id` of each."""
    files: Mapping[str, Sequence[str]]
    statistics: Mapping[str, Coefficients | None]
    guards: Sequence[TrippedGuard]
    private_fault: str | None = None
    """`absent` or `changed`, if the run's private file is."""
    withheld: Collection[str] = ()
    """The specs of the cubes that are published in part, or not at all."""


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    compression: Any = "zstd" if frame.height > _MOST_PLAIN_ROWS else "uncompressed"
    # Polars' own string views would keep pyarrow from filtering and pandas from reading.
    frame.rechunk().write_ipc(buffer, compression=compression, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def split_files(
    whole: StoredCubes, published: Mapping[str, WorldCubes]
) -> tuple[dict[str, bytes], bytes | None]:
    """The run's files, and a private one with the whole of each cube that they lack cells of."""
    withheld = {}
    for name, world in whole.worlds.items():
        shown = published[name].cubes if name in published else {}
        cubes = {spec: cube for spec, cube in world.cubes.items() if shown.get(spec) is not cube}
        if cubes or name not in published:
            withheld[name] = replace(world, cubes=cubes)
    if not withheld:
        return cube_files(whole), None
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file, content in cube_files(StoredCubes(withheld, {}, {}, ())).items():
            archive.writestr(file, content)
    private = buffer.getvalue()
    return cube_files(replace(whole, worlds=published), withheld, digest(private)), private


def cube_files(
    stored: StoredCubes, withheld: Mapping[str, WorldCubes] = {}, private: str | None = None
) -> dict[str, bytes]:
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
        about = About(
            roles=world.roles,
            attacked=world.attacked,
            run=world.run,
            lost=world.lost,
            objections=guards,
        )
        worlds[name] = WorldEntry(
            about=about,
            cubes=cubes,
            specs=specs,
            window=world.window,
            withheld=(*withheld[name].cubes,) if name in withheld else (),
        )
    files = {relation: tuple(each) for relation, each in stored.files.items()}
    index = Index(worlds=worlds, files=files, statistics=dict(stored.statistics), private=private)
    return {INDEX: index.to_bytes()} | {
        file: arrow_bytes(pl.concat(parts)) for file, parts in frames.items()
    }


def read_cubes(run: Run) -> StoredCubes:
    """As they are published."""
    return _stored(run, _index(run), run.table)


def whole_cubes(run: Run) -> StoredCubes:
    """With those of the private file. Without it, each world is `lost`, and lacks those cubes."""
    index = _index(run)
    stored = _stored(run, index, run.table)
    if index.private is None:
        return stored
    worlds = dict(stored.worlds)
    content = run.private()
    if content is None or digest(content) != index.private:
        lost = "absent" if content is None else "changed"
        for name, world in worlds.items():
            kept = world.cubes.keys() - {*index.worlds[name].withheld}
            worlds[name] = replace(world, cubes={k: world.cubes[k] for k in kept}, lost=lost)
        return replace(stored, worlds=worlds, private_fault=lost)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        own = Index.parse(archive.read(INDEX), INDEX)
        private = _stored(run, own, lambda file: pl.read_ipc(archive.read(file)))
    for name, world in private.worlds.items():
        shown = worlds.get(name, world)
        worlds[name] = replace(shown, cubes={**shown.cubes, **world.cubes})
    return replace(stored, worlds=worlds)


def _index(run: Run) -> Index:
    return Index.parse(run.read(INDEX), f"{run.address}/{INDEX}")


def _stored(run: Run, index: Index, table_in: Callable[[str], pl.DataFrame]) -> StoredCubes:
    @cache
    def by_world(file: str) -> tuple[Mapping[tuple[Any, ...], pl.DataFrame], pl.DataFrame]:
        table = table_in(file)
        if WORLD not in table.columns:
            raise run.damaged(file, f"has no column {WORLD!r}")
        parts = table.partition_by(WORLD, include_key=False, as_dict=True)
        return parts, table.clear().drop(WORLD)

    def cube(name: str, file: str) -> pl.DataFrame:
        parts, empty = by_world(file)
        return parts.get((name,), empty)

    def world(name: str, entry: WorldEntry) -> WorldCubes:
        cubes = {spec: cube(name, file) for spec, file in entry.cubes.items()}
        about = entry.about
        return WorldCubes(
            about.roles, cubes, about.attacked, about.run, entry.window, lost=about.lost
        )

    entries = index.worlds.items()
    return StoredCubes(
        {name: world(name, entry) for name, entry in entries},
        index.files,
        index.statistics,
        [guard for _, entry in entries for guard in entry.about.objections],
        withheld={spec for _, entry in entries for spec in entry.withheld},
    )
