"""What is asked of rows that come in clusters, and what is kept of the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from fairpipe.cubes.fields import Field, GroupKey
from fairpipe.data.world import World
from fairpipe.statistics.cluster_sums import Spread

SPREADS = "spreads"
"""Among a world's cubes, the id of the table of its spreads. Only a world with clusters has it."""
COMPARISON, PEOPLE, KEPT, COVARIANCE = "comparison", "n", "kept", "covariance"
_SCHEMA = pl.Schema(
    {COMPARISON: pl.String(), **dict.fromkeys((PEOPLE, KEPT, *Spread._fields), pl.Float64())}
    | {COVARIANCE: pl.List(pl.Float64)}
)
NO_SPREADS = pl.DataFrame(schema=_SCHEMA)


@dataclass(frozen=True)
class Cluster(Field):
    """A whole number for each cluster. All rows that lack their cluster share one."""

    MISSING: ClassVar[int] = -(2**63)

    columns: tuple[str, ...] = ()
    """Filled in for the read. Where the audit has no clusters, the field is dropped."""

    @property
    def name(self) -> str:
        return "cluster"

    def of(self, world: World) -> pl.Expr:
        keys = [GroupKey(column).of(world) for column in self.columns]
        dtype, *others = map(world.dtype, self.columns)
        if dtype.is_integer() and not others and dtype != pl.Int128:
            return keys[0].cast(pl.Int64, wrap_numerical=True).fill_null(self.MISSING)
        hashed = pl.struct(key.cast(pl.String) for key in keys).hash().reinterpret(signed=True)
        return pl.when(key.is_not_null() for key in keys).then(hashed).otherwise(self.MISSING)


def as_table(name: str, spread: Spread, people: np.ndarray, kept: np.ndarray) -> pl.DataFrame:
    """`people` are in each estimate's group, and `kept` of them within its restrictions."""
    columns = {COMPARISON: [name] * len(people), PEOPLE: people, KEPT: kept, **spread._asdict()}
    return pl.DataFrame(columns).cast(_SCHEMA)


def as_spread(table: pl.DataFrame) -> Spread:
    covariance = np.array(table[COVARIANCE].explode()).reshape(table.height, -1)
    return Spread(*(np.array(table[name]) for name in Spread._fields[:-1]), covariance)  # type: ignore[call-arg]


def by_comparison(table: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
    return {name: own for (name,), own in table.partition_by(COMPARISON, as_dict=True).items()}


def without_few(table: pl.DataFrame, least: int) -> pl.DataFrame:
    """Small groups go, as they do from the cubes, so the rest still line up with those."""
    shown = [NO_SPREADS]
    for own in by_comparison(table).values():
        places = (own[PEOPLE] >= least).arg_true()
        large = own[places]
        if large.height and own.height > 1 and len(own[COVARIANCE][0]) == own.height:
            large = large.with_columns(pl.col(COVARIANCE).list.gather(places.to_list()))
        if not large[KEPT].is_between(0, least, "none").any():
            shown.append(large)
    return table if sum(map(len, shown)) == table.height else pl.concat(shown)
