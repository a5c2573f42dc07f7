"""Somewhere that holds files. Paths are relative to it, with `/` between their parts."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fairpipe.base.errors import TransientError

PARTIAL = ".partial-"
"""The prefix of work in progress. What has it while the lock is free was left by a killed run."""
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+")
PRIVATE = ".private"
"""The folder, beside the audits' own, of the counts that their runs withhold."""
LOCK = ".lock"
SECONDS_TO_WAIT = 600.0


def private_file(audit: str, run_id: str) -> str:
    return f"{PRIVATE}/{audit}/{run_id}.zip"


class Place(ABC):
    """Faults are OSErrors. Whoever changes a folder holds its lock."""

    @abstractmethod
    def address(self, path: str = "") -> Path | str: ...

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """None where there is no such file."""

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def folders(self, path: str) -> list[str]: ...

    @abstractmethod
    def files(self, path: str) -> list[str]:
        """All files below the folder, relative to it."""

    @abstractmethod
    def write(self, path: str, content: bytes) -> None:
        """A reader sees the old content or the new."""

    def make_private(self, folder: str) -> None:  # noqa: B027
        """Make it, for its owner alone. Who reads a bucket is up to the bucket's policy."""

    @abstractmethod
    def add_run(self, audit: str, run_id: str, files: Mapping[str, bytes]) -> None:
        """A reader who finds the manifest finds every file."""

    @abstractmethod
    def remove_run(self, audit: str, run_id: str) -> None: ...

    @abstractmethod
    def remove_files(self, folder: str, names: Sequence[str]) -> None:
        """In this order, and no others."""

    @abstractmethod
    def sweep(self, folder: str) -> None:
        """Remove what killed runs left."""

    @abstractmethod
    def lock(self, folder: str) -> AbstractContextManager[None]: ...

    def still_locked(self, folder: str) -> TransientError:
        return TransientError(
            f"another process has held the lock of {self.address(folder)} for "
            f"{SECONDS_TO_WAIT:.0f} seconds; try again when it has finished"
        )
