"""The worst points of a ball for a model: exact for linear models, else by gradient ascent."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from fairpipe.statistics.ball import Ball, Moves, Norm
from fairpipe.statistics.saddle import satisfy_all

Objective = Callable[[Tensor], Tensor]
"""From a model's outputs to the value, for each row, that the attacker raises."""

_MOST_OTHER_CLASSES = 9
# Where two outputs take turns to be the highest, bare gradients zigzag along the ridge.
_MOMENTUM = 0.75


@dataclass(frozen=True)
class Affine:
    """A linear model, whose worst points need no search."""

    weight: Tensor
    """Shape (outputs, columns)."""
    bias: Tensor

    def __call__(self, points: Tensor) -> Tensor:
        return points @ self.weight.to(points).T + self.bias.to(points)


@dataclass(frozen=True)
class Found:
    points: Tensor
    exact: bool
    """No row can be made to meet the aim elsewhere in its ball if it does not here."""


@dataclass(frozen=True)
class Attacker:
    """Attacks on `model`, which maps points (rows, columns) to outputs (rows, outputs)."""

    model: Callable[[Tensor], Tensor]
    ball: Ball
    steps: int = 20
    restarts: int = 0
    """Further searches, from random points; the first starts at the centre."""
    seed: int = 0
    dtype: torch.dtype = torch.float64
    """What the model takes."""

    def outputs(self, points: Tensor) -> Tensor:
        with torch.no_grad():
            return self.model(points.to(self.dtype))

    def push(self, weights: Tensor) -> Found:
        """Raise each row's weighted sum of outputs as far as possible."""
        if isinstance(self.model, Affine):
            direction = weights.to(self.ball.centre) @ self.model.weight.to(self.ball.centre)
            moves = self.ball.moves(direction.dtype).furthest(self.ball.scaled(direction))
            return Found(self.ball.at(moves), exact=True)
        return self._search(lambda outputs: (outputs * weights.to(outputs)).sum(1))

    def mispredict(self, truth: Tensor, link: Callable[[Tensor], Tensor] = torch.positive) -> Found:
        """Move a single output, after a rising link, as far from the truth as possible."""
        up = torch.ones_like(truth)[:, None]
        ends = (self.push(weights) for weights in (up, -up))
        return self._best(ends, lambda outputs: (link(outputs[:, 0]) - truth).abs())

    def misclassify(self, classes: Tensor) -> Found:
        """Let any other output beat each row's own class."""
        start = self.outputs(self.ball.centre)
        own = classes[:, None]
        ranked = start.scatter(1, own, -math.inf).argsort(1, descending=True)[:, :-1]
        if not isinstance(self.model, Affine):
            ranked = ranked[:, :_MOST_OTHER_CLASSES]
        # The runner-up is not always the easiest class to reach, so each other gets its turn.
        against_own = torch.zeros_like(start).scatter(1, own, -1)
        tries = (self.push(against_own.scatter(1, other[:, None], 1)) for other in ranked.T)
        # A tie goes to the first class, so of two ties only one may be a wrong decision.
        return self._best(
            tries, lambda outputs: (outputs.argmax(1) != classes).to(outputs) - _lead(outputs, own)
        )

    def impersonate(self, target: int) -> Found:
        """Let the target's output beat all others."""
        centre = self.ball.centre
        if not isinstance(self.model, Affine):
            column = centre.new_full((len(centre), 1), target, dtype=torch.long)
            return self._search(lambda outputs: _lead(outputs, column))
        weight, start = self.model.weight.to(centre), self.model(centre)
        others = [index for index in range(len(weight)) if index != target]
        moves, is_settled = satisfy_all(
            self.ball.scaled(weight[target] - weight[others]),
            start[:, [target]] - start[:, others],
            self.ball.moves(centre.dtype),
        )
        return Found(self.ball.at(moves), is_settled)

    def _best(self, tries: Iterable[Found], objective: Objective) -> Found:
        points, exact = self.ball.centre, True
        highest = objective(self.outputs(points))
        for found in tries:
            value = objective(self.outputs(found.points))
            is_better = value > highest
            points = found.points.where(is_better[:, None], points)
            highest, exact = value.where(is_better, highest), exact and found.exact
        return Found(points, exact)

    def _search(self, objective: Objective) -> Found:
        allowed = self.ball.moves(self.dtype)
        first = self._ascend(
            objective, allowed, torch.zeros_like(self.ball.centre, dtype=self.dtype)
        )
        if not self.restarts:
            return first
        # Drawn on the CPU, so that every device starts from the same points.
        generator = torch.Generator().manual_seed(self.seed)
        tries = [first]
        for _ in range(self.restarts):
            uniform = torch.rand(self.ball.centre.shape, generator=generator, dtype=self.dtype)
            start = (2 * uniform.to(self.ball.centre.device) - 1) * self.ball.radius
            tries.append(self._ascend(objective, allowed, allowed.nearest(start)))
            tries = [self._best(tries, objective)]
        return tries[0]

    def _ascend(self, objective: Objective, allowed: Moves, moves: Tensor) -> Found:
        """Projected gradient ascent that keeps each row's best point."""
        centre = self.ball.centre.to(self.dtype)
        best, highest = moves, centre.new_full((len(centre),), -math.inf)
        heading = torch.zeros_like(moves)
        for step in range(self.steps + 1):
            is_last = step == self.steps
            points = (centre + self.ball.scaled(moves)).requires_grad_(not is_last)
            with torch.set_grad_enabled(not is_last), _without_cudnn():
                value = objective(self.model(points))
                total = value.sum()
            is_better = value > highest
            best = moves.where(is_better[:, None], best)
            highest = value.detach().where(is_better, highest)
            if not is_last:
                [gradient] = torch.autograd.grad(total, points)
                # The first step can cross the ball; the last third settle, without momentum.
                momentum = _MOMENTUM if 3 * step < 2 * self.steps else 0
                heading = self.ball.scaled(gradient.nan_to_num()).add(heading, alpha=momentum)
                size = self.ball.radius * (1 + math.cos(math.pi * step / self.steps))
                moves = allowed.nearest(moves.add(_steepest(heading, self.ball.norm), alpha=size))
        # A move rounded to the model's precision may lie just outside the ball.
        precise = self.ball.moves(self.ball.centre.dtype).nearest(best.to(self.ball.centre))
        return Found(self.ball.at(precise), exact=False)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN gives a recurrent layer gradients only in training mode, where dropout is on."""
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def _steepest(gradient: Tensor, norm: Norm) -> Tensor:
    """The move of norm 1 that gains most."""
    if norm == "linf":
        return gradient.sign()
    # Squares of a saturated model's gradients would underflow.
    gradient = (gradient / gradient.abs().amax(1, keepdim=True)).nan_to_num_()
    return torch.nn.functional.normalize(gradient)


def _lead(outputs: Tensor, column: Tensor) -> Tensor:
    """By how much each row's given output exceeds its highest other."""
    return outputs.gather(1, column)[:, 0] - outputs.scatter(1, column, -math.inf).amax(1)
