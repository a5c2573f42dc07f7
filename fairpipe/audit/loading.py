"""Opening the sources that a plan names."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.audit.usage import Usage
from fairpipe.data.sources import Part, Source, SourceSpec, open_source, source_from_table
from fairpipe.data.world import World
from fairpipe.errors import ConfigError, InputError, list_problems
from fairpipe.statel.scope import Start
from fairpipe.wording import did_you_mean, some


@dataclass(frozen=True, eq=False)
class Dataset:
    """The audit's sources, opened and typed but not yet read."""

    plan: Plan
    source: Source
    related: Mapping[str, Source]
    """The files of each relation that has `sources`."""

    @cached_property
    def files(self) -> dict[str, dict[str, Part]]:
        """Each relation's files, by the name that their worlds go by."""
        return {
            relation: {self._short_name(part): part for part in source.parts}
            for relation, source in self.related.items()
        }

    @property
    def sources(self) -> Iterator[Source]:
        yield self.source
        yield from self.related.values()

    def world(self, start: Start | None = None) -> World:
        """The rows before `prepare`."""
        if start is None or start.relation is None or start.file is None:
            return self.world_of(self.source.scan())
        return self.world_of(self.files[start.relation][start.file].scan())

    def world_of(self, rows: pl.LazyFrame) -> World:
        return World(rows, self.plan.config.roles)

    def reconsidered(self, error: Exception) -> "Dataset":
        """The dataset with types that fit all rows; raises `error` if they fitted already."""

        def revised(source: Source) -> Source:
            try:
                return source.reconsider(error)
            except Exception as raised:
                if raised is error:
                    return source
                raise

        related = {name: revised(source) for name, source in self.related.items()}
        dataset = replace(self, source=revised(self.source), related=related)
        if all(old is new for old, new in zip(self.sources, dataset.sources, strict=True)):
            raise error
        return dataset

    def _short_name(self, part: Part) -> str:
        return part.name.removeprefix(f"{self.plan.folder}{os.sep}")


def open_dataset(plan: Plan) -> Dataset:
    config, usage = plan.config, Usage(plan.config)
    spec = plan.other_source or config.source
    if plan.data is not None:
        source = source_from_table(plan.data, usage.wanted, config.source)
    elif spec is not None:
        source = open_source(spec, usage.wanted, plan.folder)
    else:
        raise ConfigError("the config names no `source`; add one, or pass the data")
    related = {
        name: open_source(_beside(spec, relation.sources), usage.wanted, plan.folder)
        for name, relation in usage.relations.items()
        if relation.sources is not None
    }
    return Dataset(
        plan, _complete(source, usage), {n: _complete(s, usage) for n, s in related.items()}
    )


def _beside(spec: SourceSpec | None, path: str) -> SourceSpec:
    return SourceSpec(path=path) if spec is None else spec.at(path)


def _complete(source: Source, usage: Usage) -> Source:
    """The source, if it has every required column."""
    absent = [name for name in usage.required if name not in source.schema]
    if not absent:
        return source
    present = f"; the columns are: {some(source.columns, most=40)}"
    problems = (
        f"column {name!r} is absent{did_you_mean(name, source.columns) or present}"
        for name in absent
    )
    error = InputError(list_problems(f"{source.description} cannot be audited", problems))
    if all(part.format != "jsonl" for part in source.parts):
        raise error
    # A key of JSON Lines may first occur after the sample.
    return _complete(source.reconsider(error), usage)
