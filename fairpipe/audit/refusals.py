"""Audits whose pass would prove nothing. Stored runs of such configs still open."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from math import inf

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.base.errors import ConfigError, InputError, list_problems, shareable_error
from fairpipe.base.time import earlier
from fairpipe.base.wording import counted
from fairpipe.checks.base import Check
from fairpipe.checks.previous import nodes_in, uses_baseline
from fairpipe.checks.waiting import must_wait
from fairpipe.config.model import Config
from fairpipe.data.clock import Clock
from fairpipe.data.inputs import Inputs
from fairpipe.data.lineage import SELECTION
from fairpipe.data.steps.median import AboveMedian
from fairpipe.data.steps.threshold import Threshold
from fairpipe.data.world import Roles, named
from fairpipe.metrics.catalog import innermost, metric_of
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import agreement, edges
from fairpipe.statel.scope import BASELINE_FILE


def refuse_unsound(config: Config) -> None:
    problems = [
        f"check {check.name!r}: {problem}"
        for check in config.checks
        for problem in (
            *_cannot_fail(check, config),
            *_tolerates_all(check, config),
            *_without_a_window(check, config),
        )
    ]
    problems += [
        f"check {monitor.name!r}: `{step.keyword}` in `prepare` would rank the rows of all days "
        "at once, which is not how they were decided; monitor the recorded decisions, or a fixed "
        "threshold"
        for monitor in config.monitors
        for step in config.prepare
        if isinstance(step, Threshold | AboveMedian) and not step.row_wise
    ]
    if problems:
        raise ConfigError(list_problems(f"the audit {config.name!r} would prove nothing", problems))


def refuse_idle_threshold(config: Config, roles: Roles) -> None:
    """`roles` are those after `prepare`."""
    is_scored = any(step.scores_with for step in config.prepare)
    if is_scored and config.threshold is not None and roles.score is None and not config.transforms:
        raise ConfigError(
            "`threshold` would change nothing, as the model gives classes and no scores; "
            "drop it, or use a model with predict_proba or decision_function"
        )


def refuse_unawaited(plan: Plan, inputs: Inputs) -> None:
    """Windows are planned from the config alone, before it is known what each table holds."""
    config, reader = plan.config, inputs.readers[None]
    remedies = {
        name: "which rows younger than `maturity` lack; list the table's columns under the "
        "join's `columns`"
        for joined in reader.joins
        if joined.join.maturity and not joined.join.columns
        for name in joined.lookup.columns
    }
    if config.maturity and any(step.is_opaque for step in config.prepare):
        made = {name for steps in config.step_lists.values() for e in steps for name in e.creates}
        remedies |= dict.fromkeys(
            sorted(plan.usage.wanted.names - reader.schema.keys() - made),
            "which a Python step may make from a late one; list it under the step's `adds`",
        )
    problems = [
        f"check {check.name!r} uses column {name!r}, {remedy}, and the check will wait"
        for check in config.checks
        for name, remedy in remedies.items()
        if not check.waits(config)
        and must_wait(
            check.outline(config), config, replace(config.lineage, late=frozenset([name]))
        )
    ]
    if problems:
        raise InputError(list_problems(f"{inputs.source.description} cannot be audited", problems))


def refuse_immature_baseline(plan: Plan, inputs: Inputs) -> None:
    """No window applies to a baseline's file, so all of its rows must have waited for a table."""
    config, reader = plan.config, inputs.readers.get(BASELINE_FILE)
    users = (c for c in config.checks if config.features or uses_baseline(c, config))
    if reader is None or config.time is None or not any(check.waits(config) for check in users):
        return
    source = reader.source
    for maturity in filter(None, (joined.join.maturity for joined in reader.joins)):
        problem = f"it lacks column {config.time!r}, which tells whether its rows are"
        if config.time in source.schema:
            clock = Clock(config.time, source.schema[config.time], config.zone)
            times = source.scan().select(named(config.time)).collect().to_series()
            is_mature = clock.ticks(times) < clock.tick(earlier(plan.as_of, maturity, config.zone))
            if not (young := len(times) - int(is_mature.cast(pl.Int64).sum())):
                continue
            problem = f"it has {counted(young, 'row')} not known to be"
        raise shareable_error(
            f"the baseline, {source.description}, takes columns from a join, and {problem} older "
            f"than its `maturity` of {maturity}; name dated rows that are, or give the file those "
            "columns itself"
        )


def _without_a_window(check: Check, config: Config) -> Iterator[str]:
    if config.maturity and config.lineage.is_late([SELECTION]) and not check.waits(config):
        yield (
            "it is about the newest rows, yet `prepare` drops or reweighs rows by a column that "
            "they lack until `maturity`; move that step to a transformation, for the checks "
            "that need it"
        )


def _cannot_fail(check: Check, config: Config) -> Iterator[str]:
    nodes = nodes_in(check.outline(config), config)
    may_be_negated = any(isinstance(node, s.Not | s.Implies) for node in nodes)
    for test in nodes:
        if not isinstance(test, s.Test) or (ends := _range(test.term)) is None:
            continue
        # `>= 0` is written on purpose, to see a value. `<= 10` is a percentage by mistake.
        # A mean is no share, so its negative floor is no percentage either.
        least = -inf if ends[0] == 0 and innermost(test.term).is_mean else ends[0]
        is_beyond = any(not least <= edge <= ends[1] for edge in edges(test.allowed))
        answer = agreement(test.allowed, *map(Fraction, ends))
        if is_beyond and (answer or (answer is False and may_be_negated)):
            yield (
                f"{to_text(test)} cannot {'fail' if answer else 'hold'}, since the term lies "
                f"between {ends[0]} and {ends[1]}; write 5% as 0.05"
            )


def _tolerates_all(check: Check, config: Config) -> Iterator[str]:
    if check.waiver is None or (worst := check.waiver.tolerate) is None:
        return
    if check.keyword in ("scan", "monitor"):
        yield f"a {check.keyword} has no value for `waiver.tolerate` to bound; leave that out"
    tests = (node for node in nodes_in(check.outline(config), config) if isinstance(node, s.Test))
    for ends in filter(None, (_range(test.term) for test in tests)):
        if not ends[0] <= worst <= ends[1]:
            yield f"`waiver.tolerate` must lie between {ends[0]} and {ends[1]}; write 5% as 0.05"


def _range(term: s.Term) -> tuple[int, int] | None:
    """Of a share, or of what is made of shares."""
    if isinstance(term, s.Disparity) and term.kind == "smd":
        return None
    if isinstance(term, s.Disparity | s.Change):
        inner = _range(term.term)
        if isinstance(term, s.Disparity) and term.direction and term.kind == "ratio":
            return None
        if isinstance(term, s.Change) or term.direction:
            return inner and (inner[0] - inner[1], inner[1] - inner[0])
        return (0, 1) if term.kind == "ratio" else inner and (0, inner[1] - inner[0])
    return (0, 1) if (metric := metric_of(term)) is not None and metric.range == (0, 1) else None
