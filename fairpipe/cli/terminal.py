"""Printing for people. Names from the data never act as markup or as terminal controls."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fairpipe.wording import counted

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from fairpipe.audit.results.result import Result

_STYLES = {"pass": "green", "fail": "bold red", "no_data": "yellow", "inconclusive": "yellow"}
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Wide enough that a log keeps each line whole, where grep finds it.
_UNWRAPPED = 100_000


def printable(text: str, *, keep_lines: bool = False) -> str:
    lines = text.split("\n") if keep_lines else [text]
    escaped = "\n".join(_CONTROLS.sub(lambda m: ascii(m[0])[1:-1], line) for line in lines)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def console() -> "Console":
    from rich.console import Console

    width = None if sys.stdout.isatty() else _UNWRAPPED
    return Console(width=width, markup=False, emoji=False, highlight=False)


def status_text(status: str) -> "Text":
    from rich.text import Text

    return Text(status.upper(), style=_STYLES.get(status, ""))


def print_document(text: str) -> None:
    """JSON, XML and Markdown are UTF-8 whatever the terminal's encoding."""
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        print(text)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def print_verdicts(result: "Result") -> None:
    from rich.table import Table

    table = Table("Status", "Check", "Finding", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for verdict in result.verdicts:
        status = status_text(verdict.status)
        if verdict.severity == "warn" and verdict.status != "pass":
            status.append(" (warn)")
        table.add_row(status, printable(verdict.check), printable(verdict.message))
    screen = console()
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))

    passing = sum(verdict.status == "pass" for verdict in result.verdicts)
    outcome = "passed" if result.passed else "did not pass"
    checks = f"{passing} of {counted(len(result.verdicts), 'check')} passing"
    print(f"\n{printable(result.name)} {outcome}: {checks}, {counted(result.rows, 'row')}")
    if result.run_dir is not None:
        print(f"Report: {printable(str(result.run_dir))}/report.html")
