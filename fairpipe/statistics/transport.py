"""Bottleneck transport: how far the farthest mass must move.

Masses are integers, so that sums of them are exact. `slack` is the mass that rounding may have
put on the wrong side, and that therefore need not be moved.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fairpipe.base.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Masses: TypeAlias = NDArray[np.int64]

MAX_PAIRS = 9_000_000
_FULL_MASS = 1 << 61
_TIED_SHARE = 1e-12
_ROWS_AT_A_GLANCE = 20_000
# SciPy's capacities are 32-bit, and it adds those of an edge's two directions.
_FLOW_BITS = 29
_UNLIMITED = (1 << (_FLOW_BITS + 1)) - 1


def longest_move(x: Floats, x_weights: Floats, y: Floats, y_weights: Floats) -> float:
    """W∞ between finite points with positive weights."""
    if x.shape[1] > 1:
        # The first rows alone usually show that the limit is passed, without sorting them all.
        _check_size(*(len(np.unique(p[:_ROWS_AT_A_GLANCE], axis=0)) for p in (x, y)))
    supply, demand, slack = _as_masses(x_weights, y_weights)
    (x, supply), (y, demand) = _merged(x, supply), _merged(y, demand)
    if x.shape[1] == 1:
        return max(
            _rightward(x[:, 0], supply, y[:, 0], demand, slack),
            _rightward(y[:, 0], demand, x[:, 0], supply, slack),
        )
    _check_size(len(x), len(y))
    return _bottleneck(x, supply, y, demand, slack)


def _check_size(left: int, right: int) -> None:
    if left * right > MAX_PAIRS:
        raise InputError(
            f"winf of several columns is limited to {MAX_PAIRS:,} pairs of distinct points, and "
            f"these sides have at least {left:,} × {right:,}; round or bin the columns, sample "
            "the rows, or compare one column at a time, which has no limit"
        )


def _as_masses(left: Floats, right: Floats) -> tuple[Masses, Masses, int]:
    """Both sides scaled to one total, and the slack: none where the weights are whole."""
    sides = (left, right)
    if all(w.max() < 2**53 and w.sum() < 2**53 and (w == np.floor(w)).all() for w in sides):
        totals = [int(w.sum()) for w in sides]
        if (common := math.lcm(*totals)) <= _FULL_MASS:
            a, b = (w.astype(np.int64) * (common // t) for w, t in zip(sides, totals, strict=True))
            return a, b, 0
    relative = (w / w.max() for w in sides)
    a, b = (np.rint(w * (_FULL_MASS / w.sum())).astype(np.int64) for w in relative)
    return a, b, int(_TIED_SHARE * _FULL_MASS) + len(left) + len(right)


def _merged(points: Floats, masses: Masses) -> tuple[Floats, Masses]:
    """The distinct points in order, each with all its mass."""
    order = np.argsort(points[:, 0]) if points.shape[1] == 1 else np.lexsort(points.T)
    points = points[order]
    starts = np.flatnonzero(np.append(True, (points[1:] != points[:-1]).any(axis=1)))
    return points[starts], np.add.reduceat(masses[order], starts)


def _rightward(x: Floats, supply: Masses, y: Floats, demand: Masses, slack: int) -> float:
    """The most by which y's quantile function exceeds x's."""
    last = len(y) - 1
    reached = np.searchsorted(np.cumsum(demand), np.cumsum(supply) - slack).clip(max=last)
    longest = (y[reached] - x).max()
    if slack:
        # A point lighter than the slack must still move to somewhere.
        above = np.searchsorted(y, x).clip(max=last)
        nearest = np.minimum(np.abs(y[above] - x), np.abs(y[(above - 1).clip(min=0)] - x))
        longest = max(longest, nearest.max())
    return max(0.0, float(longest))


def _bottleneck(x: Floats, supply: Masses, y: Floats, demand: Masses, slack: int) -> float:
    """Raises a lower bound until a flow along moves no longer than it carries all the mass.

    Where the flow gets stuck, its cut names points that have too little room within reach (Hall's
    condition), and the bound jumps to where they have enough. The flow so far stays valid.
    """
    from scipy.spatial.distance import cdist

    lengths = cdist(x, y)
    bound = float(max(lengths.min(axis=0).max(), lengths.min(axis=1).max()))
    flow = np.zeros(lengths.shape, dtype=np.int64)
    unsent, room = supply.copy(), demand.copy()
    while unsent.sum() > slack:
        stuck = _push(lengths <= bound, flow, unsent, room)
        if len(stuck):
            reach = lengths[stuck].min(axis=0)
            order = np.argsort(reach)
            enough = np.searchsorted(np.cumsum(demand[order]), supply[stuck].sum() - slack)
            bound = max(bound, float(reach[order[enough]]))
    return bound


def _push(
    allowed: NDArray[np.bool_], flow: Masses, unsent: Masses, room: Masses
) -> NDArray[np.int32]:
    """Adds to `flow` all that fits, and returns the points on the source's side of the cut.

    Only the leading bits of the unsent mass fit SciPy; later calls move the rest.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    n, m = allowed.shape
    source, sink = n + m, n + m + 1
    shift = max(0, int(unsent.sum()).bit_length() - _FLOW_BITS)
    senders, receivers = np.nonzero(allowed)
    sent, received = np.nonzero(flow)
    tails = (senders, n + received, np.full(n, source), n + np.arange(m))
    heads = (n + receivers, sent, np.arange(n), np.full(m, sink))
    limited = np.concatenate((flow[sent, received], unsent, room)) >> shift
    capacities = np.append(np.full(len(senders), _UNLIMITED), limited.clip(max=_UNLIMITED))
    ends = (np.concatenate(tails).astype(np.int32), np.concatenate(heads).astype(np.int32))
    graph = csr_array((capacities.astype(np.int32), ends), shape=(sink + 1, sink + 1))

    pushed = maximum_flow(graph, source, sink).flow
    pushed.eliminate_zeros()
    moves = pushed[:n, n:source].tocoo()
    amounts = moves.data.astype(np.int64) << shift
    flow[moves.row, moves.col] += amounts
    np.subtract.at(unsent, moves.row, amounts)
    np.subtract.at(room, moves.col, amounts)

    reachable = breadth_first_order((graph - pushed) > 0, source, return_predecessors=False)
    return np.asarray(reachable[reachable < n])
