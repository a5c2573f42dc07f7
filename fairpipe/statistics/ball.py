"""The region that an attacker may move each point in."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Norm = Literal["linf", "l2"]


@dataclass(frozen=True)
class Ball:
    """A ball around each row of `centre`, cut by bounds.

    A *move* is a displacement in units of `scale`, and its norm is at most `radius`. A column of
    scale 0 is immutable. A centre that is outside the bounds may stay, but not go further out.
    """

    centre: Tensor
    """Shape (rows, columns); `scale`, `low` and `high` have one entry a column."""
    radius: float
    norm: Norm = "linf"
    scale: Tensor | None = None
    low: Tensor | None = None
    high: Tensor | None = None

    def at(self, moves: Tensor) -> Tensor:
        """The points that the moves reach, within the bounds in spite of rounding."""
        points = self.centre + self.scaled(moves)
        if self.low is not None:
            points = points.maximum(self.low.minimum(self.centre))
        if self.high is not None:
            points = points.minimum(self.high.maximum(self.centre))
        return points

    def scaled(self, values: Tensor) -> Tensor:
        """A move as a displacement, or a gradient by points as a gradient by moves."""
        return values if self.scale is None else values * self.scale.to(values.dtype)

    def moves(self, dtype: torch.dtype) -> "Moves":
        reach = self.centre.new_full(self.centre.shape[1:], self.radius)
        unit = torch.ones_like(reach)
        if self.scale is not None:
            reach, unit = reach * (self.scale > 0), self.scale.where(self.scale > 0, unit)
        least, most = -reach, reach
        if self.low is not None:
            least = ((self.low - self.centre) / unit).clamp_(max=0).maximum(least)
        if self.high is not None:
            most = ((self.high - self.centre) / unit).clamp_(min=0).minimum(most)
        return Moves(self.radius, self.norm, least.to(dtype), most.to(dtype))


@dataclass(frozen=True)
class Moves:
    """The moves that a ball allows: a box around 0, under L2 cut by a sphere."""

    radius: float
    norm: Norm
    least: Tensor
    """One entry a column, or, with bounds, a row of them for each point."""
    most: Tensor

    def of_rows(self, rows: Tensor) -> "Moves":
        least, most = (side[rows] if side.dim() == 2 else side for side in (self.least, self.most))
        return Moves(self.radius, self.norm, least, most)

    def furthest(self, direction: Tensor) -> Tensor:
        """The move with the greatest inner product with `direction`, exactly."""
        if self.norm == "linf":
            return self._room(direction) * direction.sign()
        length = direction.abs().amax(1, keepdim=True)
        unit = direction / length.where(length > 0, 1)
        return self._stretched(unit, torch.finfo(unit.dtype).max)

    def nearest(self, moves: Tensor) -> Tensor:
        """The Euclidean projection."""
        if self.norm == "linf":
            return moves.clamp(self.least, self.most)
        return self._stretched(moves, 1.0)

    def _room(self, direction: Tensor) -> Tensor:
        return self.most.where(direction > 0, -self.least)

    def _stretched(self, direction: Tensor, at_most: float) -> Tensor:
        """clamp(λ·direction) for the greatest λ that keeps it in the sphere, with λ² limited.

        Both the projection and the furthest move have this form, by their KKT conditions.
        """
        size, room = direction.square(), self._room(direction).square()
        squared = size.new_zeros(len(size), 1)
        # Columns that reach the box rest there and leave the radius to the others. Each round
        # adds to them, and never overshoots; two or three rounds are usual.
        for _ in range(size.shape[1] + 1):
            is_resting = size * squared >= room
            left = self.radius**2 - (room * is_resting).sum(1, keepdim=True)
            free = size.masked_fill(is_resting, 0).sum(1, keepdim=True)
            reach = (left / free).where(free > 0, 0).clamp(max=at_most)
            if not (reach > squared).any():
                break
            squared = reach.maximum(squared)
        return (direction * squared.sqrt()).clamp(self.least, self.most)
