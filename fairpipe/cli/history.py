"""`fairpipe history`"""

import argparse
from collections.abc import Iterable, Sequence
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpipe.base.errors import InputError
from fairpipe.base.wording import figure, some
from fairpipe.cli import terminal
from fairpipe.cli.options import Commands

if TYPE_CHECKING:
    from fairpipe.store import RunSummary, Store


def add_parser(commands: Commands) -> None:
    summary = "list an audit's published runs, or follow a check or a statistic through them"
    parser = commands.add_parser("history", help=summary, description=summary)
    parser.add_argument("audit", metavar="AUDIT", help="its config, its name, or its runs' folder")
    parser.add_argument("--output", metavar="DIR", help="where runs are (default: as for run)")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--check", metavar="NAME", help="follow this check")
    subject.add_argument("--statistic", metavar="NAME", help="follow this statistic")
    parser.add_argument(
        "--by", metavar="COLUMN", nargs="+", default=[], help="the statistic in these groups"
    )
    parser.add_argument("--last", metavar="N", type=_positive, help="only the newest N runs")
    parser.add_argument("--all", action="store_true", help="also reruns and candidates")
    parser.add_argument("--json", action="store_true", help="print a JSON list of rows")
    parser.set_defaults(command=_history)


def _history(options: argparse.Namespace) -> int:
    from fairpipe.store import history

    if options.by and not options.statistic:
        raise InputError("--by goes with --statistic")
    store, name = _locate(options.audit, options.output)
    runs = history.listed_runs(store, name, everything=options.all)[-(options.last or 0) :]
    labels = ["model"] if any(run.label for run in runs) else []
    if options.statistic:
        table = history.statistic_history(store, runs, options.statistic, options.by)
        shown = ["as_of", *(["key"] if options.by else []), "class", "value", "ci_low", "ci_high"]
        shown = [each for each in (*shown, "rows") if table[each].count() or each == "value"]
    elif options.check or options.json:
        table = history.verdict_history(store, runs, options.check)
        shown = ["as_of", "status", "value", "message"]
        shown += ["waiver"] if "waiver" in table.columns and table["waiver"].count() else []
    else:
        shown = ["as_of", "run", "status", "rows", "not passing", *labels]
        _print(shown, (_summary(run)[: len(shown)] for run in runs))
        return 0
    if options.json:
        terminal.print_document(table.write_json())
    else:
        shown[1:1] = ["run_id"] * options.all + labels
        _print(shown, table.select(shown).rows())
    return 0


def _locate(audit: str, output: str | None) -> tuple["Store", str]:
    from fairpipe.store import Store

    path = Path(audit).expanduser()
    if path.is_file() or (path.suffix in (".yaml", ".yml", ".json") and not path.is_dir()):
        from fairpipe.audit.plan import runs_of

        place, name = runs_of(path, output)
        return Store(place), name
    if "://" in audit:
        place, _, name = audit.rstrip("/").rpartition("/")
        return Store(place), name
    if output is None and path.is_dir():
        store, name = Store(path.resolve().parent), path.resolve().name
        if path.name != audit or store.runs(name):
            return store, name
    return Store(output or "audits"), audit


def _summary(run: "RunSummary") -> list[object]:
    failing = [v.check + " (waived)" * v.waived for v in run.verdicts if v.status != "pass"]
    name = f"{run.run_id} (candidate)" if run.is_candidate else run.run_id
    caveat = "waivers" if any(verdict.waived for verdict in run.verdicts) else "warnings"
    status = f"passed with {caveat}" if run.passed and failing else run.status
    status = "no pass mark" if run.has_no_pass_mark else status
    moment = run.as_of.astimezone(UTC).isoformat()
    return [moment, name, status, run.rows, some(failing, most=5), run.label]


def _print(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    terminal.print_table(columns, (map(_cell, columns, row) for row in rows))


def _cell(column: str, value: Any) -> Any:
    from fairpipe.statel.scope import key_text

    if column == "status":
        return terminal.status_text(value)
    if column == "as_of":
        return f"{value[:10]} {value[11:16]} UTC"
    if isinstance(value, int | float):
        return figure(value)
    return terminal.printable(key_text(tuple(value)) if isinstance(value, list) else value or "")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)
