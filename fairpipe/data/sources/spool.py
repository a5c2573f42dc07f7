"""Temporary copies that need no cleaning up."""

import os
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import polars as pl

from fairpipe.base.errors import TransientError

IN_MEMORY_BYTES = 1 << 18
PIECE_BYTES = 1 << 26
"""Polars maps a whole file into memory while it reads it, so a long copy is cut into pieces."""


class Spool:
    """Files without names, which last as long as this object or any scan of it."""

    closed = False
    """Arrow's writers ask for this."""

    def __init__(self, origin: str, *, is_rows: bool = True) -> None:
        """With `is_rows`, each write holds whole rows, so the copy can be cut between writes."""
        self._origin, self._is_rows = origin, is_rows
        self._start = bytearray()
        self._pieces: list[IO[bytes]] = []
        weakref.finalize(self, _close, self._pieces)

    def write(self, data: bytes | bytearray) -> None:
        if not data:
            return
        if not self._pieces and len(self._start) + len(data) < IN_MEMORY_BYTES:
            self._start += data
            return
        try:
            # A scan may have moved the position.
            size = self._pieces[-1].seek(0, os.SEEK_END) if self._pieces else 0
            if not self._pieces or (self._is_rows and size > PIECE_BYTES):
                self._pieces.append(tempfile.TemporaryFile())  # noqa: SIM115
            self._pieces[-1].writelines((self._start, data))
            self._pieces[-1].flush()
            self._start.clear()
        except OSError as error:
            raise TransientError(
                f"a working copy of {self._origin} cannot be written in {tempfile.gettempdir()}: "
                f"{error.strerror}; free some space there, or set TMPDIR"
            ) from None

    def scan(self, scanner: Callable[..., pl.LazyFrame], **options: Any) -> pl.LazyFrame:
        if not self._pieces and not self._start:
            return pl.LazyFrame(schema=options["schema"])
        for piece in self._pieces:
            piece.seek(0)
        return scanner(self._pieces or bytes(self._start), **options)


def _close(pieces: list[IO[bytes]]) -> None:
    for piece in pieces:
        piece.close()
