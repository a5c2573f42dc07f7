"""A failed parity check's verdict, with why it failed."""

import math
from collections import ChainMap
from dataclasses import replace
from datetime import datetime
from typing import Any

from fairpipe.audit.causes.gap import Gap
from fairpipe.audit.causes.sentences import sentences
from fairpipe.checks.base import Check
from fairpipe.checks.baseline import baseline_fault, needs_labels, unlisted
from fairpipe.checks.messages import decisive_path
from fairpipe.checks.parity import ParityCheck
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.verdict import Verdict
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure

TABLES = ("drivers", "segments", "days", "change")


def explained(cubes: Cubes, as_of: datetime, check: Check, verdict: Verdict) -> Verdict:
    """It is about the verdict's own witnesses, so explain a verdict after it is screened."""
    is_failed = verdict.status == "fail" and isinstance(check, ParityCheck)
    if not (cubes.settings.features and is_failed and verdict.finding):
        return verdict
    measure = decisive_path(verdict.finding)[-1].measure
    if measure is None or not isinstance(term := measure.term, s.Disparity) or not measure.parts:
        return verdict
    if cubes.settings.is_fitted(term) or not isinstance(cubes.metric(term.term), RatioMetric):
        return verdict
    lower, higher = sorted(measure.parts, key=_value)
    scope, keys = measure.scope, (lower.key, higher.key)

    def work_out() -> Gap:
        settings, fault = cubes.settings, baseline_fault(cubes, as_of, scope)
        assert isinstance(settings, CheckSettings)
        fault = fault or (unlisted(cubes) if needs_labels(check, settings) else None)
        return Gap(cubes, scope, term, keys, fault is None)

    gap = cubes.remember(("gap", scope, term.term, term.by, term.control, keys), work_out)
    # A rare class goes by another name in what is published, and no cube has that name.
    if not gap.tallies or not math.isclose(gap.value, _value(higher) - _value(lower), rel_tol=1e-6):
        return verdict
    tables = gap.drivers, gap.segments, gap.days, gap.change.table if gap.change else None
    found = {name: table for name, table in zip(TABLES, tables, strict=True) if table is not None}
    others: Any = verdict.tables
    return replace(verdict, why=sentences(gap), tables=ChainMap(others, found))


def _value(measure: Measure) -> float:
    return float(measure.value or 0)
