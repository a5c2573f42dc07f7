"""The first columns of a verdict's table, which say what it is about."""

import polars as pl

from fairpipe.data.rows import class_key
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text

ABOUT = pl.Schema({"statistic": pl.String(), "class": pl.String()})


def about(term: s.Term) -> dict[str, str | None]:
    if isinstance(term, s.Statistic):
        return {"statistic": str(term.name), "class": class_key(term.of_class)}
    return {"statistic": to_text(term), "class": None}


def headed(term: s.Term, table: pl.DataFrame) -> pl.DataFrame:
    """What is not finite becomes null."""
    floats = pl.col(pl.Float64)
    table = table.with_columns(pl.when(floats.is_finite()).then(floats))
    return pl.DataFrame([about(term)], ABOUT).join(table, how="cross", maintain_order="right")
