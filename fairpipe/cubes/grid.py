"""The groups that a cube's cells fall into."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairpipe.cubes.fields import GroupKey
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Grid:
    """The groups that a world has before any restriction, in reading order."""

    by: s.Grouping
    keys: pl.DataFrame
    """A row a group, a column for each of `by`."""
    group: Indices
    """Each cell's group."""

    @staticmethod
    def of(frame: pl.DataFrame, by: s.Grouping) -> "Grid":
        names = [GroupKey(column).name for column in by]
        group = np.zeros(frame.height, np.intp)
        for name in names:
            ranks, count = _ranks(frame[name])
            group = group * count + ranks
            if name != names[0]:
                group = np.unique(group, return_inverse=True)[1]
        example = np.zeros(group.max(initial=-1) + 1, np.intp)
        example[group] = np.arange(len(group))
        return Grid(by, frame.select(names)[example] if by else pl.DataFrame(), group)

    @property
    def size(self) -> int:
        return self.keys.height if self.by else 1

    @cached_property
    def key_list(self) -> list[Key]:
        columns = [column.to_list() for column in self.keys]
        return list(zip(*columns, strict=True)) if self.by else [()]

    @cached_property
    def key_column(self) -> pl.Series:
        """The keys as tables show them: a list for each group."""
        if not self.by:
            return pl.Series("key", [[]], pl.List(pl.String))
        return self.keys.select(key=pl.concat_list(pl.all())).to_series()

    def starting_with(self, prefix: Key) -> range:
        """The groups whose keys start so. They are neighbours, since the keys are sorted."""
        if not prefix:
            return range(self.size)
        known = self.__dict__.setdefault("_prefixes", {})
        if len(prefix) not in known:
            spans: dict[Key, range] = {}
            for index, key in enumerate(self.key_list):
                head = key[: len(prefix)]
                spans[head] = range(spans[head].start if head in spans else index, index + 1)
            known[len(prefix)] = spans
        found: range = known[len(prefix)].get(prefix, range(0))
        return found


def in_reading_order(keys: pl.Series) -> pl.Series:
    """The distinct keys: numbers by value, then names."""
    names = keys.unique().sort().slice(int(keys.has_nulls()))
    numbers = names.cast(pl.Float64, strict=False)
    if numbers.null_count() == len(names):
        return names
    return names.gather(np.lexsort((numbers.to_numpy(), numbers.is_null().to_numpy())))


def _ranks(keys: pl.Series) -> tuple[Indices, int]:
    """Each key's place among the distinct ones, with missing last, and how many there are."""
    order = in_reading_order(keys)
    ranks = keys.cast(pl.Enum(order)).to_physical().cast(pl.Int64)
    if keys.has_nulls():
        ranks = ranks.fill_null(len(order))
    return ranks.to_numpy().astype(np.intp, copy=False), len(order) + 1
