"""The `cube/` folder: an index, and a file for each kind of cube with the cells of all worlds."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import polars as pl
from pydantic import TypeAdapter, ValidationError

from fairpipe.audit.archive.coefficients import Coefficients, StoredCatalog, coefficients_of
from fairpipe.audit.archive.manifest import Document, Entry, FileName
from fairpipe.audit.archive.run import Run
from fairpipe.audit.config.validation import validate
from fairpipe.audit.model import Model
from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.reading.aggregation import Reading

INDEX = "cube/index.json"
WORLD = "world"


class WorldEntry(Entry):
    about: dict[str, Any]
    """The fields of its `Reading`, other than the cubes."""
    cubes: dict[str, FileName]
    """The file of each need."""


class Index(Document):
    worlds: dict[str, WorldEntry]
    files: dict[str, tuple[str, ...]]
    """The sources of each relation."""
    statistics: dict[str, Coefficients | None]
    """The config's own statistics, as numbers."""


@dataclass(frozen=True)
class Stored:
    index: Index
    readings: dict[str, Reading]


def arrow_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # Polars' own string views would keep pyarrow from filtering and pandas from reading.
    frame.rechunk().write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def cube_files(model: Model) -> dict[str, bytes]:
    names: dict[object, str] = {}
    frames: dict[str, list[pl.DataFrame]] = {}
    worlds = {}
    for world, reading in model.readings.items():
        cubes = {}
        for need, cube in reading.cubes.items():
            file = names.setdefault((need, repr(cube.schema)), f"cube/{len(names)}.arrow")
            frames.setdefault(file, []).append(cube.with_columns(pl.lit(world).alias(WORLD)))
            cubes[need] = file
        about = {
            name: adapter.dump_python(getattr(reading, name), mode="json")
            for name, adapter in _adapters().items()
        }
        worlds[world] = WorldEntry(about=about, cubes=cubes)
    index = Index(
        worlds=worlds,
        files={relation: tuple(files) for relation, files in model.files.items()},
        statistics={
            name: coefficients_of(model.plan.catalog, name) for name in model.config.statistics
        },
    )
    return {INDEX: index.to_bytes()} | {
        file: arrow_bytes(pl.concat(parts)) for file, parts in frames.items()
    }


def read_cubes(run: Run) -> Stored:
    index = Index.parse(run.read(INDEX), f"{run.address}/{INDEX}")

    @cache
    def by_world(file: str) -> tuple[Mapping[tuple[Any, ...], pl.DataFrame], pl.DataFrame]:
        table = run.table(file)
        if WORLD not in table.columns:
            raise run.damaged(file, f"has no column {WORLD!r}")
        parts = table.partition_by(WORLD, include_key=False, as_dict=True)
        return parts, table.clear().drop(WORLD)

    def cube(world: str, file: str) -> pl.DataFrame:
        parts, empty = by_world(file)
        return parts.get((world,), empty)

    def reading(world: str, entry: WorldEntry) -> Reading:
        cubes = {need: cube(world, file) for need, file in entry.cubes.items()}
        try:
            about = {
                name: adapter.validate_python(entry.about[name])
                for name, adapter in _adapters().items()
                if name in entry.about
            }
            return Reading(cubes=cubes, **about)
        except (ValidationError, TypeError):
            raise run.damaged(INDEX, f"does not describe the world {world!r}") from None

    return Stored(index, {world: reading(world, entry) for world, entry in index.worlds.items()})


def read_model(run: Run) -> Model:
    stored = read_cubes(run)
    config = validate(run.manifest.config, f"the config stored in {run.address}")
    plan = Plan(config, Path(), run.manifest.as_of, device="cpu")
    # In place of the cached property, which would import what the config names.
    vars(plan)["catalog"] = StoredCatalog(config.statistics, stored.index.statistics)
    return Model(plan, stored.readings, stored.index.files)


@cache
def _adapters() -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(Reading)
    return {f.name: TypeAdapter(hints[f.name]) for f in fields(Reading) if f.name != "cubes"}
