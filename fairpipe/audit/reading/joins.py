"""The config's joins: which table brings which column, and what an absent label means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fairpipe.audit.config.model import Config
from fairpipe.audit.config.timing import Join
from fairpipe.audit.planning.waiting import needs_labels
from fairpipe.data.joining import KeyRange, Lookup, matched_column
from fairpipe.data.keys import as_key
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.sources import Source, Wanted
from fairpipe.data.world import named
from fairpipe.errors import InputError, list_problems
from fairpipe.wording import did_you_mean, some

ROWS_SEARCHED_FOR_A_CLASS = 100_000


def wanted_of(join: Join, wanted: Wanted) -> Wanted:
    """The columns to ask a joined table for."""
    names = wanted.names.union(join.table_key or join.key, join.columns or ()) - wanted.times
    return replace(wanted, names=names, times=frozenset())


@dataclass(eq=False)
class Joined:
    join: Join
    lookup: Lookup
    config: Config
    source: Source

    @property
    def label(self) -> str | None:
        """The label column, if the table lists only its positives."""
        return self.config.columns.label if self.join.absent == "negative" else None

    @property
    def columns(self) -> list[str]:
        return [*self.lookup.columns, *filter(None, [self.label])]

    def apply(
        self, rows: pl.LazyFrame, is_mature: pl.Expr | bool, within: KeyRange | None
    ) -> pl.LazyFrame:
        rows = self.lookup.joined(rows, where=is_mature, within=within)
        if self.label is None:
            return rows
        if self.label in self.lookup.columns:
            listed = as_key(named(self.label), self.lookup.table.schema[self.label])
        else:
            listed = pl.lit(self.config.roles.positive_label or POSITIVE)
        matched = pl.col(self.lookup.matched)
        label = pl.when(matched).then(listed).when(~matched).then(pl.lit(self.negative))
        return rows.with_columns(label.cast(self._label_type).alias(self.label))

    def identity(self, within: KeyRange | None) -> tuple[str, str | None]:
        return self.lookup.digest(within), self.label and self.negative

    @cached_property
    def negative(self) -> str:
        """The other class, as the table or the decisions spell it."""
        roles = self.config.roles
        positive = binary_class(roles.positive_label)
        samples = []
        if self.label in self.lookup.columns:
            samples.append(self.lookup.frame.lazy().select(named(self.label or "")))
        usual = {POSITIVE: "0", "0": POSITIVE}.get(positive)
        if roles.prediction in self.source.schema and self._is_shared and usual is None:
            rows = self.source.scan().head(ROWS_SEARCHED_FOR_A_CLASS)
            samples.append(rows.select(named(roles.prediction or "")))
        for sample in samples:
            keys = sample.unique().select(as_key(pl.first(), sample.collect_schema().dtypes()[0]))
            for key in keys.collect().to_series().drop_nulls().sort():
                if binary_class(key) != positive:
                    return binary_class(key) if self._label_type.is_numeric() else str(key)
        is_number = self._label_type.is_numeric()
        return usual or ("0" if is_number else f"not {roles.positive_label}")

    @property
    def _is_shared(self) -> bool:
        return self.config.roles.positive_label == self.config.roles.positive_prediction

    @property
    def _label_type(self) -> pl.DataType:
        if self.label not in self.lookup.columns:
            is_usual = self.config.roles.positive_label in (None, "0", POSITIVE)
            return pl.Int64() if is_usual else pl.String()
        dtype = self.lookup.table.schema[self.label]
        return dtype if dtype.is_numeric() else pl.String()


def plan_joins(
    config: Config, source: Source, tables: Sequence[Source], wanted: Wanted
) -> list[Joined]:
    schema, joins = dict(source.schema), []
    for position, (join, table) in enumerate(zip(config.join, tables, strict=True)):
        keys = dict(zip(join.key, join.table_key or join.key, strict=True))
        offered = [
            name
            for name in table.schema
            if name != config.time and not (name in keys.values() and name in schema)
        ]
        problems = _absent(join.key, schema, source)
        problems += _absent([*keys.values(), *(join.columns or ())], table.schema, table)
        columns = join.columns or tuple(name for name in offered if name not in schema)
        clashes = set() if join.columns else {name for name in offered if name in wanted.named}
        if join.absent == "negative" and config.columns.label not in (join.columns or ()):
            clashes.add(config.columns.label or "")
        problems += [
            f"column {name!r} is in the audit's rows already; list what the table should "
            "bring under the join's `columns`, or rename one"
            for name in sorted(clashes.intersection(schema))
        ]
        if join.maturity is not None and join.columns is None:
            problems += _not_awaited(columns, config)
        if problems:
            raise InputError(list_problems(f"{table.description} cannot be joined", problems))
        lookup = Lookup(table, keys, columns, dict(schema), matched_column(position))
        joins.append(Joined(join, lookup, config, source))
        schema |= {name: table.schema.get(name, pl.Int64()) for name in joins[-1].columns}
    return joins


def _not_awaited(columns: Sequence[str], config: Config) -> Iterator[str]:
    """Windows are planned from the config alone, before it is known what each table holds."""
    for check in config.checks:
        formula = check.outline(config)
        if not needs_labels(formula, config):
            yield from (
                f"check {check.name!r} uses column {name!r}, which rows younger than `maturity` "
                "lack; list the table's columns under the join's `columns`, and the check will wait"
                for name in columns
                if needs_labels(formula, config, also_late=[name])
            )


def _absent(names: Sequence[str], schema: Mapping[str, object], source: Source) -> list[str]:
    present = f"; the columns are: {some(source.columns, most=40)}"
    return [
        f"column {name!r} is absent from {source.description}"
        f"{did_you_mean(name, source.columns) or present}"
        for name in names
        if name not in schema
    ]
