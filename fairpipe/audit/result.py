"""What an audit found."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.audit.withholding import Screen
from fairpipe.base.errors import FairpipeError
from fairpipe.checks import verdict
from fairpipe.checks.evidence_table import evidence_table
from fairpipe.checks.verdict import Verdict
from fairpipe.data.sources import Part
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.status import Status, conjunction
from fairpipe.store.cubes import TrippedGuard


class Record(dict[str, Any]):
    """One row of a table. Its fields are both keys and attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(frozen=True)
class Screened:
    """What may leave the machine. It is worked out with the verdicts, as it may need the rows."""

    verdicts: list[Verdict]
    warnings: list[str]
    small_worlds: list[str]
    """The ids of the worlds that are named after a few people."""


@dataclass(eq=False, repr=False)
class Result:
    name: str
    rows: int
    """The rows after `prepare`."""
    verdicts: list[Verdict]
    statistics_frame: pl.DataFrame
    warnings: list[str]
    plan: Plan
    """Not public, and nor are the next three."""
    cubes: Cubes
    guards: Sequence[TrippedGuard]
    inputs: Sequence[Part]
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Further tables about the audit as a whole, by name."""
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each stage took."""
    run_dir: Path | str | None = None
    """Where it is published: a folder, or an object store's address."""
    screened: Screened | None = None
    """Not public. None once the result itself is screened."""

    def shared(self) -> "Result":
        """As it is published or sent: without what it says of a few people."""
        if self.screened is None:
            return self
        screen = Screen(self.plan.config, self.cubes, self.as_of)
        return replace(
            self,
            verdicts=[*map(screen.with_tables, self.screened.verdicts)],
            statistics_frame=screen.statistics(self.statistics_frame),
            warnings=self.screened.warnings,
            tables=screen.profiles(self.tables),
            screened=None,
        )

    @property
    def shared_verdicts(self) -> list[Verdict]:
        """For messages, which need no table."""
        return self.verdicts if self.screened is None else self.screened.verdicts

    def __post_init__(self) -> None:
        self.plan = self.plan.once_judged(passed=self.passed)

    @property
    def as_of(self) -> datetime:
        return self.plan.as_of

    @property
    def status(self) -> Status:
        """The worst verdict's, whatever its severity."""
        return conjunction(each.status for each in self.verdicts)

    @property
    def violations(self) -> list[Verdict]:
        """The verdicts that make the audit fail."""
        return self.failing(self.verdicts)

    def failing(self, verdicts: Sequence[Verdict]) -> list[Verdict]:
        fail_on = self.plan.config.fail_on
        gating = (each for each in verdicts if each.severity == "error" and not each.waived)
        return [each for each in gating if each.status in fail_on]

    @property
    def passed(self) -> bool:
        return not self.violations

    @cached_property
    def statistics(self) -> list[Record]:
        return [Record(row) for row in self.statistics_frame.iter_rows(named=True)]

    @property
    def verdicts_frame(self) -> pl.DataFrame:
        return pl.DataFrame([each.to_dict() for each in self.verdicts], schema=verdict.SCHEMA)

    @cached_property
    def evidence_frame(self) -> pl.DataFrame:
        return evidence_table(self.verdicts)

    def raise_for_status(self) -> None:
        """Raise ViolationsError unless the audit passed."""
        if self.violations:
            lines = [
                f"  {each.check} ({each.status}): {each.with_waiver}" for each in self.violations
            ]
            raise ViolationsError("\n".join([f"audit {self.name!r} did not pass:", *lines]), self)

    def to_json(self) -> str:
        """One object of strict JSON, as `--json` prints it."""
        head = {
            "name": self.name,
            "status": self.status,
            "passed": self.passed,
            "rows": self.rows,
            "warnings": self.warnings,
            "run_dir": None if self.run_dir is None else str(self.run_dir),
            "verdicts": [each.to_dict() for each in self.verdicts],
        }
        # Polars writes a million statistics far faster, and gives null for what is not finite.
        statistics = self.statistics_frame.write_json()
        return f'{json.dumps(head, allow_nan=False)[:-1]}, "statistics": {statistics}}}'

    def __repr__(self) -> str:
        lines = [f"  {each.status:<12} {each.check}: {each.with_waiver}" for each in self.verdicts]
        return "\n".join([f"{self.name}: {self.status}, {self.rows:,} rows", *lines])

    def _repr_html_(self) -> str:
        from fairpipe.audit.notebook import as_html

        return as_html(self)


class ViolationsError(FairpipeError):
    """The audit finished and did not pass; `result` holds its findings."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)
