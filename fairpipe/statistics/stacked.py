"""Several linear-fractional statistics as one."""

from typing import Any, cast

import torch
from torch import Tensor

from fairpipe.statistics.base import ShapeError
from fairpipe.statistics.linear_fractional import LinearFractionalStatistic


class StackedLinearFractionalStatistic(LinearFractionalStatistic):
    """K statistics at once: values are (K, S), and the overall value is (K,).

    A stack among the members contributes its own members.
    """

    def __init__(self, *statistics: LinearFractionalStatistic) -> None:
        super().__init__()
        if not statistics or not all(isinstance(s, LinearFractionalStatistic) for s in statistics):
            raise ValueError(f"a stack takes linear-fractional statistics, not {statistics!r}")
        self.statistics = torch.nn.ModuleList()
        for member in statistics:
            nested = isinstance(member, StackedLinearFractionalStatistic)
            self.statistics.extend(cast(Any, member).statistics if nested else [member])

    @property
    def _members(self) -> list[LinearFractionalStatistic]:
        return cast(list[LinearFractionalStatistic], list(self.statistics))

    @property
    def needs_label(self) -> bool:
        return any(member.needs_label for member in self._members)

    def num_intercept(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._stacked("num_intercept", args, kwargs)

    def num_slope(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._stacked("num_slope", args, kwargs)

    def denom_intercept(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._stacked("denom_intercept", args, kwargs)

    def denom_slope(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._stacked("denom_slope", args, kwargs)

    def num(self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        return torch.stack([m.num(pred, sens, *stat_args, **stat_kwargs) for m in self._members])

    def denom(
        self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any
    ) -> Tensor:
        return torch.stack([m.denom(pred, sens, *stat_args, **stat_kwargs) for m in self._members])

    def fixed_constraint(
        self, fix_value: Tensor | float, sens: Tensor, *stat_args: Any, **stat_kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """Two (N, K·S) tensors, the first member's columns first, for one value or K."""
        count = len(self.statistics)
        values: list[Tensor | float] = [fix_value] * count
        if isinstance(fix_value, Tensor) and fix_value.numel() != 1:
            if fix_value.shape not in ((count,), (count, 1)):
                expected = f"(), ({count},) or ({count}, 1)"
                found = tuple(fix_value.shape)
                raise ShapeError(f"fix_value has shape {found}; expected {expected}")
            values = list(fix_value)
        constraints = [
            member.fixed_constraint(value, sens, *stat_args, **stat_kwargs)
            for member, value in zip(self._members, values, strict=True)
        ]
        intercepts, slopes = zip(*constraints, strict=True)
        return torch.cat(intercepts, dim=1), torch.cat(slopes, dim=1)

    def _stacked(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        """(N, K, 1), or (1, K, 1) where every member's coefficient is a constant."""
        values = []
        for member in self._members:
            bound = member._bound(args, kwargs)
            values.append(getattr(member, name)(*bound.args[1:], **bound.kwargs))
        tensors = [x for x in (*values, *args, *kwargs.values()) if isinstance(x, Tensor)]
        like = tensors[0] if tensors else torch.empty(0)
        dtype = torch.promote_types(like.dtype, torch.get_default_dtype())
        columns = [
            torch.as_tensor(value, dtype=dtype, device=like.device).reshape(-1, 1)
            for value in values
        ]
        return torch.stack(torch.broadcast_tensors(*columns), dim=-2)  # type: ignore[no-untyped-call]
