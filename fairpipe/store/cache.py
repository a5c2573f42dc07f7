"""Small tables about each input file, kept from one run to the next.

A shelf is one file with the answers of all parts to one question. It is replaced whole and
starts with its own hash, so runs need no lock, and damage costs only a recount.
"""

import hashlib
import io
import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fairpipe.base.notices import notice
from fairpipe.base.version import __version__

PART = "part"
FORMAT = 3
SUFFIX = ".counts"
SPARE_ENTRIES = 32
SECONDS_UNUSED = 62 * 86_400
SECONDS_TO_WRITE = 3_600


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Shelf:
    """In each table, PART is the place of a row's entry among the identities."""

    identities: Sequence[str] = ()
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    def plus(self, identities: Sequence[str], tables: Mapping[str, pl.DataFrame]) -> "Shelf":
        """With these entries, in place of any of the same identity."""
        replaced = {*identities}
        old = self.only([each for each in self.identities if each not in replaced])
        stacked = {}
        for name, table in tables.items():
            moved = table.with_columns(pl.col(PART) + len(old.identities))
            before = [old.tables[name]] if old.identities else []
            stacked[name] = pl.concat([*before, moved], how="vertical_relaxed", rechunk=True)
        return Shelf([*old.identities, *identities], stacked)

    def only(self, identities: Sequence[str]) -> "Shelf":
        wanted = {identity: position for position, identity in enumerate(identities)}
        moved = pl.Series(PART, [wanted.get(each) for each in self.identities], pl.Int64)
        tables = {
            name: table.with_columns(moved.gather(table[PART]))
            .drop_nulls(PART)
            .sort(PART, maintain_order=True)
            for name, table in self.tables.items()
        }
        return Shelf(identities, tables)


@dataclass(frozen=True)
class Cache:
    folder: Path
    most_bytes: int

    @staticmethod
    def beside(output: Path | str, audit: str, megabytes: int) -> "Cache":
        """In the folder of the published runs; for a bucket, in the user's own cache."""
        if isinstance(output, Path):
            return Cache(output / ".cache" / audit, megabytes << 20)
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Cache(home / "fairpipe" / digest(output) / audit, megabytes << 20)

    def read(self, question: object) -> Shelf:
        path = self._path(question)
        try:
            content = path.read_bytes()
        except OSError:
            return Shelf()
        seal, body = content[:32], content[32:]
        if seal != _seal(path, body):
            notice("cache_damaged", path=path).log()
            return Shelf()
        with suppress(OSError):
            os.utime(path)
        stream = io.BytesIO(body)
        identities, sizes = json.loads(stream.readline())
        return Shelf(identities, {name: pl.read_ipc(stream.read(size)) for name, size in sizes})

    def write(self, question: object, shelf: Shelf, current: Sequence[str]) -> None:
        """The `current` entries and a few others. An audit does not fail for want of a cache."""
        path, wanted = self._path(question), {*current}
        # A rerun for an earlier night wants the files that have just left the window.
        wanted.update([each for each in shelf.identities if each not in wanted][-SPARE_ENTRIES:])
        shelf = shelf.only([each for each in shelf.identities if each in wanted])
        blocks = {
            name: table.write_ipc(None, compression="lz4").getvalue()
            for name, table in shelf.tables.items()
        }
        head = json.dumps([shelf.identities, [(name, len(each)) for name, each in blocks.items()]])
        body = b"".join([head.encode(), b"\n", *blocks.values()])
        if len(body) > self.most_bytes:
            notice("cache_full", size=len(body)).log()
            return
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_room(path, self.most_bytes - len(body))
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(_seal(path, body) + body)
                draft.replace(path)
        except OSError as error:
            notice("cache_unwritable", folder=path.parent, cause=error.strerror).log()

    def _path(self, question: object) -> Path:
        return self.folder / f"{digest(FORMAT, __version__, pl.__version__, question)}{SUFFIX}"


def _seal(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


def _make_room(path: Path, limit: int) -> None:
    """Drop the shelves that were used longest ago, and what killed runs left behind."""
    others = []
    for other in path.parent.iterdir():
        with suppress(FileNotFoundError):
            status = other.stat()
            age = time.time() - status.st_mtime
            if other.suffix == SUFFIX and other != path:
                others.append((age, status.st_size, other))
            elif other.name.startswith(tempfile.gettempprefix()) and age > SECONDS_TO_WRITE:
                shutil.rmtree(other, ignore_errors=True)
    for age, size, other in sorted(others):
        limit -= size
        if limit < 0 or age > SECONDS_UNUSED:
            other.unlink(missing_ok=True)
