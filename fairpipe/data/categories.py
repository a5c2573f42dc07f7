"""Text as small whole numbers."""

import polars as pl

_NAMESPACE = "fairpipe"


class Categories:
    """A type that numbers one column's values from 0, where the shared one numbers everyone's."""

    def __init__(self) -> None:
        self.dtype = pl.Categorical(pl.Categories.random(_NAMESPACE))
        # Polars forgets a type's categories once no column has that type.
        self._anchor = pl.Series(dtype=self.dtype)


def is_own(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _NAMESPACE
