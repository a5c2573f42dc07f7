"""The config's joins: which table brings which column, and what an absent label means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fairpipe.base.errors import InputError, list_problems
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.keys import as_key
from fairpipe.data.lookup import KeyRange, Lookup, matched_column
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.settings import DataSettings
from fairpipe.data.sources import Source, Wanted
from fairpipe.data.timing import Join
from fairpipe.data.world import named, with_series

ROWS_SEARCHED_FOR_A_CLASS = 100_000


def wanted_of(join: Join, wanted: Wanted) -> Wanted:
    """The columns to ask a joined table for."""
    names = wanted.names.union(join.table_key or join.key, join.columns or ()) - wanted.times
    codes = wanted.codes.union(join.table_key or join.key)
    return replace(wanted, names=names, times=frozenset(), codes=codes)


@dataclass(eq=False)
class Joined:
    join: Join
    lookup: Lookup
    settings: DataSettings
    source: Source

    @property
    def label(self) -> str | None:
        """The label column, if the table lists only its positives."""
        return self.settings.columns.label if self.join.absent == "negative" else None

    @property
    def columns(self) -> list[str]:
        return [*self.lookup.columns, *filter(None, [self.label])]

    def apply(
        self,
        rows: pl.DataFrame,
        keys: pl.DataFrame,
        is_mature: pl.Series | bool,
        as_codes: frozenset[str],
    ) -> pl.DataFrame:
        found = self.lookup.looked_up(keys, is_mature, as_codes - {self.label})
        return self.labelled(with_series(rows, *found))

    def labelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows that have been looked up, with the label that their absence may mean."""
        if self.label is None:
            return rows
        if self.label in self.lookup.columns:
            listed = as_key(named(self.label), self.lookup.table.schema[self.label])
        else:
            listed = pl.lit(self.settings.roles.positive_label or POSITIVE)
        matched = pl.col(self.lookup.matched)
        label = pl.when(matched).then(listed).when(~matched).then(pl.lit(self.negative))
        return rows.with_columns(label.cast(self._label_type).alias(self.label))

    def load(self) -> None:
        """Read the table now, so that threads do not each read it."""
        self.lookup.indexed  # noqa: B018
        if self.label is not None:
            self.negative  # noqa: B018

    def identity(self, within: KeyRange) -> str:
        """Changes whenever what rows with these keys get from the table may have."""
        return f"{self.lookup.digest(within)} {self.label and self.negative}"

    @cached_property
    def negative(self) -> str:
        """The other class, as the table or the decisions spell it."""
        roles = self.settings.roles
        positive = binary_class(roles.positive_label)
        samples = []
        if self.label in self.lookup.columns:
            samples.append(
                self.lookup.table.values(self.label or "", lambda: self.lookup.frame.lazy())
            )
        usual = {POSITIVE: "0", "0": POSITIVE}.get(positive)
        if roles.prediction in self.source.schema and self._is_shared and usual is None:
            values = self.source.values(roles.prediction or "", self.source.scan)
            samples.append(values.head(ROWS_SEARCHED_FOR_A_CLASS))
        for sample in samples:
            keys = sample.unique().select(as_key(pl.first(), sample.collect_schema().dtypes()[0]))
            for key in keys.collect().to_series().drop_nulls().sort():
                if binary_class(key) != positive:
                    return binary_class(key) if self._label_type.is_numeric() else str(key)
        is_number = self._label_type.is_numeric()
        return usual or ("0" if is_number else f"not {roles.positive_label}")

    @property
    def _is_shared(self) -> bool:
        return self.settings.roles.positive_label == self.settings.roles.positive_prediction

    @property
    def _label_type(self) -> pl.DataType:
        if self.label not in self.lookup.columns:
            is_usual = self.settings.roles.positive_label in (None, "0", POSITIVE)
            return pl.Int64() if is_usual else pl.String()
        dtype = self.lookup.table.schema[self.label]
        return dtype if dtype.is_numeric() else pl.String()


def plan_joins(
    settings: DataSettings, source: Source, tables: Sequence[Source], wanted: Wanted
) -> list[Joined]:
    schema, joins = dict(source.schema), []
    for position, (join, table) in enumerate(zip(settings.join, tables, strict=True)):
        keys = dict(zip(join.key, join.table_key or join.key, strict=True))
        offered = [
            name
            for name in table.schema
            if name != settings.time and not (name in keys.values() and name in schema)
        ]
        problems = _absent(join.key, schema, source)
        problems += _absent([*keys.values(), *(join.columns or ())], table.schema, table)
        columns = join.columns or tuple(name for name in offered if name not in schema)
        clashes = set() if join.columns else {name for name in offered if name in wanted.named}
        if join.absent == "negative" and settings.columns.label not in (join.columns or ()):
            clashes.add(settings.columns.label or "")
        problems += [
            f"column {name!r} is in the audit's rows already; list what the table should "
            "bring under the join's `columns`, or rename one"
            for name in sorted(clashes.intersection(schema))
        ]
        if problems:
            raise InputError(list_problems(f"{table.description} cannot be joined", problems))
        lookup = Lookup(table, keys, columns, dict(schema), matched_column(position))
        joins.append(Joined(join, lookup, settings, source))
        schema |= {name: table.schema.get(name, pl.Int64()) for name in joins[-1].columns}
    return joins


def _absent(names: Sequence[str], schema: Mapping[str, object], source: Source) -> list[str]:
    present = f"; the columns are: {some(source.columns, most=40)}"
    return [
        f"column {name!r} is absent from {source.description}"
        f"{did_you_mean(name, source.columns) or present}"
        for name in names
        if name not in schema
    ]
