"""The command line, in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from fairpipe.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def command(*arguments):
    """What `fairpipe ARGUMENTS` exits with and prints."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return Ran(status, out.getvalue(), err.getvalue())


def command_on(folder, name, config, rows, *options):
    """A command on this config and this table, once both are files in the folder."""
    rows.write_parquet(folder / "rows.parquet")
    (folder / "audit.json").write_text(json.dumps(config | {"source": "rows.parquet"}))
    return command(name, folder / "audit.json", *options)
