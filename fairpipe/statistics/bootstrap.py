"""Intervals for any ratio of sums, from the cells of a cube rather than from rows."""

from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from math import ceil, inf
from operator import add
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairpipe.statistics.device import Device, choose_device
from fairpipe.statistics.estimates import Curve, Limits, Rates

HIT, MISS, IGNORED = 0, 1, -1
RESAMPLES = 1000
_RESAMPLES_IN_A_TAIL = 20
_MOST_RESAMPLES = 200_000
_MOST_DRAWS = 4 * 10**7
_DRAWS_AT_ONCE = 2 * 10**6
_WORK_A_DRAW = 200


@dataclass(frozen=True)
class Resampled:
    """A Bayesian bootstrap, with one more row in whichever cell hurts most.

    That row makes the limits Clopper and Pearson's where there are two kinds of cell, and keeps
    a group that happens to have one outcome only from getting an interval of no width.
    """

    weights: Tensor
    """(groups, cells)"""
    squares: Tensor
    numerators: Tensor
    """(cells,): what one row of each cell adds to the numerator."""
    denominators: Tensor
    seed: int = 0
    device: Device = "cpu"

    @property
    def value(self) -> Tensor:
        return (self.weights @ self.numerators) / (self.weights @ self.denominators)

    @property
    def step(self) -> Tensor:
        pulls = self.numerators - self.value[..., None] * self.denominators
        reach = pulls.amax(-1).clamp(min=0) - pulls.amin(-1).clamp(max=0)
        row_weight = (self.squares / self.weights).nan_to_num(0).amax(-1)
        step = reach * row_weight / (self.weights @ self.denominators)
        return torch.full_like(step, inf) if self._changes_sign else step

    @property
    def noise(self) -> Tensor:
        pulls = self.numerators - self.value[..., None] * self.denominators
        return (self.squares * pulls**2).sum(-1) / (self.weights @ self.denominators) ** 2

    @property
    def size(self) -> Tensor:
        return self.weights.sum(-1) ** 2 / self.squares.sum(-1)

    def narrowed(self, noise: Tensor) -> Self:
        """Its resamples draw whole cells, which know nothing of a smaller variance."""
        return self

    @property
    def _changes_sign(self) -> bool:
        return bool((self.denominators < 0).any())

    def shown(self, alpha: float) -> Limits:
        low, high = self._resample(alpha / 2, self._affordable(2 / alpha))
        undefined = ~self.value.isfinite()
        return Limits(low.masked_fill(undefined, torch.nan), high.masked_fill(undefined, torch.nan))

    def limits(self, tail: float) -> Limits:
        return self._resample(tail, self._affordable(_RESAMPLES_IN_A_TAIL / tail))

    def take(self, groups: Tensor) -> Self:
        return replace(
            self, weights=self.weights[..., groups, :], squares=self.squares[..., groups, :]
        )

    def grown(self, factor: float | Tensor) -> Self:
        times = torch.as_tensor(factor, dtype=torch.float64)[..., None]
        return replace(self, weights=self.weights * times, squares=self.squares * times)

    def _affordable(self, resamples: float) -> int:
        most = min(_MOST_RESAMPLES, _MOST_DRAWS // max(self.weights.numel(), 1))
        return max(RESAMPLES, min(ceil(resamples), most))

    def _resample(self, tail: float, resamples: int) -> Limits:
        shape = self.weights.shape[:-1]
        # This order statistic errs at most `tail` of the time, however few the resamples.
        rank = int(tail * (resamples + 1))
        if rank == 0 or self._changes_sign or not self.weights.numel():
            return Limits(self.weights.new_full(shape, -inf), self.weights.new_full(shape, inf))
        groups = torch.cat([self.weights, self.squares], -1).flatten(end_dim=-2)
        distinct, places = torch.unique(groups, dim=0, return_inverse=True)
        device = choose_device(self.device, distinct.numel() * resamples * _WORK_A_DRAW)
        # NumPy promises this stream for all its versions, so any machine can replay the draws.
        generator = np.random.RandomState(np.random.PCG64(self.seed % 2**64))
        at_once = max(1, _DRAWS_AT_ONCE // (resamples * len(self.numerators)))
        ends = [
            self._ends(batch.cpu(), resamples, rank, generator, device).cpu()
            for batch in distinct.split(at_once)
        ]
        low, high = torch.cat(ends, dim=1)[:, places]
        return Limits(low.reshape(shape), high.reshape(shape))

    def _ends(
        self,
        groups: Tensor,
        resamples: int,
        rank: int,
        generator: np.random.RandomState,
        device: torch.device,
    ) -> Tensor:
        weights, squares = groups[:, None].chunk(2, dim=-1)
        row_weight = (squares / weights).nan_to_num(0)
        rows = (weights / row_weight).nan_to_num(0).expand(-1, resamples, -1)
        drawn = torch.from_numpy(generator.standard_gamma(rows.numpy())) * row_weight
        extra = torch.from_numpy(generator.standard_exponential((len(groups), resamples, 1)))
        drawn, extra = drawn.to(device), (extra * row_weight.amax(-1, keepdim=True)).to(device)
        numerator, denominator = (
            (drawn @ per_row)[..., None] + extra * per_row
            for per_row in (self.numerators.to(drawn), self.denominators.to(drawn))
        )
        values = numerator / denominator
        low = values.nan_to_num(-inf, inf, -inf).amin(-1).kthvalue(rank).values
        high = values.nan_to_num(inf, inf, -inf).amax(-1).kthvalue(resamples + 1 - rank).values
        return torch.stack([low, high])


def as_share(numerators: Tensor, denominators: Tensor) -> tuple[Curve, tuple[int, ...]] | None:
    """If rows count in just two ways: the curve, and whether each cell is HIT, MISS or IGNORED."""
    return _as_share(tuple(zip(numerators.tolist(), denominators.tolist(), strict=True)))


@lru_cache
def _as_share(cells: tuple[tuple[float, float], ...]) -> tuple[Curve, tuple[int, ...]] | None:
    kinds = sorted(set(cells) - {(0, 0)})
    if len(kinds) != 2 or any(denominator < 0 for _, denominator in kinds):
        return None
    if kinds[0][0] * kinds[1][1] < kinds[1][0] * kinds[0][1]:
        kinds.reverse()
    sides = tuple(kinds.index(cell) if cell in kinds else IGNORED for cell in cells)
    return Curve(*kinds[HIT], *kinds[MISS]), sides


def ratio_of_sums(
    weights: Tensor,
    squares: Tensor,
    numerators: Tensor,
    denominators: Tensor,
    *,
    seed: int = 0,
    device: Device = "cpu",
) -> Rates | Resampled:
    """A closed form where there is one, and the bootstrap otherwise.

    The arguments are `Resampled`'s. They must list every cell that can occur, empty or not.
    """
    if (share := as_share(numerators, denominators)) is None:
        used = (numerators != 0) | (denominators != 0)
        cells = (part[..., used] for part in (weights, squares, numerators, denominators))
        weights, squares, numerators, denominators = cells
        return Resampled(weights, squares, numerators, denominators, seed, device)
    curve, sides = share

    def totals(sums: Tensor) -> tuple[Tensor, Tensor]:
        by_side = list(zip(sides, sums.unbind(-1), strict=True))
        hits, misses = (
            reduce(add, [cell for side, cell in by_side if side == wanted])
            for wanted in (HIT, MISS)
        )
        return hits, misses

    counts = totals(weights)
    return Rates(*counts, *(counts if squares is weights else totals(squares)), curve)
