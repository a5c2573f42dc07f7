"""How each row pulls its group's statistic, and so how errors vary and go together.

To first order, a statistic's sampling error is the sum over its rows of weight times pull.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.joint import PRODUCT
from fairpipe.cubes.specs import squared_measure
from fairpipe.cubes.view import View
from fairpipe.statistics.paired import Noise

Pull = tuple[Floats, Floats]
"""For each cell, a and b: a row whose quantity is x pulls by a + b·x."""


class RowPulls(NamedTuple):
    """For a metric that needs the rows: of each, in their order, and 0 where it does not count."""

    group: Indices
    pull: Floats
    share: Floats
    """Like the pull, for a weight of 1: its part of all that its group's value rests on."""


@dataclass(frozen=True, eq=False)
class Influence:
    """A statistic in the groups of a view."""

    view: View
    pulls: list[Pull]
    """One for each source of error."""
    share: Pull
    """A row's part of its group's denominator."""
    quantity: str | None = None

    @staticmethod
    def of_cells(view: View, rows: RowPulls) -> "Influence":
        """Where the rows of a cell are all alike, so that it stands for one."""
        none = np.zeros_like(rows.pull)
        return Influence(view, [(rows.pull, none)], (rows.share, none))

    @property
    def noise(self) -> torch.Tensor:
        """Each group's sampling variance, for independent rows."""
        return self.by_group(self.squares)

    @property
    def squares(self) -> Floats:
        """Each cell's part of the noise."""
        return _products(self, self, self.moment("x2"), len(self.view.kept))

    def by_group(self, parts: Floats) -> torch.Tensor:
        grid, kept = self.view.grid, self.view.kept
        sums = np.bincount(grid.group, np.where(kept, parts, 0), grid.size)
        return torch.from_numpy(sums.astype(np.float64))

    def moment(self, power: str) -> Floats:
        """Σw², Σw²·x or Σw²·x² in each cell, for the power "", "x" or "x2"."""
        cube = self.view.cube
        if power and self.quantity is None:
            return np.zeros(cube.frame.height)
        return cube.measure(squared_measure(cube.roles) + (power and f"{power}:{self.quantity}"))


def paired_noise(now: Influence, before: Influence) -> Noise:
    """Both number their groups alike. `before` has the cells of `now`, and then any dropped."""
    cube, shared = now.view.cube, len(now.view.kept)
    is_in_both: Mask = now.view.kept & before.view.kept[:shared]
    moves = is_in_both & (now.view.grid.group != before.view.grid.group[:shared])
    products = np.zeros(shared)
    if now.quantity is not None and before.quantity is not None:
        products = cube.measure(f"{squared_measure(cube.roles)}x:{PRODUCT}{now.quantity}")

    def variance(world: Influence) -> torch.Tensor:
        # A row that changes its group pulls on two, and (p + q)² is at most 2p² + 2q².
        squares = world.squares
        squares[:shared] *= 1 + moves
        return world.by_group(squares)

    together = np.where(is_in_both & ~moves, _products(now, before, products, shared), 0)
    return Noise(variance(now), variance(before), now.by_group(together))


def _products(one: Influence, other: Influence, products: Floats, cells: int) -> Floats:
    """Σw² times both pulls, in each of the first cells. `products` is of the two quantities."""
    plain, of_one, of_other = one.moment(""), one.moment("x"), other.moment("x")[:cells]
    total = np.zeros(cells)
    with np.errstate(all="ignore"):
        for (a, b), (c, d) in zip(one.pulls, other.pulls, strict=True):
            total += c[:cells] * (a * plain + b * of_one)
            total += d[:cells] * (a * of_other + b * products)
    return total
