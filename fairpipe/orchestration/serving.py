"""Running audits on their schedules and triggers, until told to stop."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings, temporary_settings
from prefect.types.entrypoint import EntrypointType

from fairpipe.audit.planning.plan import PathLike, Plan, make_plan
from fairpipe.errors import ConfigError, FairpipeError, list_problems
from fairpipe.orchestration import channels
from fairpipe.orchestration.artifacts import key_for
from fairpipe.orchestration.flow import audit_flow, gate_flow
from fairpipe.orchestration.server import LocalServer, confirm_reachable

progress = logging.getLogger("fairpipe.progress")
# Whatever the payload holds, this makes text of it, and sets no other parameter.
_NAMED_SOURCE = {"__prefect_kind": "jinja", "template": "{{ event.payload.source | default('') }}"}


def serve(
    configs: Sequence[PathLike], *, output: str | None = None, port: int = 4200, jobs: int = 1
) -> None:
    """Each run reads its config anew. A change of `schedule` or `trigger` needs a restart."""
    plans = _plans(configs)
    _confirm_channels(plans, blocks=False)
    with ExitStack() as stack:
        settings: dict[Any, Any] = {"deployments.clear_schedules_on_empty": True}
        if get_current_settings().api.url:
            confirm_reachable()
        else:
            progress.info("Starting a local Prefect server")
            server = LocalServer(port=port, is_embedded=False)
            stack.callback(server.stop)
            settings["api.url"] = f"{server.address()}/api"
            progress.info("Prefect's UI is at %s", server.address())
            progress.info("To send it events, set PREFECT_API_URL=%s", settings["api.url"])
        stack.enter_context(temporary_settings(settings))
        _confirm_channels(plans, blocks=True)
        # Schedules stay on, so that a night missed during a restart is audited late, not never.
        runner = Runner(name="fairpipe", limit=jobs, pause_on_shutdown=False)
        for plan in plans:
            for deployment in _deployments(plan, output):
                runner.add_deployment(deployment)
            progress.info("%s: %s", plan.config.name, _when(plan))
        progress.info("Serving; press Ctrl-C to stop")
        with suppress(KeyboardInterrupt):
            asyncio.run(runner.start())


def _deployments(plan: Plan, output: str | None) -> Iterator[RunnerDeployment]:
    config = plan.config
    parameters = {"config": str(plan.path)} | ({"output": plan.output(output)} if output else {})

    def deployment(flow: Flow[..., Any], **options: Any) -> RunnerDeployment:
        return RunnerDeployment.from_flow(
            flow,
            name=key_for(config.name),
            parameters=parameters,
            tags=["fairpipe"],
            # A path would be relative to the working directory, which a wheel is not in.
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        )

    schedule, trigger = config.schedule, config.trigger
    crons = [] if schedule is None else [Cron(schedule.cron, timezone=schedule.timezone)]
    yield deployment(audit_flow, schedules=crons)
    if trigger is not None:
        on_event = DeploymentEventTrigger(
            expect={trigger.event},
            match={"prefect.resource.id": trigger.resource},
            parameters={"source": _NAMED_SOURCE},
        )
        yield deployment(gate_flow, triggers=[on_event])


def _plans(configs: Sequence[PathLike]) -> list[Plan]:
    plans, problems = [], []
    for path in dict.fromkeys(file for given in configs for file in _config_files(given)):
        try:
            plans.append(make_plan(path))
        except ConfigError as error:
            problems.append(str(error))
    for name, count in Counter(plan.config.name for plan in plans).items():
        if count > 1:
            problems.append(f"{count} configs have the name {name!r}, and would share one history")
    for config in (plan.config for plan in plans if plan.config.source is None):
        if config.schedule or (config.trigger and not config.trigger.root):
            problems.append(f"audit {config.name!r} names no `source` to run on")
    if not problems and not any(plan.config.schedule or plan.config.trigger for plan in plans):
        problems.append('no config has a `schedule`, such as {cron: "0 2 * * *"}, or a `trigger`')
    if problems:
        raise ConfigError(list_problems("nothing is served", problems))
    return plans


def _config_files(given: PathLike) -> list[Path]:
    """The file itself, or a folder's YAML files."""
    path = Path(given).expanduser().absolute()
    if not path.is_dir():
        return [path]
    found = sorted(file for file in path.glob("[!.]*") if file.suffix in (".yaml", ".yml"))
    if not found:
        raise ConfigError(f"{path} holds no .yaml config")
    return found


def _confirm_channels(plans: Sequence[Plan], *, blocks: bool) -> None:
    problems = []
    for plan in plans:
        for channel in (each for each in plan.config.notify if bool(each.block) == blocks):
            try:
                channels.confirm_usable(channel)
            except FairpipeError as error:
                problems.append(f"{plan.path}: {error}")
    if problems:
        raise ConfigError(list_problems("nothing is served", problems))


def _when(plan: Plan) -> str:
    schedule, trigger = plan.config.schedule, plan.config.trigger
    times = [f"at {schedule.cron} ({schedule.timezone})"] if schedule else []
    events = [f"on the event {trigger.event}"] if trigger else []
    return " and ".join(times + events) or "when started by hand"
