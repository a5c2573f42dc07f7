"""Which features give the group away."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fairpipe.audit.causes.counting import counted_by, groupings
from fairpipe.audit.causes.gap import LEAST_CASES
from fairpipe.checks.tables import KEY
from fairpipe.config.model import Config
from fairpipe.cubes.grid import Floats
from fairpipe.metrics.clusters import largest_effect
from fairpipe.metrics.cubes import Cubes

SCHEMA = pl.Schema({"feature": pl.String(), "by": KEY, "key": KEY, "strength": pl.Float64()})


def tables(config: Config, cubes: Cubes) -> Iterator[pl.DataFrame]:
    """For each grouping and feature, the group that it tells best. Small ones are not tried."""
    least = max(LEAST_CASES, config.least_published, config.min_group_size)
    for by in groupings(config) if config.features else ():
        rows = []
        for start, feature, block in counted_by(config, cubes, by):
            margin = block.margin(feature, by)
            known = [place for place, key in enumerate(margin.keys) if None not in key]
            sizes = margin.sizes[known]
            is_large = np.minimum(sizes.sum(1), sizes.sum() - sizes.sum(1)) >= least
            if (tried := np.flatnonzero(is_large)).size:
                # Where rows are clustered, it is a whole cluster that must be left out.
                cases = sizes / largest_effect(cubes, start)
                skill = _skill(cases[tried], cases.sum(0))
                # The two groups of a pair tie, but for rounding.
                best = int(skill.round(9).argmax())
                key = margin.keys[known[tried[best]]]
                rows.append((feature.column, [*by], [*key], max(float(skill[best]), 0.0)))
        if rows:
            table = pl.DataFrame(rows, SCHEMA, orient="row")
            yield table.sort("strength", descending=True, maintain_order=True)


def _skill(members: Floats, everyone: Floats) -> Floats:
    """The share of the Brier score that knowing the level saves in guessing who is in each group.

    Each case is guessed from the others at its level and one average case, so a level of its own
    tells nothing.
    """
    prior = members.sum(1, keepdims=True) / everyone.sum()
    others = np.maximum(everyone, 1)
    if_member, if_not = (
        ((members - 1).clip(0) + prior) / others,
        (np.minimum(members, others - 1) + prior) / others,
    )
    loss = (members * (1 - if_member) ** 2 + (everyone - members) * if_not**2).sum(1)
    return np.asarray(1 - loss / (everyone.sum() * prior * (1 - prior))[:, 0])
