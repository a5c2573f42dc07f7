"""`fairpipe repair`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpipe.base.errors import InputError
from fairpipe.base.wording import figure
from fairpipe.cli import terminal
from fairpipe.cli.options import Commands, add_input_options, prints_set_aside

if TYPE_CHECKING:
    import polars as pl

    from fairpipe.repairing.answer import Repair

MOST_POINTS, MOST_GROUPS = 10, 40


def add_parser(commands: Commands) -> None:
    summary = "find the threshold that passes the checks at the least cost"
    parser = commands.add_parser("repair", help=summary, description=summary)
    add_input_options(parser)
    parser.add_argument("--output", metavar="DIR", help="look for earlier runs here")
    parser.add_argument(
        "--by", metavar="COLUMN", nargs="+", help="a cut for each group; unlawful in some uses"
    )
    parser.add_argument(
        "--maximize",
        metavar="STATISTIC",
        default="accuracy",
        help="a rate (default: accuracy), or agreement, to change the fewest decisions",
    )
    parser.add_argument(
        "--scores", metavar="COLUMN", nargs="+", default=(), help="other models' scores to compare"
    )
    parser.add_argument("--chart", metavar="FILE", type=Path, help="draw the frontier as HTML")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(command=_repair)


def _repair(options: argparse.Namespace) -> int:
    from fairpipe.repairing.api import repair
    from fairpipe.repairing.page import ENDING

    chart = options.chart and options.chart.expanduser()
    if chart and not chart.parent.is_dir():
        raise InputError(f"--chart: there is no folder {chart.parent}")
    ours = f"{ENDING} · fairpipe</title>".encode()
    if chart and chart.exists() and not (chart.is_file() and ours in chart.read_bytes()):
        raise InputError(f"fairpipe did not write {chart}; move it, or give --chart another name")
    keys = ("by", "maximize", "scores", "source", "as_of", "output", "models")
    with prints_set_aside():
        found = repair(options.config, **{key: getattr(options, key) for key in keys})
    terminal.print_warnings(found.warnings)
    if chart:
        chart.write_text(found.to_html(), encoding="utf-8")
    if options.json:
        terminal.print_document(json.dumps(_as_json(found), allow_nan=False))
    else:
        _print(found)
    return 0 if found.found else 1


def _as_json(found: "Repair") -> dict[str, Any]:
    frames = {name: getattr(found, name) for name in ("frontier", "alternatives", "changes")}
    tables = {n: None if f is None else json.loads(f.write_json()) for n, f in frames.items()}
    head = {name: getattr(found, name) for name in ("found", "step", "summary", "warnings")}
    return head | tables | {"result": found.result and json.loads(found.result.to_json())}


def _print(found: "Repair") -> None:
    print(terminal.printable(found.summary))
    if found.found:
        print(f"\nprepare:\n  - {terminal.printable(found.step_text)}")
    if found.changes is not None:
        _table("Who gains and who loses a positive decision", found.changes.head(MOST_GROUPS))
    if found.alternatives.height > 2:
        _table("As things are, and the repair with each score column", found.alternatives)
    every = -(-found.frontier.height // MOST_POINTS)
    shown = [place % every == 0 or is_it for place, is_it in enumerate(found.frontier["chosen"])]
    if shown:
        against = f"; the disparity is {found.lead.term}" if found.lead else ""
        _table(f"What each step costs{against}", found.frontier.filter(shown))
    if found.result is not None:
        print("\nThe audit with the step:")
        terminal.print_verdicts(found.result)


def _table(title: str, frame: "pl.DataFrame") -> None:
    print(f"\n{terminal.printable(title)}:")
    terminal.print_table(
        [*map(terminal.printable, frame.columns)], (map(_cell, r) for r in frame.rows())
    )


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" * value
    if isinstance(value, list):
        value = ", ".join(each or "(missing)" for each in value)
    return figure(value) if isinstance(value, int | float) else terminal.printable(value or "")
