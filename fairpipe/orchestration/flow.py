"""The flows: an audit as it is called or scheduled, and an audit as an event starts it."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from datetime import datetime
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, ParamSpec, cast

from prefect import Flow, State
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext, TaskRunContext
from prefect.runtime import flow_run
from prefect.utilities.annotations import opaque

from fairpipe.audit.plan import Device, Plan, make_plan
from fairpipe.audit.result import Result, ViolationsError
from fairpipe.base.addresses import without_passwords
from fairpipe.base.errors import ConfigError, FairpipeError
from fairpipe.base.wording import identity
from fairpipe.config.operations import DEFAULT_RETRY_DELAYS
from fairpipe.config.plain import plain
from fairpipe.orchestration import notifying, tasks
from fairpipe.orchestration.audience import Audience
from fairpipe.orchestration.confinement import allowed_source, confirm_confined
from fairpipe.orchestration.news import News
from fairpipe.orchestration.outcomes import Outcome, final_state
from fairpipe.orchestration.pipeline import emit, log_error, progress, run_tasks, tell
from fairpipe.orchestration.server import connected
from fairpipe.publishing.formats import visible
from fairpipe.publishing.gx.context import own_context

P = ParamSpec("P")


# A flow run's own `parameters` are those on the server, where a dict has been left out.
_called_with: ContextVar[object] = ContextVar("config", default=None)
_SETTINGS = (
    *("name", "version", "description", "flow_run_name", "task_runner", "timeout_seconds"),
    *("retries", "retry_delay_seconds", "log_prints", "cache_result_in_memory"),
    *("persist_result", "result_storage", "result_serializer"),
)
_HOOKS = ("on_completion", "on_failure", "on_cancellation", "on_crashed", "on_running")


class _AuditFlow(Flow[P, Result]):
    """Starts the embedded server if it needs one, and keeps secrets from any server."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        token = _called_with.set(args[0] if args else kwargs.get("config"))
        try:
            with connected(meanwhile=_import_the_slow_libraries):
                return super().__call__(*args, **kwargs)
        except ViolationsError as error:
            # A blocked candidate's run is a failed one, and its caller still gets the verdict.
            if kwargs.get("raise_on_fail"):
                raise
            return error.result
        except FairpipeError as error:
            # Another flow or task would put the whole text on its own record.
            if error.whole is None or FlowRunContext.get() or TaskRunContext.get():
                raise
            whole = error.whole
        finally:
            _called_with.reset(token)
        raise whole

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        stored = {key: _as_stored(value) for key, value in parameters.items()}
        return super().serialize_parameters(stored)

    def with_options(self, **options: Any) -> Flow[P, Result]:
        # Prefect's copy is a plain Flow.
        changed = super().with_options(**options)
        return _AuditFlow(
            self.fn,
            validate_parameters=changed.should_validate_parameters,
            **{name: getattr(changed, name) for name in _SETTINGS},
            **{name: getattr(changed, f"{name}_hooks") for name in _HOOKS},
        )


def _as_stored(value: object) -> object:
    """A mapping's values may be anything, such as a query or a password."""
    if isinstance(value, Mapping):
        return "<dict>"
    if isinstance(value, str):
        return without_passwords(value)
    return plain(value)


def _import_the_slow_libraries() -> None:
    import_module("torch")
    import_module("fairpipe.publishing.run")
    with own_context():
        pass


def _flow(name: str) -> Callable[[Callable[P, State[Any]]], Flow[P, Result]]:
    return lambda function: _AuditFlow(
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
    name = config.get("name") if isinstance(config, Mapping) else PurePath(str(config)).stem
    source = _as_stored(flow_run.parameters.get("source"))
    return visible(f"{name} on {PurePath(str(source)).name}" if source else str(name))[:200]


def _name_the_run(plan: Plan) -> None:
    """A gate's runs differ only in their model."""
    context, label = FlowRunContext.get(), identity(dict([*plan.hashes.items()][:1]), plan.tags)
    if label and context and context.flow_run:
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(context.flow_run.id, f"{_run_name()}: {visible(label)}"[:200])


def _as_of() -> datetime | None:
    """A deployment's run is judged as of when it was due, however late it starts."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    return run.expected_start_time if run and run.deployment_id else None


def _tell_of_stop(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """After a kill, this runs in the process that started the run."""
    given = flow_run.parameters
    source, is_gate = given.get("source"), flow.fn is gate_flow.fn
    if given.get("notify", True) and (is_gate or (source is None and not given.get("models"))):
        config: Any = _called_with.get() or given["config"]
        audience = Audience.salvaged(config, given.get("output"))
        if audience is not None and audience.channels:
            error = FairpipeError(
                f"the run crashed: {state.message}" if state.is_crashed() else "it was cancelled"
            )
            moment = audience.moment(given.get("as_of") or flow_run.expected_start_time)
            if problems := notifying.post(audience, News(error, moment, source or None)):
                raise problems[0]


def tell_without_a_run(
    error: FairpipeError, config: str, output: str | None, as_of: str | None
) -> None:
    """For a config that is refused before its flow starts. Only a saved block needs a server."""
    if (audience := Audience.salvaged(config, output)) is None or not audience.channels:
        return
    with ExitStack() as stack:
        if any(channel.block for channel in audience.channels):
            # Without a server, the other channels still hear.
            with suppress(FairpipeError):
                stack.enter_context(connected())
        for problem in notifying.post(audience, News(error, audience.moment(as_of))):
            progress.warning("%s", problem)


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
    models: dict[str, Any] | None = None,
    tags: dict[str, Any] | None = None,
) -> State[Any]:
    """Audit, publish, and return the result.

    The run ends in Completed or, with findings, in Violations, which is a failed state for a
    candidate, and with `raise_on_fail`. If it cannot finish, it raises, in BadInput or Error.
    """
    plan: Plan | None = None
    outcome: Outcome
    moment = _as_of() if as_of is None or str(as_of) == "" else as_of
    try:
        plan = tasks.plan(
            config,
            source=source,
            output=output,
            as_of=moment,
            device=device,
            models=cast(Any, opaque(models)),
            tags=tags,
        )
        _name_the_run(plan)
        outcome = run_tasks(plan)
    except Exception as error:
        log_error(outcome := error)
    # Whoever tries other data is told by the result, and the audit's standing is not at stake.
    is_trial = plan.is_candidate if plan else source is not None or bool(models)
    _announce(config, output, plan, outcome, source, moment, notify=notify and not is_trial)
    return final_state(outcome, raise_on_fail=raise_on_fail)


@_flow("fairpipe-gate")
def gate_flow(
    config: str, source: str = "", output: str | None = None, tags: str = "{}"
) -> State[Any]:
    """Audit the data that an event names, if it lies under `trigger.root`. `tags` is JSON."""
    plan: Plan | None = None
    outcome: Outcome
    try:
        plan = own = make_plan(config, output=output, as_of=_as_of(), loads_models=False)
        allowed, labels = allowed_source(own, source), _parsed(tags)
        plan = tasks.plan(config, source=allowed, output=output, as_of=own.as_of, tags=labels)
        _name_the_run(plan)
        outcome = run_tasks(plan, lambda world: confirm_confined(own, world.inputs.source))
    except Exception as error:
        log_error(outcome := error)
    trigger = plan.config.trigger if plan else None
    is_candidate = bool(source or (trigger and trigger.root))
    _announce(config, output, plan, outcome, source or None, _as_of(), is_one_off=is_candidate)
    return final_state(outcome, raise_on_fail=False)


def _parsed(tags: str) -> Any:
    try:
        return json.loads(tags)
    except (TypeError, ValueError, RecursionError):
        raise ConfigError('the event\'s tags must be like {"version": "7"}') from None


def _announce(
    config: str | Path | dict[str, Any],
    output: str | Path | None,
    plan: Plan | None,
    outcome: Outcome,
    source: str | Path | None,
    as_of: datetime | str | None,
    *,
    notify: bool = True,
    is_one_off: bool = False,
) -> None:
    audience = Audience.of(plan) if plan else Audience.salvaged(config, output)
    if audience is None:
        return
    named = None if source is None else without_passwords(str(source))
    emit(audience.audit, outcome, named)
    if notify:
        moment = plan.as_of if plan else audience.moment(as_of)
        news = News(outcome, moment, (named or "") if is_one_off else None)
        tell(audience, news, plan.config.retry_delays if plan else DEFAULT_RETRY_DELAYS)
