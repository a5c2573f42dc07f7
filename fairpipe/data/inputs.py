"""Opening the sources that an audit names."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Protocol

from fairpipe.base.environment import hidden
from fairpipe.base.errors import ConfigError, InputError, list_problems, naming
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.joins import Joined, plan_joins, wanted_of
from fairpipe.data.reader import Reader
from fairpipe.data.settings import DataSettings
from fairpipe.data.sources import (
    Databases,
    Source,
    SourceSpec,
    Wanted,
    open_source,
    source_from_table,
)
from fairpipe.data.steps.base import Device
from fairpipe.statel.scope import BASELINE_FILE


class Job(Protocol):
    """What the rows of one audit depend on, besides what is stored."""

    @property
    def settings(self) -> DataSettings: ...

    @property
    def folder(self) -> Path:
        """What the config's paths are relative to."""

    @property
    def as_of(self) -> datetime: ...

    @property
    def device(self) -> Device: ...

    @property
    def wanted(self) -> Wanted: ...

    @property
    def environment(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, eq=False)
class Inputs:
    """The audit's sources, opened and typed but not yet read."""

    job: Job
    source: Source
    related: Mapping[str, Source]
    """The files of each relation that has `sources`, and those of the baseline."""
    tables: Sequence[Source]
    """One for each join."""

    @cached_property
    def readers(self) -> dict[str | None, Reader]:
        """The source's under None, and each relation's under its name."""
        sources: list[tuple[str | None, Source]] = [(None, self.source), *self.related.items()]
        return {
            name: Reader(source, *_joined(self.job, name, source, self.tables), self.job.as_of)
            for name, source in sources
        }

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """Each relation's files, by the name that their worlds go by."""
        folder = f"{self.job.folder}{os.sep}"
        return {
            relation: [
                hidden(part.name, self.job.environment).removeprefix(folder)
                for part in source.parts
            ]
            for relation, source in self.related.items()
        }

    @property
    def sources(self) -> Iterator[Source]:
        yield self.source
        yield from self.related.values()
        yield from self.tables

    def close(self) -> None:
        """End the snapshots of databases. A later query starts another."""
        for remote in filter(None, (source.remote for source in self.sources)):
            remote.close()

    def confirm_unchanged(self) -> None:
        for source in self.sources:
            source.confirm_unchanged()

    def reconsidered(self, error: BaseException) -> "Inputs":
        """The inputs with types that fit all rows; raises `error` if they fitted already."""

        def revised(source: Source) -> Source:
            try:
                return source.reconsider(error)
            except BaseException as raised:
                if raised is error:
                    return source
                raise

        related = {name: revised(source) for name, source in self.related.items()}
        tables = [*map(revised, self.tables)]
        inputs = replace(self, source=revised(self.source), related=related, tables=tables)
        if all(old is new for old, new in zip(self.sources, inputs.sources, strict=True)):
            raise error
        return inputs


def open_inputs(
    job: Job,
    spec: SourceSpec | None,
    table: object,
    related: Mapping[str, str],
    required: Sequence[str],
    databases: Databases,
) -> Inputs:
    """The rows are those of `table`, or else of `spec`. `related` has the relations' paths."""
    settings, wanted, folder = job.settings, job.wanted, job.folder
    if table is not None:
        source = source_from_table(table, wanted, settings.source, databases)
    elif spec is not None:
        source = open_source(spec, wanted, folder, databases)
    else:
        raise ConfigError("the config names no `source`; add one, or pass the data")
    others = {name: open_source(_beside(spec, at), wanted, folder) for name, at in related.items()}
    tables = [
        open_source(join.source, wanted_of(join, wanted), folder, databases)
        for join in settings.join
    ]

    if settings.baseline is not None and settings.baseline.source is not None:
        with naming("baseline"):
            others[BASELINE_FILE] = open_source(settings.baseline.source, wanted, folder, databases)

    def complete(relation: str | None, each: Source) -> Source:
        joins, _ = _joined(job, relation, each, tables)
        spared = {name for joined in joins for name in joined.columns}
        if relation == BASELINE_FILE:
            spared.update(wanted.times - wanted.names, *(join.key for join in settings.join))
        return _complete(each, [name for name in required if name not in spared], tables)

    source = complete(None, source)
    return Inputs(job, source, {n: complete(n, s) for n, s in others.items()}, tables)


def _joined(
    job: Job, relation: str | None, source: Source, tables: Sequence[Source]
) -> tuple[list[Joined], DataSettings]:
    """A baseline's file has no time, and takes from a table only what it lacks."""
    settings, wanted = job.settings, job.wanted
    if relation == BASELINE_FILE:
        lacking, label = wanted.names - source.schema.keys(), settings.columns.label
        pairs = [
            (join, table)
            for join, table in zip(settings.join, tables, strict=True)
            if lacking
            & {*(join.columns or table.schema), join.absent == "negative" and label} - {*join.key}
        ]
        tables = [table for _, table in pairs]
        settings = settings.model_copy(update={"time": None, "join": (*(j for j, _ in pairs),)})
    return plan_joins(settings, source, tables, wanted), settings


def _beside(spec: SourceSpec | None, path: str) -> SourceSpec:
    return SourceSpec(path=path) if spec is None else spec.at(path)


def _complete(source: Source, required: Sequence[str], tables: Sequence[Source]) -> Source:
    """The source, if it has every required column."""
    absent = [name for name in required if name not in source.schema]
    if not absent:
        return source
    columns = [*dict.fromkeys(name for each in (source, *tables) for name in each.columns)]
    present = f"; the columns are: {some(columns, most=40)}"
    problems = (
        f"column {name!r} is absent{did_you_mean(name, columns) or present}" for name in absent
    )
    heading = f"{source.description} cannot be audited"
    # In a file without a header, the names of the columns are cells.
    gist = list_problems(heading, (f"column {name!r} is absent" for name in absent))
    error = InputError(list_problems(heading, problems), shared=gist)
    if all(part.format != "jsonl" for part in source.parts):
        raise error
    # A key of JSON Lines may first occur after the sample.
    return _complete(source.reconsider(error), required, tables)
