"""`fairpipe run`"""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fairpipe.base.errors import ConfigError
from fairpipe.cli.options import Commands, add_audit_options, prints_set_aside, show

_CONSOLE_LEVEL = "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"


def add_parser(commands: Commands) -> None:
    summary = "audit as a Prefect flow, and publish the run"
    parser = commands.add_parser("run", help=summary, description=summary)
    add_audit_options(parser)
    parser.add_argument(
        "--output", metavar="DIR", help="publish here (default: the config's, else audits/)"
    )
    parser.add_argument("--verbose", action="store_true", help="show Prefect's log")
    parser.set_defaults(command=_run)


def _run(options: argparse.Namespace) -> int:
    from fairpipe.audit.plan import make_plan

    keys = ("source", "output", "as_of", "device", "models", "tags")
    given = {key: getattr(options, key) for key in keys}
    with _prefect_log(is_shown=options.verbose), prints_set_aside():
        # A bad config is refused before any server starts.
        try:
            make_plan(options.config, models=options.models, loads_models=False)
        except ConfigError as error:
            if options.source is None and options.models is None:
                from fairpipe.orchestration.flow import tell_without_a_run

                tell_without_a_run(error, options.config, options.output, options.as_of)
            raise
        plan = make_plan(options.config, **given, loads_models=False)

        from fairpipe.orchestration.server import start_embedded

        start_embedded()

        from fairpipe.orchestration.flow import audit_flow

        result = audit_flow(str(plan.path), **given)
    return show(result, options)


@contextmanager
def _prefect_log(*, is_shown: bool) -> Iterator[None]:
    """Only the terminal is spared: the server still receives the log."""
    if is_shown or _CONSOLE_LEVEL in os.environ:
        yield
        return
    os.environ[_CONSOLE_LEVEL] = "CRITICAL"
    try:
        yield
    finally:
        del os.environ[_CONSOLE_LEVEL]
