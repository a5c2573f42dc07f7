"""Statistics of the form Σ sens·(a + b·pred) / Σ sens·(c + d·pred)."""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar, TypeAlias

import torch
from torch import Tensor

from fairpipe.statistics.base import (
    RatioStatistic,
    ShapeError,
    check_sens,
    checked_label,
    checked_pred,
    group_sums,
    result_dtype,
    widened,
)

Coefficient: TypeAlias = Tensor | float

_NUMERATOR = ("num_intercept", "num_slope")
_DENOMINATOR = ("denom_intercept", "denom_slope")


class LinearFractionalStatistic(RatioStatistic):
    """A subclass supplies a, b, c and d: four methods of one signature, broadcastable to `pred`."""

    expected_signature: ClassVar[inspect.Signature]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        methods = {name: getattr(cls, name) for name in _NUMERATOR + _DENOMINATOR}
        signatures = {
            name: inspect.signature(method)
            for name, method in methods.items()
            if not getattr(method, "__isabstractmethod__", False)
        }
        forms = [
            [(p.name, p.kind, p.default is p.empty) for p in signature.parameters.values()]
            for signature in signatures.values()
        ]
        if any(form != forms[0] for form in forms):
            listed = "; ".join(f"{name}{signature}" for name, signature in signatures.items())
            raise TypeError(f"{cls.__name__}'s coefficients must share one signature: {listed}")
        if signatures:
            cls.expected_signature = next(iter(signatures.values()))

    @abstractmethod
    def num_intercept(self, *args: Any, **kwargs: Any) -> Coefficient:
        """a"""

    @abstractmethod
    def num_slope(self, *args: Any, **kwargs: Any) -> Coefficient:
        """b"""

    @abstractmethod
    def denom_intercept(self, *args: Any, **kwargs: Any) -> Coefficient:
        """c"""

    @abstractmethod
    def denom_slope(self, *args: Any, **kwargs: Any) -> Coefficient:
        """d"""

    @property
    def needs_label(self) -> bool:
        _, *parameters = self.expected_signature.parameters.values()
        return any(parameter.default is parameter.empty for parameter in parameters)

    def num(self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any) -> Tensor:
        pred = checked_pred(pred)
        a, b = self._per_row(_NUMERATOR, pred, stat_args, stat_kwargs)
        return group_sums(a + b * pred, sens)

    def denom(
        self, pred: Tensor, sens: Tensor | None, *stat_args: Any, **stat_kwargs: Any
    ) -> Tensor:
        pred = checked_pred(pred)
        c, d = self._per_row(_DENOMINATOR, pred, stat_args, stat_kwargs)
        return group_sums(c + d * pred, sens)

    def fixed_constraint(
        self, fix_value: Tensor | float, sens: Tensor, *stat_args: Any, **stat_kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """`(intercept, slope)`, each (N, S): `(intercept + slope * pred).sum(0)` is zero for
        exactly the groups whose statistic is `fix_value`."""
        check_sens(sens)
        dtype = result_dtype(sens, fix_value, *stat_args, *stat_kwargs.values())
        sens = widened(sens)
        value = torch.as_tensor(fix_value, dtype=sens.dtype, device=sens.device)
        if value.numel() != 1:
            raise ShapeError(f"fix_value has shape {tuple(value.shape)}; expected () or (1,)")
        value = value.reshape(())
        a, b, c, d = self._per_row(_NUMERATOR + _DENOMINATOR, sens, stat_args, stat_kwargs)
        return (sens * (a - value * c)).to(dtype), (sens * (b - value * d)).to(dtype)

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        """Coefficients that take nothing are spared the label, so that any statistics stack."""
        if len(self.expected_signature.parameters) == 1:
            return self.expected_signature.bind(self)
        try:
            return self.expected_signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None

    def _per_row(
        self, names: tuple[str, ...], like: Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Tensor]:
        """The named coefficients, each (N, 1), with the type and device of `like`."""
        shape = (len(like), 1)
        bound = self._bound(args, kwargs)
        if "label" in bound.arguments and self.needs_label:
            bound.arguments["label"] = checked_label(bound.arguments["label"], len(like))
        coefficients = []
        for name in names:
            given = getattr(self, name)(*bound.args[1:], **bound.kwargs)
            value = torch.as_tensor(given, dtype=like.dtype, device=like.device)
            if value.shape not in ((), (1,), (1, 1), shape):
                found = f"{type(self).__name__}.{name} has shape {tuple(value.shape)}"
                raise ShapeError(f"{found}; expected a scalar or {shape}, like pred")
            coefficients.append(value.expand(shape))
        return coefficients
