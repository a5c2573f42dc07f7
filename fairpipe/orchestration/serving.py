"""Running audits on their schedules and triggers, until told to stop."""

import logging
import os
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from prefect.settings import get_current_settings, temporary_settings

from fairpipe.audit.plan import PathLike, Plan, make_plan
from fairpipe.base.errors import ConfigError, FairpipeError, list_problems
from fairpipe.orchestration import channels, passwords, runner_process
from fairpipe.orchestration.catching_up import Served
from fairpipe.orchestration.runner_process import Orders
from fairpipe.orchestration.server import LocalServer, on_the_configured_server

SECONDS_BETWEEN_TRIES, SECONDS_TO_STOP = 5, 60
progress = logging.getLogger("fairpipe.progress")


def serve(
    configs: Sequence[PathLike], *, output: str | None, port: int, jobs: int, catch_up: int
) -> None:
    """Each run reads its config anew. A change of `schedule` or `trigger` needs a restart."""
    plans = _plans(configs, output)
    _confirm_channels(plans, blocks=False)
    orders = Orders(audits=[_served(plan, output) for plan in plans], jobs=jobs, catch_up=catch_up)
    password = passwords.new_password()
    with _server(password, port) as is_up:
        _confirm_channels(plans, blocks=True)
        for plan in plans:
            progress.info("%s: %s", plan.config.name, _when(plan))
        # Port 0 has become a number, which clients know by now.
        port = urlsplit(get_current_settings().api.url or "").port or port
        if _run(orders, is_up) == runner_process.NEVER_SERVED:
            raise FairpipeError("nothing is served: the audits could not be deployed")
    while True:
        progress.warning("Serving was interrupted; it goes on as soon as the server answers")
        _serve_again(orders, password, port)


def _serve_again(orders: Orders, password: str, port: int) -> None:
    """Waits for a server for as long as it takes, and serves until the next interruption."""
    last_problem = None
    while True:
        time.sleep(SECONDS_BETWEEN_TRIES)
        try:
            with _server(password, port) as is_up:
                _run(orders, is_up)
                return
        except FairpipeError as error:
            if str(error) != last_problem:
                progress.warning("%s", last_problem := str(error))


@contextmanager
def _server(password: str, port: int) -> Iterator[Callable[[], bool]]:
    """Use the configured server, or start one. Gives whether its process may still be running."""
    with ExitStack() as stack:
        if get_current_settings().api.url:
            stack.enter_context(on_the_configured_server())
            yield lambda: True
            return
        progress.info("Starting a local Prefect server")
        server = LocalServer(password, port=port, is_embedded=False)
        stack.callback(server.stop)
        address = server.address()
        file = stack.enter_context(passwords.on_file(password, address))
        stack.enter_context(temporary_settings(server.client_settings()))
        progress.info("Prefect's UI is at %s and its password is in %s", address, file)
        progress.info(
            "For other Prefect clients: export PREFECT_API_URL=%s/api "
            'PREFECT_API_AUTH_STRING="$(cat %s)"',
            address,
            shlex.quote(str(file)),
        )
        yield lambda: server.is_running


def _run(orders: Orders, is_up: Callable[[], bool]) -> int | None:
    """Until the runner or the server ends. Gives the runner's exit status, if it was first."""
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    with subprocess.Popen(
        [sys.executable, "-P", "-m", runner_process.__name__],
        stdin=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, **settings},
        start_new_session=True,
    ) as runner:
        assert runner.stdin is not None
        try:
            with suppress(BrokenPipeError):
                runner.stdin.write(f"{orders.model_dump_json()}\n".encode())
            while runner.poll() is None and is_up():
                time.sleep(0.2)
            return runner.poll()
        except KeyboardInterrupt:
            # The runner cancels its runs, and their channels are told.
            runner.terminate()
            with suppress(subprocess.TimeoutExpired):
                runner.wait(SECONDS_TO_STOP)
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)


def _served(plan: Plan, output: str | None) -> Served:
    place = plan.output(output)
    return Served(
        name=plan.config.name,
        output=place,
        parameters={"config": str(plan.path)} | ({"output": place} if output else {}),
        schedule=plan.config.schedule,
        trigger=plan.config.trigger,
    )


def _plans(configs: Sequence[PathLike], output: PathLike | None) -> list[Plan]:
    plans, problems = [], []
    for path in dict.fromkeys(file for given in configs for file in _config_files(given)):
        try:
            plans.append(make_plan(path, output=output, loads_models=False))
            plans[-1].confirm_own_history()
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
