"""Printing for people. Names from the data never act as markup or as terminal controls."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fairpipe.base.wording import counted, figure
from fairpipe.publishing.formats import NO_PASS_MARK, has_no_pass_mark, visible

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from fairpipe.audit.result import Result

_STYLES = {"pass": "green", "fail": "bold red", "no_data": "yellow", "inconclusive": "yellow"}
# Wide enough that a log keeps each line whole, where grep finds it.
_UNWRAPPED = 100_000
# Wrapping takes a millisecond a row.
_MOST_WRAPPED_ROWS = 200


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
    from rich.text import Text

    body = [list(row) for row in rows]
    width = None if sys.stdout.isatty() else _UNWRAPPED
    screen = Console(width=width, markup=False, emoji=False, highlight=False)
    if len(body) > _MOST_WRAPPED_ROWS:
        print(_unwrapped([[Text(name, "bold") for name in columns], *body], screen))
        return
    table = Table(*columns, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in body:
        table.add_row(*row)
    with screen.capture() as captured:
        screen.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _unwrapped(rows: Sequence[Sequence["str | Text"]], screen: "Console") -> str:
    from rich.cells import cell_len

    widths = [max(cell_len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    styled: dict[str, str] = {}

    def padded(cell: "str | Text", width: int) -> str:
        if not isinstance(cell, str) and cell.markup not in styled:
            with screen.capture() as captured:
                screen.print(cell, end="", soft_wrap=True)
            styled[cell.markup] = captured.get()
        shown = cell if isinstance(cell, str) else styled[cell.markup]
        return shown + " " * (width - cell_len(str(cell)))

    return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def print_verdicts(result: "Result") -> None:
    outcome = _impact_ratios(result) if has_no_pass_mark(result) else _verdicts(result)
    print(f"\n{printable(result.name)} {outcome}")
    if result.run_dir is not None:
        print(f"Report: {printable(str(result.run_dir))}/report.html")


def _impact_ratios(result: "Result") -> str:
    """Prints those of all applicants, and gives the outcome in words."""
    from fairpipe.statel.scope import key_text

    def cells(row: dict[str, Any]) -> list[str]:
        category = "(unknown)" if None in row["key"] else key_text(tuple(row["key"]))
        figures = (row[name] for name in ("rows", "selected", "rate", "impact_ratio"))
        names = map(printable, (", ".join(row["by"]), category))
        return [*names, *("" if each is None else figure(each) for each in figures)]

    rows = result.tables["hiring"].iter_rows(named=True)
    columns = ["By", "Category", "Applicants", "Selected", "Rate", "Impact ratio"]
    print_table(columns, (cells(row) for row in rows if not row.get("job")))
    return NO_PASS_MARK


def _verdicts(result: "Result") -> str:
    """Prints them, and gives the outcome in words."""
    rows: list[tuple[Text, str, str]] = []
    for verdict in result.verdicts:
        status = status_text(verdict.status)
        if verdict.waived:
            status.append(" (waived)")
        elif verdict.severity == "warn" and verdict.status != "pass":
            status.append(" (warn)")
        rows.append((status, printable(verdict.check), printable(verdict.in_full)))
    print_table(["Status", "Check", "Finding"], rows)

    passing = sum(verdict.status == "pass" for verdict in result.verdicts)
    outcome = "passed" if result.passed else "did not pass"
    checks = f"{passing} of {counted(len(result.verdicts), 'check')} passing"
    if waived := sum(verdict.waived for verdict in result.verdicts):
        checks += f", {waived} waived"
    return f"{outcome}: {checks}, {counted(result.rows, 'row')}"
