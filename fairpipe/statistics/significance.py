"""Tests of whether two rates differ at all."""

from functools import lru_cache
from math import erfc, sqrt

import numpy as np

# SciPy multiplies counts in 64 bits, and gives a wrong p-value when they overflow.
_MOST_CASES = 2 * 10**9


def pooled_z(share: float, size: float, other_share: float, other_size: float) -> float:
    """The difference in standard deviations, were both rates the same."""
    pooled = (share * size + other_share * other_size) / (size + other_size)
    variance = pooled * (1 - pooled) * (1 / size + 1 / other_size)
    return (share - other_share) / sqrt(variance) if variance > 0 else 0.0


def normal_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def student_p(t: float, freedom: float) -> float:
    from scipy.special import stdtr

    return 2 * float(stdtr(freedom, -abs(t)))


@lru_cache(maxsize=4096)
def fisher_p(hits: int, misses: int, other_hits: int, other_misses: int) -> float | None:
    """Fisher's two-sided exact test; None for counts so large that the normal one is as good."""
    if hits + misses + other_hits + other_misses > _MOST_CASES:
        return None
    from scipy.stats import fisher_exact

    return float(fisher_exact(np.array([[hits, misses], [other_hits, other_misses]])).pvalue)
