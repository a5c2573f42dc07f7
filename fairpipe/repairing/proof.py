"""Running the audit with the rules that the search proposes, until one passes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from fairpipe.audit import stages
from fairpipe.audit.aggregation import Aggregates
from fairpipe.audit.plan import Plan
from fairpipe.audit.result import Result
from fairpipe.base.wording import counted, figure, some
from fairpipe.checks.previous import judged, uses_baseline
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.grid import Indices
from fairpipe.data.steps import AnyStep
from fairpipe.repairing.search import Search
from fairpipe.repairing.survey import Survey, with_keys

MARGINS = (2.0, 1.5, 1.02)
"""In half-widths of the audit's intervals: one for the interval itself, and one for new rows."""
MOST_AUDITS = 8


class Proof(NamedTuple):
    rule: Indices | None
    result: Result | None
    remarks: list[str]
    """Why there is no rule, or what is wrong with it."""


def proved(plan: Plan, search: Search, name: str) -> Proof:
    """`name` is the objective's."""
    config, verdicts = plan.config, search.histograms.survey.verdicts
    unmet = {each.check for each in verdicts if each.status != "pass"}
    spared = {check.name for check in config.checks if check.waiver} | {
        each.check
        for each in verdicts
        if each.severity == "warn" or each.status not in ("pass", *config.fail_on)
    }
    audits, last, spoilt = 0, None, list[Verdict]()
    for checks, margin, rule in _proposals(search, spared, unmet):
        step = TypeAdapter(AnyStep).validate_python(search.histograms.step(rule))
        read = stages.aggregate(stages.load(with_keys(plan, prepare=(*config.prepare, step))))
        audits, last = audits + 1, stages.judge(stages.estimate(read), stages.guard(read))
        spoilt = _unmet_as_it_was(read, search.histograms.survey)
        left = {each.check for each in (*last.verdicts, *spoilt) if each.status != "pass"}
        if last.passed and left <= spared and left.isdisjoint(checks - search.forecast.unforeseen):
            if left and unmet <= left:
                break
            # Published, it must not pass for a night of the audit itself.
            last.plan = replace(last.plan, is_candidate=True)
            return Proof(rule, last, [*_caveats(search, left, margin, audits)])
        if audits == MOST_AUDITS or any(guard.check is None for guard in last.guards):
            break
    if last is None:
        return Proof(None, None, [_why_none(search, {*search.forecast.excesses} - spared, name)])
    failing = last.violations or [each for each in last.verdicts if each.status != "pass"]
    how = "" if failing else " against the baseline as it was decided"
    reasons = [f"{v.check} is {v.status}{how}: {v.message}." for v in (failing or spoilt)[:3]]
    tried = f"The audit was run with {counted(audits, 'rule')} that seemed likely. With the last:"
    return Proof(None, None, [tried, *reasons])


def _unmet_as_it_was(read: Aggregates, survey: Survey) -> list[Verdict]:
    """Against the baseline without the step, which may have made it worse."""
    config, recalled = read.plan.config, read.planner.recalled
    structure = CubeStructure(config, read.cubes.with_worlds(survey.baseline), read.plan.as_of)
    checks = (check for check in config.checks if survey.baseline and uses_baseline(check, config))
    verdicts = (judged(check, structure, recalled) for check in checks)
    return [each for each in verdicts if each.status != "pass"]


def _proposals(
    search: Search, spared: set[str], unmet: set[str]
) -> Iterator[tuple[set[str], float, Indices]]:
    """For all checks if that can be, and else without those that would not fail the audit."""
    every, verdicts = {*search.forecast.excesses}, search.histograms.survey.verdicts
    hopeless = {c for c in spared if search.excess(search.seeds, [c], 0).all()}
    demands = map(frozenset, (every, every - hopeless, every - (spared & unmet), every - spared))
    margins = MARGINS if any(each.confidence for each in verdicts) else MARGINS[:1]
    for checks in dict.fromkeys(demands):
        for margin in margins:
            if len(rules := search.passing(sorted(checks), margin)):
                # Neighbours would fail alike, so each next one is some way further from the best.
                places = np.geomspace(1, len(rules), MOST_AUDITS).round().astype(np.intp) - 1
                yield from (({*checks}, margin, rules[place]) for place in np.unique(places))
                return


def _caveats(search: Search, left: set[str], margin: float, audits: int) -> Iterator[str]:
    if left:
        yield f"It leaves {some(sorted(left))} unmet, which does not fail the audit."
    if search.histograms.survey.baseline:
        yield (
            "The step decides the baseline's rows anew too, and passes against them either way; "
            "pin a run to keep the baseline as it was."
        )
    if margin < MARGINS[0]:
        yield "No rule leaves the full margin for new rows, so it may well not hold on them."
    if audits > 1:
        yield (
            f"The audit refused {counted(audits - 1, 'cheaper rule')} that the histograms "
            "allowed, so one in between may pass too."
        )


def _why_none(search: Search, checks: set[str], name: str) -> str:
    rules = np.concatenate(search.tried)
    useful, margin = rules[search.is_useful(rules)], MARGINS[-1]
    trivial = f"one decision for everyone ({name} {figure(search.bar)})"
    if not len(useful):
        return f"No threshold does better than {trivial}, beyond chance."
    never = [c for c in sorted(checks) if search.excess(useful, [c], margin).all()]
    what = some(never, joint=" or ") if never else "all checks at once"
    return f"No threshold that does better than {trivial} passes {what}."
