"""Whether some move makes several linear functions positive at once, with a proof either way."""

import torch
from torch import Tensor

from fairpipe.statistics.ball import Moves

_MOST_ROUNDS = 400
_STEPS_A_ROUND = 10


def satisfy_all(slopes: Tensor, offsets: Tensor, allowed: Moves) -> tuple[Tensor, bool]:
    """For each row, a move with `slopes @ move + offsets > 0`; and whether all rows are settled.

    `slopes` is (functions, columns) and `offsets` is (rows, functions). A row is settled by such a
    move, or by a mix of the functions that no move makes positive. Extragradient steps on the
    game between moves and mixes approach both.
    """
    lengths = slopes.norm(dim=1)
    is_flat = lengths == 0
    slopes = slopes / lengths.where(~is_flat, 1)[:, None]
    offsets = (offsets / lengths).where(~is_flat, offsets.sign())
    rate = 0.9 / max(float(torch.linalg.matrix_norm(slopes, 2)), 1.0)
    move_rate, mix_rate = rate * allowed.radius, rate / allowed.radius

    rows = torch.arange(len(offsets), device=offsets.device)
    mixes = torch.zeros_like(offsets).scatter(1, offsets.argmin(1, keepdim=True), 1)
    moves = allowed.furthest(mixes @ slopes)
    found = moves.clone()
    for _ in range(_MOST_ROUNDS):
        found[rows] = moves
        direction = mixes @ slopes
        bound = (allowed.furthest(direction) * direction).sum(1) + (mixes * offsets).sum(1)
        is_open = ((moves @ slopes.T + offsets).amin(1) <= 0) & (bound >= 0)
        if not is_open.any():
            return found, True
        rows, moves, mixes, offsets = (part[is_open] for part in (rows, moves, mixes, offsets))
        allowed = allowed.of_rows(is_open)
        for _ in range(_STEPS_A_ROUND):
            ahead = allowed.nearest(moves + move_rate * mixes @ slopes)
            mix_ahead = _onto_simplex(mixes - mix_rate * (moves @ slopes.T + offsets))
            moves = allowed.nearest(moves + move_rate * mix_ahead @ slopes)
            mixes = _onto_simplex(mixes - mix_rate * (ahead @ slopes.T + offsets))
    return found, False


def _onto_simplex(values: Tensor) -> Tensor:
    ranks = torch.arange(1, values.shape[1] + 1, device=values.device)
    excess = (values.sort(1, descending=True).values.cumsum(1) - 1) / ranks
    return (values - excess.amax(1, keepdim=True)).clamp(min=0)
