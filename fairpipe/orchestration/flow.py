"""The flows: an audit as it is called or scheduled, and an audit as an event starts it."""

from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, ParamSpec, cast

from prefect import Flow, State
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from fairpipe.audit.config.operations import DEFAULT_RETRY_DELAYS
from fairpipe.audit.planning.plan import Device, Plan
from fairpipe.audit.results.result import Result
from fairpipe.errors import FairpipeError
from fairpipe.orchestration import notifying, tasks
from fairpipe.orchestration.conducting import conduct, emit, log_error, tell
from fairpipe.orchestration.confinement import allowed_source, confirm_confined
from fairpipe.orchestration.notifying import Audience, News
from fairpipe.orchestration.outcomes import Outcome, final_state
from fairpipe.orchestration.server import connected
from fairpipe.publishing.formats import visible
from fairpipe.publishing.gx.context import own_context

P = ParamSpec("P")


class _ConnectingFlow(Flow[P, Result]):
    """Starts the embedded server if it needs one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with connected(meanwhile=_import_the_slow_libraries):
            return super().__call__(*args, **kwargs)

    def with_options(self, **options: Any) -> Flow[P, Result]:
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        return changed


def _import_the_slow_libraries() -> None:
    import_module("torch")
    import_module("fairpipe.publishing.run")
    with own_context():
        pass


def _flow(name: str) -> Callable[[Callable[P, State[Any]]], Flow[P, Result]]:
    return lambda function: _ConnectingFlow(
        # A flow that returns a state gives its caller the state's data.
        cast(Callable[P, Result], function),
        name=name,
        flow_run_name=_run_name,
        # The plan validates them, and its errors say what to do.
        validate_parameters=False,
        persist_result=False,
        on_crashed=[_tell_of_stop],
        on_cancellation=[_tell_of_stop],
    )


def _run_name() -> str:
    config = flow_run.parameters["config"]
    name = config.get("name") if isinstance(config, dict) else PurePath(str(config)).stem
    source = flow_run.parameters.get("source")
    return visible(f"{name} on {PurePath(str(source)).name}" if source else str(name))[:200]


def _scheduled_time(run: FlowRun) -> datetime | None:
    """A deployment's run is judged as of when it was due, however late it starts."""
    return run.expected_start_time if run.deployment_id else None


def _as_of() -> datetime | None:
    context = FlowRunContext.get()
    return _scheduled_time(context.flow_run) if context and context.flow_run else None


def _tell_of_stop(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """After a kill, this runs in the process that started the run."""
    given = flow_run.parameters
    source, is_gate = given.get("source"), flow.fn is gate_flow.fn
    if given.get("notify", True) and (is_gate or source is None):
        audience = Audience.salvaged(given["config"], given.get("output"))
        if audience is not None and audience.channels:
            error = FairpipeError(
                f"the run crashed: {state.message}" if state.is_crashed() else "it was cancelled"
            )
            moment = _scheduled_time(flow_run) or datetime.now(UTC)
            if problems := notifying.post(audience, News(error, moment, source or None)):
                raise problems[0]


@_flow("fairpipe-audit")
def audit_flow(
    config: str | Path | dict[str, Any],
    *,
    source: str | Path | None = None,
    output: str | Path | None = None,
    as_of: datetime | str | None = None,
    raise_on_fail: bool = False,
    device: Device = "auto",
    notify: bool = True,
) -> State[Any]:
    """Audit, publish, and return the result.

    The run ends in Completed or, with findings, in Violations, which is a failed state only with
    `raise_on_fail`. An audit that cannot finish ends in BadInput or Error, and raises.
    """
    plan: Plan | None = None
    outcome: Outcome
    try:
        moment = as_of or _as_of()
        plan = tasks.plan(config, source=source, output=output, as_of=moment, device=device)
        outcome = conduct(plan)
    except Exception as error:
        log_error(outcome := error)
    # Whoever tries other data is told by the result, and the audit's standing is not at stake.
    is_trial = plan.is_candidate if plan else source is not None
    _announce(config, output, plan, outcome, source, notify=notify and not is_trial)
    return final_state(outcome, raise_on_fail=raise_on_fail)


@_flow("fairpipe-gate")
def gate_flow(config: str, source: str = "", output: str | None = None) -> State[Any]:
    """Audit the data that an event names, if it lies under the config's `trigger.root`."""
    plan: Plan | None = None
    outcome: Outcome
    try:
        plan = own = tasks.plan(config, output=output, as_of=_as_of())
        if (allowed := allowed_source(own, source)) is not None:
            plan = tasks.plan(config, source=allowed, output=output, as_of=own.as_of)
        outcome = conduct(plan, lambda world: confirm_confined(own, world.dataset.source))
    except Exception as error:
        log_error(outcome := error)
    trigger = plan.config.trigger if plan else None
    is_candidate = bool(source or (trigger and trigger.root))
    _announce(config, output, plan, outcome, source or None, is_one_off=is_candidate)
    return final_state(outcome, raise_on_fail=False)


def _announce(
    config: str | Path | dict[str, Any],
    output: str | Path | None,
    plan: Plan | None,
    outcome: Outcome,
    source: str | Path | None,
    *,
    notify: bool = True,
    is_one_off: bool = False,
) -> None:
    audience = Audience.of(plan) if plan else Audience.salvaged(config, output)
    named = None if source is None else str(source)
    if audience is not None:
        emit(audience.audit, outcome, named)
    if notify:
        moment = plan.as_of if plan else _as_of() or datetime.now(UTC)
        news = News(outcome, moment, (named or "") if is_one_off else None)
        tell(audience, news, plan.config.retry_delays if plan else DEFAULT_RETRY_DELAYS)
