"""What each column holds."""

import re
from dataclasses import dataclass, field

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
    low: float | None = None
    high: float | None = None
    has_fractions: bool = False
    has_unknowns: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    """Rows by key, the commonest first; empty where there are many values."""

    @property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return re.findall(r"[^\W_]+", spaced.casefold())

    @property
    def classes(self) -> set[str]:
        return set(map(binary_class, self.counts))

    @property
    def is_binary(self) -> bool:
        return 0 < len(self.classes) <= 2 and not self.has_fractions

    def has(self, pattern: str) -> bool:
        """Whether whole words of the name match."""
        return re.search(rf"\b(?:{pattern})\b", " ".join(self.words)) is not None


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

    few = [name for name in names if about[name].pop("distinct") <= FEW_VALUES]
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
