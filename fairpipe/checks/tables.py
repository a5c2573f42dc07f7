"""Tables beside a verdict, which most audits never open."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

Recipe = Callable[[], pl.DataFrame]

KEY = pl.List(pl.String)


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
