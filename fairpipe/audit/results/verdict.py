"""The verdict on one check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from fairpipe.audit.explaining import messages
from fairpipe.audit.planning.planner import limit_tests
from fairpipe.errors import naming
from fairpipe.statel import syntax as s
from fairpipe.statel.evaluator import evaluate
from fairpipe.statel.evidence import Finding
from fairpipe.statel.printer import to_text
from fairpipe.statel.status import Status

if TYPE_CHECKING:
    from fairpipe.audit.checks.base import Check
    from fairpipe.audit.model import Model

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
    finding: Finding | None = field(default=None, repr=False, compare=False)
    """The tree of the formula's parts, with all evidence. Its classes are not public."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False, compare=False)
    """Further evidence that this kind of check gives, by name."""

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SCHEMA}


def judge_formula(check: "Check", model: "Model") -> Verdict:
    config, steps = model.config, count(1)
    start, confidence = check.start(config), check.confidence_in(config)
    formula = check.expand(config, model.classes(start))
    with naming(f"check {check.name!r}"):
        finding = evaluate(
            formula,
            model,
            scope=start,
            definitions=config.named_formulas.formulas,
            confidence=confidence,
            on_step=lambda: limit_tests(next(steps), config),
        )
    return Verdict(
        check=check.name,
        status=finding.status,
        value=_single_value(finding),
        formula=to_text(formula),
        message=messages.message(finding, model, confidence),
        severity=check.severity,
        witness=messages.witness(finding),
        confidence=confidence,
        finding=finding,
    )


def _single_value(finding: Finding) -> float | None:
    while isinstance(finding.formula, s.Given | s.After | s.Reference) and finding.parts:
        finding = finding.parts[0]
    if not isinstance(finding.formula, s.Test) or finding.measure is None:
        return None
    return None if finding.measure.value is None else float(finding.measure.value)
