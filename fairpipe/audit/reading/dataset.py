"""Opening the sources that a plan names."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fairpipe.audit.planning.plan import Plan
from fairpipe.audit.reading.feed import Feed, Piece
from fairpipe.audit.reading.joins import plan_joins, wanted_of
from fairpipe.data.sources import Part, Source, SourceSpec, open_source, source_from_table
from fairpipe.data.sources.repeats import distinct_rows
from fairpipe.data.sources.table import OnRows
from fairpipe.data.world import World
from fairpipe.errors import ConfigError, InputError, list_problems
from fairpipe.statel.scope import Scope, Start
from fairpipe.wording import did_you_mean, some


@dataclass(frozen=True, eq=False)
class Dataset:
    """The audit's sources, opened and typed but not yet read."""

    plan: Plan
    source: Source
    related: Mapping[str, Source]
    """The files of each relation that has `sources`."""
    tables: Sequence[Source] = ()
    """One for each join."""

    @cached_property
    def feeds(self) -> dict[str | None, Feed]:
        """The source's under None, and each relation's under its name."""
        config = self.plan.config
        wanted = self.plan.usage.wanted
        sources: list[tuple[str | None, Source]] = [(None, self.source), *self.related.items()]
        return {
            name: Feed(self.plan, source, plan_joins(config, source, self.tables, wanted))
            for name, source in sources
        }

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
        yield from self.tables

    def pieces(self, scope: Scope) -> tuple[Feed, list[Piece]]:
        """Where the rows that a world sets out from are stored."""
        start = scope[0] if scope and isinstance(scope[0], Start) else Start()
        feed = self.feeds[start.relation]
        pieces = feed.pieces(self.plan.config.period_of(scope))
        if start.relation is not None and start.file is not None:
            part = self.files[start.relation][start.file]
            pieces = [piece for piece in pieces if feed.source.parts[piece.index] is part]
        return feed, pieces

    def world(self, scope: Scope = (), only: Sequence[int] | None = None) -> World:
        """The rows before `prepare`: of all parts, or of those at these places in the source."""
        feed, pieces = self.pieces(scope)
        chosen = [piece for piece in pieces if only is None or piece.index in only]
        return World(feed.rows(chosen), self.plan.config.roles)

    def distinct(self, scope: Scope, only: Sequence[int] | None, on_rows: OnRows) -> World | None:
        """As `world`, with equal rows as one and their number in REPEATS, where that is quicker."""
        feed, pieces = self.pieces(scope)
        if feed.clock is not None or feed.joins:
            return None
        parts = tuple(feed.source.parts[p.index] for p in pieces if only is None or p.index in only)
        last_parts, rows = self._last_distinct[0]
        if parts != last_parts:
            rows = distinct_rows(parts, on_rows)
            self._last_distinct[0] = parts, rows
        return None if rows is None else World(rows.lazy(), self.plan.config.roles)

    @cached_property
    def _last_distinct(self) -> list[tuple[tuple[Part, ...], pl.DataFrame | None]]:
        """The worlds of one source follow each other, and so share one read."""
        return [((), None)]

    def reconsidered(self, error: BaseException) -> "Dataset":
        """The dataset with types that fit all rows; raises `error` if they fitted already."""

        def revised(source: Source) -> Source:
            try:
                return source.reconsider(error)
            except BaseException as raised:
                if raised is error:
                    return source
                raise

        related = {name: revised(source) for name, source in self.related.items()}
        tables = [*map(revised, self.tables)]
        dataset = replace(self, source=revised(self.source), related=related, tables=tables)
        if all(old is new for old, new in zip(self.sources, dataset.sources, strict=True)):
            raise error
        return dataset

    def _short_name(self, part: Part) -> str:
        return part.name.removeprefix(f"{self.plan.folder}{os.sep}")


def open_dataset(plan: Plan) -> Dataset:
    config, usage = plan.config, plan.usage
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
    tables = [
        open_source(join.source, wanted_of(join, usage.wanted), plan.folder) for join in config.join
    ]

    def complete(each: Source) -> Source:
        joins = plan_joins(config, each, tables, usage.wanted)
        brought = {name for joined in joins for name in joined.columns}
        return _complete(each, [name for name in usage.required if name not in brought], tables)

    return Dataset(plan, complete(source), {n: complete(s) for n, s in related.items()}, tables)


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
    error = InputError(list_problems(f"{source.description} cannot be audited", problems))
    if all(part.format != "jsonl" for part in source.parts):
        raise error
    # A key of JSON Lines may first occur after the sample.
    return _complete(source.reconsider(error), required, tables)
