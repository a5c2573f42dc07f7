"""`fairpipe serve`"""

import argparse
import signal
from contextlib import suppress

from fairpipe.cli.options import Commands


def add_parser(commands: Commands) -> None:
    summary = "run audits on their schedules and triggers, until stopped"
    parser = commands.add_parser("serve", help=summary, description=summary)
    parser.add_argument(
        "configs", metavar="CONFIG", nargs="+", help="a config, or a folder of them"
    )
    parser.add_argument(
        "--output", metavar="DIR", help="publish here (default: each config's, else audits/)"
    )
    parser.add_argument(
        "--port",
        type=lambda text: _whole_number(text, 0, 65_535),
        default=4200,
        help="of the local Prefect server, if none is configured (default: 4200)",
    )
    parser.add_argument(
        "--jobs",
        type=lambda text: _whole_number(text, 1, 1_000),
        default=1,
        help="how many audits may run at once (default: 1)",
    )
    parser.add_argument(
        "--catch-up",
        metavar="N",
        type=lambda text: _whole_number(text, 1, 10_000),
        default=100,
        help="how many of an audit's missed runs to make up, the newest (default: 100)",
    )
    parser.set_defaults(command=_serve)


def _whole_number(text: str, least: int, most: int) -> int:
    if not (text.isdecimal() and least <= int(text) <= most):
        raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
    return int(text)


def _serve(options: argparse.Namespace) -> int:
    # SIGTERM stops the runs and the local server in good order, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            from fairpipe.orchestration.serving import serve

            given = {key: getattr(options, key) for key in ("output", "port", "jobs", "catch_up")}
            serve(options.configs, **given)
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0
