"""`fairpipe explain`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fairpipe.base.errors import InputError
from fairpipe.base.wording import did_you_mean, some
from fairpipe.cli.options import Commands, prints_set_aside
from fairpipe.cli.terminal import print_warnings, printable

if TYPE_CHECKING:
    import polars as pl

SHOWN = 12


def add_parser(commands: Commands) -> None:
    summary = "show a check as a tree, with every part's status and counts"
    parser = commands.add_parser("explain", help=summary, description=summary)
    parser.add_argument(
        "target", metavar="CONFIG|RUN", help="a config to audit now, or a published run's folder"
    )
    parser.add_argument("check", metavar="CHECK", nargs="?", help="its name (default: all)")
    parser.add_argument(
        "--all", action="store_true", help=f"list every group and world, not only {SHOWN}"
    )
    parser.add_argument("--source", metavar="PATH", help="read this in place of the config's")
    parser.add_argument("--as-of", metavar="TIME", help="judge as of this time (default: now)")
    parser.add_argument("--output", metavar="DIR", help="look for earlier runs here")
    parser.set_defaults(command=_explain)


def _explain(options: argparse.Namespace) -> int:
    from fairpipe.publishing.explanation import explanation

    path = Path(options.target)
    is_run = (
        "://" in options.target or path.is_dir() or path.name in ("manifest.json", "latest.json")
    )
    verdicts, evidence = _stored(options) if is_run else _fresh(options)
    _require(options.check, verdicts["check"].to_list())
    trees = (
        explanation(verdict, evidence, None if options.all else SHOWN)
        for verdict in verdicts.iter_rows(named=True)
        if options.check in (None, verdict["check"])
    )
    print("\n\n".join("\n".join(map(printable, tree)) for tree in trees))
    return 0


def _stored(options: argparse.Namespace) -> tuple["pl.DataFrame", "pl.DataFrame"]:
    from fairpipe.store import open_run

    if options.source or options.as_of:
        raise InputError("--source and --as-of go with a config; a published run is as it is")
    run = open_run(options.target)
    return run.table("verdicts"), run.table("evidence")


def _fresh(options: argparse.Namespace) -> tuple["pl.DataFrame", "pl.DataFrame"]:
    from fairpipe.audit.plan import make_plan
    from fairpipe.audit.stages import run

    plan = make_plan(
        options.target, source=options.source, as_of=options.as_of, output=options.output
    )
    with prints_set_aside():
        result = run(plan)
    print_warnings(result.warnings)
    return result.verdicts_frame, result.evidence_frame


def _require(name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        hint = did_you_mean(name, known) or f"; the checks are: {some(known, most=40)}"
        raise InputError(f"there is no check {name!r}{hint}")
