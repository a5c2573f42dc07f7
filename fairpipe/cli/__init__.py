"""The command line. Each command is a module with `add_parser`, and imports its work late."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from fairpipe.base.errors import FairpipeError, InputError
from fairpipe.base.version import __version__
from fairpipe.cli.terminal import printable, showing_the_log

COMMANDS = ("check", "run", "serve", "init", "history", "verify", "explain", "repair", "schema")
BAD_INPUT, OTHER_FAULT, INTERRUPTED = 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 passed, 1 did not pass, 2 bad config or input, 3 anything else."""
    options = _parser().parse_args(arguments)
    try:
        with showing_the_log():
            status: int = options.command(options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python would flush the closed pipe again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OTHER_FAULT
    # Nothing may escape: Python's own status for a crash is 1, which means "did not pass".
    except BaseException as error:
        return _explain(error)


def start() -> NoReturn:
    """The `fairpipe` command, which has the process to itself."""
    # Importing torch makes very many objects that never become garbage, yet would be searched
    # for it again and again, and once more at exit.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def _explain(error: BaseException) -> int:
    if os.environ.get("FAIRPIPE_DEBUG"):
        import traceback

        traceback.print_exception(error)
    text = str(error)
    if not isinstance(error, FairpipeError):
        text = f"{type(error).__name__}: {text} (set FAIRPIPE_DEBUG=1 for the traceback)"
    print(f"error: {printable(text, keep_lines=True)}", file=sys.stderr)
    return BAD_INPUT if isinstance(error, InputError) else OTHER_FAULT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fairpipe",
        description="Audit a model's predictions for fairness and performance.",
        epilog=main.__doc__,
    )
    parser.add_argument("--version", action="version", version=f"fairpipe {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        import_module(f"fairpipe.cli.{name}").add_parser(commands)
    return parser
