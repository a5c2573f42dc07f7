"""Random numbers that depend on a seed and a row's position, and on nothing else."""

import hashlib
import math

import polars as pl

from fairpipe.data.steps.base import Step, StepContext
from fairpipe.data.world import HIDDEN

POSITION = HIDDEN + "position"


class RandomStep(Step):
    seed: int | None = None
    """Another draw. It is mixed with the audit's seed, so that repeats still differ."""

    @property
    def is_random(self) -> bool:
        return True

    @property
    def row_wise(self) -> bool:
        return False

    def stream(self, context: StepContext, *names: str) -> int:
        return derived_seed(context.seed, self.seed, *names)


def derived_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def bits(seed: int) -> pl.Expr:
    """SplitMix64 at each POSITION; no two rows get the same. Polars' hash may change by release."""
    state = pl.col(POSITION).cast(pl.UInt64) * _word(0x9E3779B97F4A7C15) + _word(seed)
    state = state.xor(state // _word(2**30)) * _word(0xBF58476D1CE4E5B9)
    state = state.xor(state // _word(2**27)) * _word(0x94D049BB133111EB)
    return state.xor(state // _word(2**31))


def uniform(seed: int) -> pl.Expr:
    """Strictly between 0 and 1."""
    return ((bits(seed) // _word(2**12)).cast(pl.Float64) + 0.5) / 2**52


def normal(seed: int) -> pl.Expr:
    """By the Box–Muller transform."""
    length = (-2 * uniform(derived_seed(seed, "length")).log()).sqrt()
    return length * (2 * math.pi * uniform(derived_seed(seed, "angle"))).cos()


def _word(value: int) -> pl.Expr:
    return pl.lit(value, pl.UInt64)
