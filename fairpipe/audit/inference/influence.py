"""How each row pulls its group's statistic, and so how two worlds' errors go together.

To first order, a statistic's sampling error is the sum over its rows of weight times pull.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from fairpipe.audit.inference.samples import Sample, auc_sample, sample_of, squared
from fairpipe.audit.inference.standardising import Strata
from fairpipe.audit.model import scoring
from fairpipe.audit.model.cells import Floats, Indices, View
from fairpipe.audit.model.tally import Tally
from fairpipe.data.joint import PRODUCT
from fairpipe.statistics.paired import Noise, Paired
from fairpipe.statistics.scores import placements
from fairpipe.statistics.strata import common_mix, standardising_factors

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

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
        cells = self.view.cells
        if power and self.quantity is None:
            return np.zeros(cells.frame.height)
        return cells.measure(squared(cells.roles) + (power and f"{power}:{self.quantity}"))


def of_ratio(model: "Model", tally: Tally) -> Influence:
    with np.errstate(all="ignore"):
        pull = _pull(tally, 1 / tally.denominator, -tally.values / tally.denominator)
    return Influence(sample_of(model, tally), tally.view, [pull], tally.quantity)


def of_standardised(model: "Model", strata: Strata) -> Influence:
    """Rows vary within their stratum, and the mix of strata varies from sample to sample."""
    tally, totals = strata.tally, strata.totals
    scale = (standardising_factors(totals) / common_mix(totals).sum()).numpy().ravel()
    sample, values = strata.standardised_sample(model), np.nan_to_num(tally.values)
    apart = values - np.repeat(sample.value.numpy(), len(strata.keys))
    pulls = [_pull(tally, scale, -values * scale), _pull(tally, 0 * scale, apart * scale)]
    view = View(tally.view.cells, strata.groups, tally.view.kept)
    return Influence(sample, view, pulls, tally.quantity)


def of_auc(view: View) -> Influence:
    sample, counts, columns = auc_sample(view), scoring.counting_cells(view), scoring.scored(view)
    _, label, weight, group = columns
    own_class = 2 * group + label.long()
    apart = placements(*columns, view.grid.size) - sample.value[group]
    pull = np.zeros(len(counts))
    pull[counts] = (apart / torch.bincount(own_class, weight)[own_class]).numpy()
    return Influence(sample, view, [(pull, np.zeros_like(pull))])


def pair(now: Influence, before: Influence) -> Paired:
    """Both must be over the same cells, and number their groups alike."""
    cells, size = before.view.cells, before.view.grid.size
    stays = now.view.kept & before.view.kept & (now.view.grid.group == before.view.grid.group)
    products = np.zeros(len(stays))
    if now.quantity is not None and before.quantity is not None:
        products = cells.measure(f"{squared(cells.roles)}x:{PRODUCT}{now.quantity}")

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


def _pull(tally: Tally, on_numerator: Floats, on_denominator: Floats) -> Pull:
    """Given how far the statistic moves with each group's two sums."""
    kind, group = tally.kinds.of_cell.astype(np.intp), tally.view.grid.group
    top, bottom = tally.unit_numerator, tally.unit_denominator
    on_numerator, on_denominator = on_numerator[group], on_denominator[group]

    def of_a_row(kind: Indices) -> Floats:
        return on_numerator * top[kind] + on_denominator * bottom[kind]

    if tally.quantity is None:
        constant, slope = of_a_row(kind), np.zeros(len(kind))
    elif tally.kinds.count == 1:
        constant, slope = on_denominator, on_numerator
    else:
        constant = of_a_row(kind - 2)
        slope = of_a_row(kind) - constant
    return np.where(kind < 0, 0, constant), np.where(kind < 0, 0, slope)
