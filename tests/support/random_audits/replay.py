"""Runs a case night by night. It uses the public surface alone, so any version can run it."""

from base64 import b64decode
from pathlib import Path

import polars as pl

import fairpipe

IN_MEMORY = "in-memory.arrow"


def lay_out(files):
    """Make `data/` hold these files. Those that are there already stay untouched."""
    files = {name: b64decode(content) for name, content in files.items()}
    for path in [path for path in Path("data").rglob("*") if path.is_file()]:
        if files.get(path.as_posix()) != path.read_bytes():
            path.unlink()
    for path in map(Path, files.keys() - {IN_MEMORY}):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[path.as_posix()])


def check(config, night, output=None):
    """Audit one night in the working directory."""
    lay_out(files := night["files"])
    table = pl.read_ipc(b64decode(files[IN_MEMORY])) if IN_MEMORY in files else None
    return fairpipe.check(config, table, as_of=night["as_of"], output=output)
