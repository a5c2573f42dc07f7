"""Small tables about each input file, kept from one run to the next.

A shelf is one file with the answers of all parts to one question. It is replaced whole and
starts with its own hash, so runs need no lock, and damage costs only a recount.
"""

import hashlib
import io
import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fairpipe import __version__
from fairpipe.audit.planning.plan import Plan

PART = "part"
FORMAT = 2
SUFFIX = ".counts"
SPARE_ENTRIES = 32
SECONDS_UNUSED = 62 * 86_400
SECONDS_TO_WRITE = 3_600
log = logging.getLogger("fairpipe")

Tables = Mapping[str, pl.DataFrame]


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def cache_folder(plan: Plan) -> Path:
    from fairpipe.audit.archive import Store

    output = Store(plan.output()).address()
    if isinstance(output, Path):
        return output / ".cache" / plan.config.name
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "fairpipe" / digest(output) / plan.config.name


def gather(
    plan: Plan,
    question: object | None,
    identities: Sequence[str],
    work_out: Callable[[Sequence[int]], Iterable[Tables]],
) -> dict[str, pl.DataFrame]:
    """The tables of all parts, stacked in their order, with each one's position under PART.

    `work_out` gets the positions of those that are not kept. Without a question none is kept.
    """
    name = digest(FORMAT, __version__, pl.__version__, question)
    path = None if question is None else cache_folder(plan) / f"{name}{SUFFIX}"
    shelf = _Shelf() if path is None else _Shelf.read(path)
    known = set(shelf.identities)
    fresh = [position for position, identity in enumerate(identities) if identity not in known]
    if fresh:
        shelf = shelf.plus([identities[position] for position in fresh], [*work_out(fresh)])
        if path is not None:
            wanted = set(identities)
            # A rerun for an earlier night wants the files that have just left the window.
            spare = [each for each in shelf.identities if each not in wanted][-SPARE_ENTRIES:]
            shelf.only([*spare, *identities]).write(path, plan.config.cache_megabytes << 20)
    return shelf.only(identities).tables


@dataclass(frozen=True)
class _Shelf:
    identities: Sequence[str] = ()
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def plus(self, identities: Sequence[str], found: Sequence[Tables]) -> "_Shelf":
        tables = {}
        for name in found[0]:
            frames = [self.tables[name]] if self.identities else []
            frames += [
                part[name].with_columns(pl.lit(position, pl.Int64).alias(PART))
                for position, part in enumerate(found, start=len(self.identities))
            ]
            tables[name] = pl.concat(frames, how="vertical_relaxed", rechunk=True)
        return _Shelf([*self.identities, *identities], tables)

    def only(self, identities: Sequence[str]) -> "_Shelf":
        wanted = {identity: position for position, identity in enumerate(identities)}
        moved = pl.Series(PART, [wanted.get(each) for each in self.identities], pl.Int64)
        tables = {
            name: table.with_columns(moved.gather(table[PART]))
            .drop_nulls(PART)
            .sort(PART, maintain_order=True)
            for name, table in self.tables.items()
        }
        return _Shelf(identities, tables)

    @staticmethod
    def read(path: Path) -> "_Shelf":
        try:
            content = path.read_bytes()
        except OSError:
            return _Shelf()
        seal, body = content[:32], content[32:]
        if seal != _seal(path, body):
            log.warning("the cached counts in %s are damaged, so the files are read again", path)
            return _Shelf()
        with suppress(OSError):
            os.utime(path)
        stream = io.BytesIO(body)
        identities, sizes = json.loads(stream.readline())
        return _Shelf(identities, {name: pl.read_ipc(stream.read(size)) for name, size in sizes})

    def write(self, path: Path, limit: int) -> None:
        """An audit does not fail for want of a cache."""
        blocks = {
            name: table.write_ipc(None, compression="lz4").getvalue()
            for name, table in self.tables.items()
        }
        head = json.dumps([self.identities, [(name, len(each)) for name, each in blocks.items()]])
        body = b"".join([head.encode(), b"\n", *blocks.values()])
        if len(body) > limit:
            log.warning("counts of %s bytes are not kept; raise `cache_megabytes`", len(body))
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _make_room(path, limit - len(body))
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(_seal(path, body) + body)
                draft.replace(path)
        except OSError as error:
            log.warning("counts cannot be kept in %s: %s", path.parent, error.strerror)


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
