"""Temporary copies that need no cleaning up."""

import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import polars as pl

from fairpipe.errors import TransientError


class Spool:
    """A file without a name, which lasts as long as this object or any scan of it."""

    closed = False
    """Arrow's writers ask for this."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, data: bytes | bytearray) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise TransientError(
                f"a working copy of {self._origin} cannot be written in {tempfile.gettempdir()}: "
                f"{error.strerror}; free some space there, or set TMPDIR"
            ) from None

    def scan(self, scanner: Callable[..., pl.LazyFrame], **options: Any) -> pl.LazyFrame:
        if self._file.seek(0, 2) == 0:
            return pl.LazyFrame(schema=options["schema"])
        self._file.seek(0)
        return scanner(self._file, **options)
