"""Printing for people. Names from the data never act as markup or as terminal controls."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fairpipe.publishing.formats import visible
from fairpipe.wording import counted

if TYPE_CHECKING:
    from rich.text import Text

    from fairpipe.audit.results.result import Result

_STYLES = {"pass": "green", "fail": "bold red", "no_data": "yellow", "inconclusive": "yellow"}
# Wide enough that a log keeps each line whole, where grep finds it.
_UNWRAPPED = 100_000


def printable(text: str, *, keep_lines: bool = False) -> str:
    escaped = re.sub(r"[^\t\n]+" if keep_lines else r"[^\t]+", lambda part: visible(part[0]), text)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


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


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print_warnings([record.getMessage()])
        else:
            print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def showing_the_log() -> Iterator[None]:
    """Progress and warnings bypass the root logger, which Prefect takes over and `run` mutes."""
    log, printer = logging.getLogger("fairpipe"), _LogPrinter()
    level, propagates = log.level, log.propagate
    log.addHandler(printer)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)
        log.propagate = propagates


def print_table(columns: Sequence[str], rows: Iterable[Iterable["str | Text"]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*columns, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _UNWRAPPED
    screen = Console(width=width, markup=False, emoji=False, highlight=False)
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_verdicts(result: "Result") -> None:
    rows: list[tuple[Text, str, str]] = []
    for verdict in result.verdicts:
        status = status_text(verdict.status)
        if verdict.severity == "warn" and verdict.status != "pass":
            status.append(" (warn)")
        rows.append((status, printable(verdict.check), printable(verdict.message)))
    print_table(["Status", "Check", "Finding"], rows)

    passing = sum(verdict.status == "pass" for verdict in result.verdicts)
    outcome = "passed" if result.passed else "did not pass"
    checks = f"{passing} of {counted(len(result.verdicts), 'check')} passing"
    print(f"\n{printable(result.name)} {outcome}: {checks}, {counted(result.rows, 'row')}")
    if result.run_dir is not None:
        print(f"Report: {printable(str(result.run_dir))}/report.html")
