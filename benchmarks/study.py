"""The size of a calibration study, and what it allows."""

from collections.abc import Iterator
from dataclasses import dataclass

ALPHA = 0.05


@dataclass(frozen=True)
class Study:
    populations: int = 2000
    groups: tuple[int, ...] = (2, 5, 20)
    rows: tuple[int, ...] = (10, 100, 1000, 10_000)
    rates: tuple[float, ...] = (0.01, 0.1, 0.3, 0.5)
    paired_samples: tuple[tuple[int, bool, str], ...] = (
        (120, False, "far everywhere"),
        (1500, False, "near everywhere"),
        (1500, False, "far on 2% of rows"),
        (600, True, "far on 2% of rows"),
    )
    """For whole audits: a sample's rows, if they have weights, and how the champion differs."""
    clustered_samples: tuple[tuple[int, bool, bool], ...] = (
        (12, False, False),
        (60, False, True),
        (60, True, False),
        (200, True, True),
    )
    """A sample's clusters, if their sizes differ, and if each lies in one group."""
    seed: int = 0

    @property
    def allowed(self) -> float:
        """The promise, and three standard errors of the simulation."""
        return ALPHA + 3 * (ALPHA * (1 - ALPHA) / self.populations) ** 0.5


Results = Iterator[tuple[str, float]]
"""Each setting, and the share of its populations that got a wrong verdict."""
