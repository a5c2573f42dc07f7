"""Tables beside a verdict, which most audits never open."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from fairpipe.data.rows import class_key
from fairpipe.statel import syntax as s

Recipe = Callable[[], pl.DataFrame]

ABOUT = pl.Schema({"statistic": pl.String(), "class": pl.String()})
KEY = pl.List(pl.String)


def about(term: s.Term) -> dict[str, str | None]:
    assert isinstance(term, s.Statistic)
    return {"statistic": term.name, "class": class_key(term.of_class)}


class LazyTables(Mapping[str, pl.DataFrame]):
    """Each is made of its parts when asked for. The recipes hold no rows, and can be pickled."""

    def __init__(self, recipes: Mapping[str, Sequence[Recipe]]) -> None:
        self._recipes = recipes

    def __getitem__(self, name: str) -> pl.DataFrame:
        return pl.concat(recipe() for recipe in self._recipes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._recipes)

    def __len__(self) -> int:
        return len(self._recipes)
