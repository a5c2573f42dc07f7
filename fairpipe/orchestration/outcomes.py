"""How a run ended: with a result, or with the error that kept it from one."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeAlias
from urllib.parse import quote

from prefect import State
from prefect.states import Completed, Failed

from fairpipe.audit.result import Result, ViolationsError
from fairpipe.base.environment import hidden
from fairpipe.base.errors import InputError, shared_text
from fairpipe.base.wording import counted, some
from fairpipe.orchestration.discretion import for_the_record
from fairpipe.publishing.formats import NO_PASS_MARK, has_no_pass_mark

Outcome: TypeAlias = Result | BaseException


def state_name(outcome: Outcome) -> str:
    if isinstance(outcome, Result):
        return "Completed" if outcome.passed else "Violations"
    return "BadInput" if isinstance(outcome, InputError) else "Error"


def describe(outcome: Outcome) -> str:
    """One line, unless an error lists several problems."""
    if isinstance(outcome, BaseException):
        return shared_text(outcome)
    if has_no_pass_mark(outcome):
        return NO_PASS_MARK
    if outcome.passed:
        return f"passed on {counted(outcome.rows, 'row')}"
    return f"did not pass: {some([each.check for each in outcome.violations])}"


def report_address(result: Result) -> str | None:
    plan, run = result.plan, PurePath(result.run_dir or "")
    if result.run_dir is None:
        return None
    # A run that `--output` has sent elsewhere is not served there.
    is_served = (
        plan.config.output is None or plan.output() == replace(plan, other_output=None).output()
    )
    if plan.config.report_url is not None and is_served:
        return f"{plan.config.report_url.rstrip('/')}/{quote(result.name)}/{run.name}/report.html"
    return hidden(f"{result.run_dir}/report.html", plan.environment)


def final_state(outcome: Outcome, *, raise_on_fail: bool) -> State[Any]:
    """Findings are what an audit is for, so they fail its run only on request, or at a gate."""
    name, message = state_name(outcome), describe(outcome)
    if isinstance(outcome, BaseException):
        return Failed(name=name, message=message, data=for_the_record(outcome))
    try:
        if raise_on_fail or outcome.plan.is_candidate:
            outcome.shared().raise_for_status()
    except ViolationsError as error:
        error.result = outcome
        return Failed(name=name, message=message, data=error)
    return Completed(name=name, message=message, data=outcome)
