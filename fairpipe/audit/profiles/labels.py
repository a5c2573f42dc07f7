"""The share of rows whose label has arrived, by group and decision."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairpipe.cubes.cube import Cube
from fairpipe.cubes.fields import ACTUAL, PREDICTED
from fairpipe.cubes.grid import Mask
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s

NAMES = pl.List(pl.String)


def tables(cubes: Cubes) -> Iterator[pl.DataFrame]:
    """Nothing where every row has its label."""
    scope = cubes.settings.label_start
    overall = cubes.view(scope).cube
    if overall.roles.label is None or overall.is_known(ACTUAL.name).all():
        return
    for by in dict.fromkeys([(), *cubes.settings.groups]):
        view = cubes.view(scope, by=by)
        is_labelled = view.cube.is_known(ACTUAL.name)
        for decision, is_so in _decisions(view.cube):
            counts = {
                "key": view.grid.key_column,
                "rows": view.total("size", is_so).round().astype(np.int64),
                "labelled": view.total("size", is_so & is_labelled).round().astype(np.int64),
            }
            yield (
                pl.DataFrame(counts)
                .filter(pl.col("rows") > 0)
                .select(
                    pl.lit(list(by), NAMES).alias("by"),
                    "key",
                    pl.lit(decision, pl.String).alias("decision"),
                    "rows",
                    "labelled",
                    share=pl.col("labelled") / pl.col("rows"),
                )
            )


def _decisions(cells: Cube) -> Iterator[tuple[str | None, Mask]]:
    """None stands for rows without a decision."""
    if not cells.roles.has_decisions:
        yield None, np.ones(cells.frame.height, bool)
        return
    if cells.roles.task == "binary":
        said = cells.truth(s.Outcome("predicted"))
        yield from (("positive", said == 1), ("negative", said == 0))
    else:
        classes = cells.frame[PREDICTED.name]
        for name in classes.drop_nulls().unique().sort():
            yield name, classes.eq_missing(name).to_numpy()
    yield None, ~cells.is_known(PREDICTED.name)
