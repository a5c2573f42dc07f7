"""`fairpipe init`"""

import argparse
import shlex
import sys
from pathlib import Path

from fairpipe.base.errors import FairpipeError, InputError
from fairpipe.cli.options import Commands

_PRINT = "-"


def add_parser(commands: Commands) -> None:
    summary = "write a first config from a look at the data; never overwrites"
    parser = commands.add_parser("init", help=summary, description=summary)
    parser.add_argument(
        "data", metavar="DATA", help="a file, folder, glob or bucket address; or a database"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="default: DATA's name with .yaml, here; - prints it"
    )
    told = parser.add_argument_group("what it would otherwise guess or ask")
    told.add_argument("--label", metavar="COLUMN", help="the true outcome")
    output = told.add_mutually_exclusive_group()
    output.add_argument("--prediction", metavar="COLUMN", help="the decisions")
    output.add_argument("--score", metavar="COLUMN", help="the scores")
    told.add_argument("--threshold", type=float, help="the least score of a positive decision")
    told.add_argument("--positive", metavar="VALUE", help="the positive class")
    told.add_argument(
        "--positive-is",
        choices=("favourable", "adverse"),
        help="what a positive decision is for the person",
    )
    told.add_argument(
        "--missing", choices=("skip", "error"), help="for rows without a label or an output"
    )
    told.add_argument(
        "--group", metavar="COLUMN", action="append", default=[], help="compare by this; repeatable"
    )
    told.add_argument("--names", metavar="A,B,C", help="column names, for a file without a header")
    told.add_argument("--sheet", help="the workbook's sheet")
    stored = parser.add_argument_group("where DATA is a database")
    stored.add_argument("--table", help="the table, as name or schema.name")
    stored.add_argument("--password-env", metavar="NAME", help="the password's variable")
    parser.set_defaults(command=_init)


def _init(options: argparse.Namespace) -> int:
    from fairpipe.cli.terminal import print_document, print_warnings, printable
    from fairpipe.config.validation import BLANK
    from fairpipe.data.sources.files import scheme_in
    from fairpipe.drafting import Hints, draft, name_for

    is_printed = options.output == _PRINT
    path = Path(options.output or f"{name_for(options.data, options.table)}.yaml")
    if scheme := scheme_in(path):
        raise InputError(f"--output names a local file, and cannot be at {scheme}://")
    taken = InputError(f"{path} exists and is left as it is; name another file with --output")
    if not is_printed and path.exists():
        raise taken
    hints = Hints(
        label=options.label,
        prediction=options.prediction,
        score=options.score,
        threshold=options.threshold,
        positive=options.positive,
        is_good=options.positive_is and options.positive_is == "favourable",
        missing=options.missing,
        groups=tuple(options.group),
        names=tuple(map(str.strip, options.names.split(","))) if options.names else None,
        sheet=options.sheet,
        table=options.table,
        password_env=options.password_env,
    )
    is_attended = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    text, notes, blanks = draft(options.data, path.parent, hints, _ask if is_attended else None)
    print_warnings([*notes, *(f"left as {BLANK}: {question}" for question in blanks)])
    if is_printed:
        print_document(text.rstrip("\n"))
        return 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if path.exists() and isinstance(error, FileExistsError):
            raise taken from None
        raise FairpipeError(f"{path} cannot be written: {error.strerror}") from None
    command = f"fairpipe check {shlex.quote(str(path))}"
    work = f"Replace each {BLANK} and review" if blanks else "Review"
    print(printable(f"Wrote {path}. {work} the lines marked as guesses, then run: {command}"))
    return 0


def _ask(question: str) -> str:
    from fairpipe.cli.terminal import printable

    # Not on standard output, which may be taking the config.
    print(printable(question), end="\n> ", file=sys.stderr, flush=True)
    return sys.stdin.readline()
