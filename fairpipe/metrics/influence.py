"""How each row pulls its group's statistic, and so how two worlds' errors go together.

To first order, a statistic's sampling error is the sum over its rows of weight times pull.
"""

from dataclasses import dataclass

import numpy as np
import torch

from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.joint import PRODUCT
from fairpipe.cubes.specs import squared_measure
from fairpipe.cubes.view import View
from fairpipe.statistics.bootstrap import Resampled
from fairpipe.statistics.estimates import Means, Rates
from fairpipe.statistics.paired import Noise, Paired

Sample = Rates | Means | Resampled
Pull = tuple[Floats, Floats]
"""For each cell, a and b: a row whose quantity is x pulls by a + b·x."""


@dataclass(frozen=True, eq=False)
class Influence:
    """A statistic in one world of a joint cube."""

    sample: Sample
    view: View
    pulls: list[Pull]
    """One for each source of error."""
    quantity: str | None = None

    def moment(self, power: str) -> Floats:
        """Σw², Σw²·x or Σw²·x² in each cell, for the power "", "x" or "x2"."""
        cube = self.view.cube
        if power and self.quantity is None:
            return np.zeros(cube.frame.height)
        return cube.measure(squared_measure(cube.roles) + (power and f"{power}:{self.quantity}"))


def pair(now: Influence, before: Influence) -> Paired:
    """Both must be over the same cells, and number their groups alike."""
    cube, size = before.view.cube, before.view.grid.size
    stays = now.view.kept & before.view.kept & (now.view.grid.group == before.view.grid.group)
    products = np.zeros(len(stays))
    if now.quantity is not None and before.quantity is not None:
        products = cube.measure(f"{squared_measure(cube.roles)}x:{PRODUCT}{now.quantity}")

    def covariance(one: Influence, other: Influence, products: Floats) -> Floats:
        plain, of_one, of_other = one.moment(""), one.moment("x"), other.moment("x")
        with np.errstate(all="ignore"):
            return sum(
                (
                    a * c * plain + b * c * of_one + a * d * of_other + b * d * products
                    for (a, b), (c, d) in zip(one.pulls, other.pulls, strict=True)
                ),
                np.zeros(len(stays)),
            )

    def by_group(group: Indices, parts: Floats) -> torch.Tensor:
        return torch.from_numpy(np.bincount(group, parts, size).astype(np.float64))

    def variance(world: Influence) -> torch.Tensor:
        # A row that changes its group pulls on two, and (p + q)² is at most 2p² + 2q².
        own = covariance(world, world, world.moment("x2")) * np.where(stays, 1, 2)
        return by_group(world.view.grid.group, np.where(world.view.kept, own, 0))

    together = np.where(stays, covariance(now, before, products), 0)
    noise = Noise(variance(now), variance(before), by_group(now.view.grid.group, together))
    return Paired(now.sample, before.sample, noise)
