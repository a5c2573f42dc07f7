"""Which of a relation's worlds lie within its W∞ distance, and how that is known."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from fairpipe.audit.config.sections import Within
from fairpipe.audit.model.distances import wasserstein
from fairpipe.audit.planning import routes
from fairpipe.audit.reading.worlds import keeps
from fairpipe.data import outcomes
from fairpipe.statel.scope import Member, Restrict, Scope
from fairpipe.wording import figure

if TYPE_CHECKING:
    from fairpipe.audit.model.structure import Model

# Adding a step of exactly ε to a float can overshoot it by rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Nearness:
    world: Scope
    is_near: bool
    how: str


def nearness(model: "Model", here: Scope, there: Scope, within: Within) -> Nearness:
    if here == there:
        return Nearness(there, True, "it is the same world")
    limit = within.epsilon * (1 + ROUNDING)
    (x, x_weights), (y, y_weights) = (_points(model, scope, within) for scope in (here, there))
    if not x_weights.any() or not y_weights.any():
        # Sorting it out would let an empty world go unnoticed.
        return Nearness(there, True, "it has no row to measure a distance on")
    if x.shape == y.shape and torch.equal(x_weights, y_weights):
        longest = float((x - y).norm(dim=1).max())
        if longest <= limit:
            return Nearness(there, True, f"no row moved further than {figure(longest)}")
    # One column's distance bounds the whole from below, and is quick.
    least = max(
        wasserstein((x[:, [column]], x_weights), (y[:, [column]], y_weights))
        for column in range(x.shape[1])
    )
    if least > limit and x.shape[1] > 1:
        return Nearness(there, False, f"one column alone is {figure(least)} away")
    exact = least if x.shape[1] == 1 else wasserstein((x, x_weights), (y, y_weights))
    return Nearness(there, exact <= limit, f"the exact distance is {figure(exact)}")


def _points(model: "Model", scope: Scope, within: Within) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows in their order, which pairs those of a transformation with their originals."""
    route = routes.route(scope, model.config)
    world = model.world(route.world)
    frame = world.frame
    moves: list[Restrict | Member] = [*map(Restrict, route.rows), *route.members]
    for move in moves:
        frame = frame.filter(keeps(move, world))
    columns = [*map(world.number, within.columns), outcomes.weight(world)]
    rows = frame.select(column.alias(str(place)) for place, column in enumerate(columns))
    table = torch.from_numpy(rows.drop_nulls().collect().to_numpy(order="c", writable=True))
    return table[:, :-1], table[:, -1]
