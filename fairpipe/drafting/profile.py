"""What each column holds."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from fairpipe.data.keys import as_key
from fairpipe.data.outcomes import binary_class
from fairpipe.data.world import World

FEW_VALUES = 120
"""Up to about this many distinct values are counted one by one."""
UNKNOWN = "?"


@dataclass(frozen=True)
class Profile:
    name: str
    is_numeric: bool
    missing: int
    variety: float
    """About what share of the values are distinct."""
    low: float | None = None
    high: float | None = None
    has_fractions: bool = False
    has_unknowns: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    """Rows by key, the commonest first; empty where there are many values."""

    @property
    def words(self) -> list[str]:
        return words_of(self.name)

    @property
    def classes(self) -> set[str]:
        return set(map(binary_class, self.counts))

    @property
    def is_binary(self) -> bool:
        return 0 < len(self.classes) <= 2 and not self.has_fractions

    def has(self, pattern: str) -> bool:
        """Whether whole words of the name match."""
        return re.search(rf"\b(?:{pattern})\b", " ".join(self.words)) is not None


class Spread(NamedTuple):
    key: str
    mean: float
    low: float
    high: float


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())


def by_class(
    world: World, column: Profile, classes: Profile, key: str | None = None
) -> list[Spread]:
    """The column's numbers, or whether it holds `key`, in each class; the lowest mean first."""

    def keys(name: str) -> pl.Expr:
        return as_key(world.column(name), world.dtype(name))

    values = world.number(column.name) if key is None else keys(column.name) == key
    rows = world.frame.select(key=keys(classes.name), x=values.cast(pl.Float64)).drop_nulls()
    x = pl.col("x")
    found = rows.group_by("key").agg(mean=x.mean(), low=x.min(), high=x.max()).sort("mean", "key")
    return [Spread(*row) for row in found.collect().iter_rows()]


def profile(world: World, names: list[str]) -> tuple[int, list[Profile]]:
    """The number of rows, and a profile of each of these columns that has a value."""
    kinds = {name: world.dtype(name) for name in names}
    names = [
        n for n, d in kinds.items() if not (d.is_nested() or d in (pl.Binary, pl.Object, pl.Null))
    ]
    keys = {name: as_key(world.column(name), kinds[name]) for name in names}
    facts: list[pl.Expr] = []
    for name in names:
        is_numeric = kinds[name].is_numeric()
        values = world.number(name) if is_numeric else keys[name]
        found = {"missing": values.null_count(), "distinct": values.approx_n_unique()}
        if is_numeric:
            found |= {"low": values.min(), "high": values.max()}
            found |= {"has_fractions": (values != values.floor()).any()}
        else:
            found |= {"has_unknowns": (values == UNKNOWN).any()}
        facts.append(
            pl.struct(each.alias(fact) for fact, each in found.items()).alias(str(len(facts)))
        )
    rows, *summaries = world.frame.select(pl.len(), *facts).collect().row(0)
    about = dict(zip(names, summaries, strict=True))

    few = [name for name in names if about[name]["distinct"] <= FEW_VALUES]
    for each in about.values():
        each["variety"] = each.pop("distinct") / max(rows - each["missing"], 1)
    tallies = pl.collect_all(
        world.frame.group_by(key=keys[name])
        .len()
        .drop_nulls()
        .sort("len", "key", descending=[True, False])
        for name in few
    )
    counts = {name: dict(tally.iter_rows()) for name, tally in zip(few, tallies, strict=True)}
    return rows, [
        Profile(name, kinds[name].is_numeric(), counts=counts.get(name, {}), **about[name])
        for name in names
        if about[name]["missing"] < rows
    ]
