"""Deciding by the median score, as scoring rates do."""

import polars as pl

from fairpipe.base.errors import ConfigError
from fairpipe.data.outcomes import weight
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import is_counted
from fairpipe.data.world import HIDDEN, World

ABOVE = HIDDEN + "above_median"


class AboveMedian(Step):
    """Positive where the score is strictly above the median of all rows."""

    keyword = "above_median"
    short_forms = ({"type": "null"},)

    @property
    def row_wise(self) -> bool:
        return False

    @property
    def decides(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        if world.roles.task != "binary" or world.roles.score is None:
            raise ConfigError("it needs a binary audit's scores; name them in columns.score")
        score = world.number(world.roles.score)
        cases = weight(world) if is_counted(world) else pl.lit(1.0)
        levels = world.frame.select(score=score, cases=cases).drop_nulls("score")
        levels = levels.group_by("score").agg(pl.col("cases").sum()).sort("score")
        reached, half = pl.col("cases").cum_sum(), pl.col("cases").sum() / 2
        middle = levels.select(
            lower=pl.col("score").filter(reached >= half).min(),
            upper=pl.col("score").filter(reached > half).min(),
        )
        lower, upper = middle.collect().row(0)
        # No score lies between the two middle ones, so rounding their mean cannot move anyone.
        is_above = score > pl.lit(lower, pl.Float64)
        world = world.with_frame(world.frame.with_columns(is_above.alias(ABOVE)))
        world = world.with_roles(prediction=ABOVE, positive_prediction=None, threshold=None)
        if upper is None:
            return world
        return noted(world, "median", score=f"{(lower + upper) / 2:.10g}")
