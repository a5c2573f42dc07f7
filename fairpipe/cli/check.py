"""`fairpipe check`"""

import argparse

from fairpipe.base.errors import InputError
from fairpipe.cli.options import Commands, add_audit_options, prints_set_aside, show
from fairpipe.cli.terminal import printable


def add_parser(commands: Commands) -> None:
    summary = "audit in process and print the verdicts; writes nothing"
    parser = commands.add_parser("check", help=summary, description=summary)
    add_audit_options(parser)
    parser.add_argument(
        "--output", metavar="DIR", help="look for earlier runs here (default: as for run)"
    )
    parser.add_argument(
        "--plan",
        action="store_true",
        help="validate the config against the source's columns, and show the worlds and reads",
    )
    parser.set_defaults(command=_check)


def _check(options: argparse.Namespace) -> int:
    from fairpipe.audit.plan import make_plan

    if options.plan and options.format != "table":
        raise InputError("--plan prints text only; leave out --json and --format")
    keys = ("source", "output", "as_of", "device", "models", "tags")
    with prints_set_aside():
        plan = make_plan(options.config, **{key: getattr(options, key) for key in keys})
    if options.plan:
        from fairpipe.audit.preview import preview

        print("\n".join(map(printable, preview(plan))))
        return 0

    from fairpipe.audit.stages import run

    with prints_set_aside():
        result = run(plan)
    return show(result, options)
