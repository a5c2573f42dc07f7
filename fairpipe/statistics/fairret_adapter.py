"""Our statistics inside fairret's losses."""

from typing import Any

from torch import Tensor

from fairpipe.statistics.base import RatioStatistic, Statistic
from fairpipe.statistics.linear_fractional import LinearFractionalStatistic


class FairretAdapter(Statistic):
    """Wraps a statistic for a loss of fairret's, as in `NormLoss(FairretAdapter(Accuracy()))`.

    Those losses iterate over the overall value, so here it is (1,), or (K, 1) for a stack.
    """

    def __init__(self, statistic: RatioStatistic) -> None:
        from fairret.statistic import LinearFractionalStatistic as FairretStatistic

        super().__init__()
        FairretStatistic.register(FairretAdapter)
        self.statistic = statistic

    def forward(
        self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any
    ) -> Tensor:
        return self.statistic.forward(pred, sens, *stat_args, **stat_kwargs)

    def overall_statistic(self, pred: Tensor, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        return self.forward(pred, None, *stat_args, **stat_kwargs)

    def fixed_constraint(
        self, fix_value: Tensor | float, sens: Tensor, *stat_args: Any, **stat_kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        if not isinstance(self.statistic, LinearFractionalStatistic):
            name = type(self.statistic).__name__
            raise TypeError(f"{name} is not linear-fractional, so it has no linear constraint")
        return self.statistic.fixed_constraint(fix_value, sens, *stat_args, **stat_kwargs)
