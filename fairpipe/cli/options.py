"""What the commands that audit share: their arguments and their output."""

import argparse
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any, TypeAlias

from fairpipe.cli import terminal
from fairpipe.publishing import formats

if TYPE_CHECKING:
    from fairpipe.audit.result import Result

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


class _Pairs(argparse.Action):
    """Gathers an option's repeats in a dict."""

    def __call__(self, parser: Any, options: Any, text: Any, flag: str | None = None) -> None:
        key, _, value = text.partition("=")
        pairs = getattr(options, self.dest) or {}
        if not (key and value) or key in pairs:
            raise argparse.ArgumentError(self, f"give {self.metavar}, and each name once")
        setattr(options, self.dest, pairs | {key: value})


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="the audit's YAML or JSON file")
    parser.add_argument("--source", metavar="PATH", help="read this in place of the config's")
    parser.add_argument(
        "--model",
        metavar="NAME=PATH",
        dest="models",
        action=_Pairs,
        help="load this file or models:/ address as the config's model NAME; it can run code",
    )
    parser.add_argument("--as-of", metavar="TIME", help="judge as of this time (default: now)")


def add_audit_options(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "--tag", metavar="KEY=VALUE", dest="tags", action=_Pairs, help="publish this with the run"
    )
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda"), default="auto", help="where torch works"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--format",
        choices=("table", "json", "markdown", "junit"),
        default="table",
        help="how to print the result (default: table)",
    )
    output.add_argument(
        "--json", dest="format", action="store_const", const="json", help="--format json"
    )


def prints_set_aside() -> AbstractContextManager[object]:
    """A user's own steps may print, and standard output is for the result alone."""
    return redirect_stdout(sys.stderr)


def show(result: "Result", options: argparse.Namespace) -> int:
    """Print the result in the chosen format, and give the exit status."""
    terminal.print_warnings(result.warnings)
    if options.format == "table":
        terminal.print_verdicts(result)
    elif options.format == "json":
        terminal.print_document(result.to_json())
    elif options.format == "junit":
        terminal.print_document(formats.junit(result))
    else:
        from fairpipe.publishing.markdown import markdown

        terminal.print_document(markdown(result))
    return 0 if result.passed else 1
