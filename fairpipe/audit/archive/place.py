"""Somewhere that holds files. Paths are relative to it, with `/` between their parts."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import urlsplit

from fairpipe.data.sources.files import scheme_in
from fairpipe.errors import ConfigError, TransientError

PARTIAL = ".partial-"
"""The prefix of work in progress. What has it while the lock is free was left by a killed run."""
LOCK = ".lock"
SECONDS_TO_WAIT = 600.0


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

    @abstractmethod
    def add_run(self, audit: str, run_id: str, files: Mapping[str, bytes]) -> None:
        """A reader who finds the manifest finds every file."""

    @abstractmethod
    def remove_run(self, audit: str, run_id: str) -> None: ...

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


def place_at(address: str | os.PathLike[str]) -> Place:
    from fairpipe.audit.archive.bucket import Bucket
    from fairpipe.audit.archive.folder import Folder

    text = os.fspath(address)
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        if meant := scheme_in(Path(text)):
            raise ConfigError(
                f"{text} looks like an address with one slash too few; "
                f"write {meant}://, as text and not as a pathlib.Path"
            )
        return Folder(Path(text).expanduser().absolute())
    if scheme == "file":
        from urllib.request import url2pathname

        return Folder(Path(url2pathname(urlsplit(text).path)))
    if scheme != "s3":
        raise ConfigError(f"runs are kept in a folder or at an s3:// address, not at {scheme}://")
    if not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise ConfigError(
            "write the address as s3://bucket/folder; credentials go in AWS_ACCESS_KEY_ID "
            "and AWS_SECRET_ACCESS_KEY"
        )
    return Bucket(rest.strip("/"))
