"""The verdict on one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from fairpipe.statel.evidence import Finding
from fairpipe.statel.status import Status

SCHEMA = pl.Schema(
    {
        "check": pl.String(),
        "status": pl.String(),
        "value": pl.Float64(),
        "formula": pl.String(),
        "message": pl.String(),
        "severity": pl.String(),
        "witness": pl.String(),
        "confidence": pl.Float64(),
        "coverage": pl.Float64(),
        "waived": pl.Boolean(),
        "waiver": pl.String(),
        "why": pl.String(),
    }
)


@dataclass(frozen=True)
class Verdict:
    check: str
    status: Status
    value: float | None
    """The term's value, if the formula is one test, alone or under `given` and `after`."""
    formula: str
    message: str
    severity: Literal["error", "warn"] = "error"
    witness: str | None = None
    """The world or the groups that keep the check from passing."""
    confidence: float | None = None
    coverage: float | None = None
    """The share of the cases in its scope that it could use; of several terms, the least."""
    waived: bool = False
    """It does not pass, and a waiver keeps that from failing the audit."""
    waiver: str | None = None
    """Whose waiver covers it and why, or why the check's waiver does not."""
    why: str | None = None
    """What `features` say of a failed parity check, in two sentences at most."""
    finding: Finding | None = field(default=None, repr=False, compare=False)
    """The tree of the formula's parts, with all evidence. Its classes are not public."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False, compare=False)
    """Further evidence that this kind of check gives, by name."""

    @property
    def with_waiver(self) -> str:
        return f"{self.message}. {self.waiver}" if self.waiver else self.message

    @property
    def in_full(self) -> str:
        """For a person: why it failed comes first."""
        return " ".join(filter(None, [self.why, self.with_waiver]))

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SCHEMA}
