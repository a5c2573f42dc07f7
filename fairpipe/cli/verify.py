"""`fairpipe verify`"""

import argparse
import json
from dataclasses import asdict

from fairpipe.base.wording import counted
from fairpipe.cli.options import Commands
from fairpipe.cli.terminal import print_document, printable


def add_parser(commands: Commands) -> None:
    summary = "check a published run's hashes, and recompute it from its counts"
    parser = commands.add_parser(
        "verify",
        help=summary,
        description=summary,
        epilog="Exit status: 0 nothing differs, 1 something does, 2 it is no run.",
    )
    parser.add_argument("run", metavar="RUN", help="a run's folder, or an audit's for its latest")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(command=_verify)


def _verify(options: argparse.Namespace) -> int:
    from fairpipe.publishing.verification import verify
    from fairpipe.store import open_run

    found = verify(open_run(options.run))
    if options.json:
        print_document(json.dumps({"verified": not found.differences, **asdict(found)}))
        return 1 if found.differences else 0
    lines = [
        *(f"agrees          {text}" for text in found.confirmed),
        *(f"not recomputed  {text}" for text in found.not_recomputed),
        *(f"DIFFERS         {text}" for text in found.differences),
        "",
    ]
    if found.differences:
        lines.append(
            f"{found.run} is NOT verified: {counted(len(found.differences), 'difference')}"
        )
    else:
        lines.append(f"{found.run} is verified; the audit's status is {found.status}")
    print("\n".join(map(printable, [*lines, f"SHA-256 of its manifest: {found.manifest_sha256}"])))
    return 1 if found.differences else 0
