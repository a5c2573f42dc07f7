"""Tests of whether two rates differ at all."""

from functools import cache, lru_cache
from math import erfc, exp, lgamma, log, sqrt

# Terms below e⁻³⁰ of the first add nothing that a p-value shows.
_NEGLIGIBLE = 30.0
_MOST_TERMS = 250
_UNDERFLOW = -760.0


def pooled_z(share: float, size: float, other_share: float, other_size: float) -> float:
    """The difference in standard deviations, were both rates the same."""
    pooled = (share * size + other_share * other_size) / (size + other_size)
    variance = pooled * (1 - pooled) * (1 / size + 1 / other_size)
    return (share - other_share) / sqrt(variance) if variance > 0 else 0.0


def normal_p(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


@lru_cache(maxsize=4096)
def fisher_p(hits: int, misses: int, other_hits: int, other_misses: int) -> float:
    """Fisher's two-sided exact test, at a cost that does not grow with the counts.

    SciPy's takes time in proportion to them, and importing it takes longer than most audits.
    """
    size, other_size = hits + misses, other_hits + other_misses
    law = _Hypergeometric(size, other_size, hits + other_hits)
    mirror = _Hypergeometric(other_size, size, hits + other_hits)
    if hits < law.mode:
        law, mirror, hits = mirror, law, other_hits
    observed = law.log_mass(hits)
    if observed < _UNDERFLOW:
        return 0.0
    # Tables that are equally likely must be found so in spite of rounding.
    as_likely = observed + 1e-9 + 1e-14 * (size + other_size)
    if law.log_mass(law.mode) <= as_likely:
        return 1.0
    return min(1.0, law.tail(hits) + mirror.tail(mirror.first_at_most(as_likely)))


class _Hypergeometric:
    """The number of `hits` that fall in the first of two groups."""

    def __init__(self, size: int, other_size: int, hits: int) -> None:
        self.size, self.hits, self.spare = size, hits, other_size - hits
        total = size + other_size
        self.most = min(size, hits)
        self.mode = (size + 1) * (hits + 1) // (total + 2)
        margins = size, other_size, hits, total - hits
        self.constant = sum(lgamma(margin + 1) for margin in margins) - lgamma(total + 1)

    def log_mass(self, x: float) -> float:
        return (
            self.constant
            - lgamma(x + 1)
            - lgamma(self.size - x + 1)
            - lgamma(self.hits - x + 1)
            - lgamma(self.spare + x + 1)
        )

    def first_at_most(self, log_mass: float) -> int:
        """The first count past the mode that is no more likely than this."""
        low, high = self.mode, self.most + 1
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.log_mass(middle) <= log_mass else (middle, high)
        return high

    def tail(self, start: int) -> float:
        """The probability of `start` or more, which must not lie before the mode."""
        if start > self.most:
            return 0.0
        first = self.log_mass(start)
        if start + _MOST_TERMS < self.most:
            fall = -log(self._step(start))
            bend = -log(self._step(start + 1)) - fall
            length = 2 * _NEGLIGIBLE / (fall + sqrt(fall**2 + 2 * bend * _NEGLIGIBLE))
            if length > _MOST_TERMS:
                return exp(first + log(self._integral(start, min(length, self.most - start))))
        term = total = 1.0
        for x in range(start, self.most):
            term *= self._step(x)
            total += term
            if term < 1e-14:
                break
        return exp(first + log(total))

    def _step(self, x: int) -> float:
        return (self.size - x) * (self.hits - x) / ((x + 1) * (self.spare + x + 1))

    def _integral(self, start: int, length: float) -> float:
        """A slowly falling sum over its first term, by Euler and Maclaurin's midpoint formula."""
        first = self.log_mass(start)
        area = sum(
            weight * exp(self.log_mass(start - 0.5 + length * (node + 1) / 2) - first)
            for node, weight in _quadrature()
        )
        return area * length / 2 + (1 - 1 / self._step(start - 1)) / 24


@cache
def _quadrature() -> list[tuple[float, float]]:
    from numpy.polynomial.legendre import leggauss

    nodes, weights = leggauss(16)
    return list(zip(nodes.tolist(), weights.tolist(), strict=True))
