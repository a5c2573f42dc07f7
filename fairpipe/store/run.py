"""One published run, opened for reading."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import polars as pl

from fairpipe.base.errors import InputError, TransientError
from fairpipe.data.sources.clouds import without_keys
from fairpipe.store.addresses import place_at
from fairpipe.store.manifest import LATEST, MANIFEST, Hashes, Manifest, RunSummary
from fairpipe.store.place import Place, private_file


class Run:
    """Every file is checked against its hash as it is read."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self.address: Path | str = place.address()

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.parse(self._manifest_bytes, self._place.address(MANIFEST))

    @cached_property
    def _hashes(self) -> dict[str, str]:
        return Hashes.parse(self._manifest_bytes, self._place.address(MANIFEST)).files

    @cached_property
    def _manifest_bytes(self) -> bytes:
        content = self.stored(MANIFEST)
        if content is None:
            raise InputError(f"{self.address} is not a published run: it has no {MANIFEST}")
        return content

    def stored(self, name: str) -> bytes | None:
        """A file as it is, unchecked; None if it is absent."""
        with reading(self._place.address(name)):
            return self._place.read(name)

    def stored_names(self) -> list[str]:
        with reading(self.address):
            return sorted(self._place.files(""))

    def private(self) -> bytes | None:
        """The file with the counts that it withholds, unchecked; None if that is not to be had."""
        address = self.address
        text = address if isinstance(address, str) else Path(os.path.normpath(address)).as_posix()
        if text.count("/") < 2 + 2 * isinstance(address, str):
            return None
        output, audit, run_id = text.rsplit("/", 2)
        with reading(output), suppress(PermissionError):
            return place_at(f"{output}/").read(private_file(audit, run_id))
        return None

    def own_names(self) -> list[str]:
        """The files that were published, the manifest first."""
        return [MANIFEST, *self._hashes]

    def read(self, name: str) -> bytes:
        expected = self._hashes.get(name)
        if expected is None:
            raise self.damaged(name, "is not in the manifest")
        content = self.stored(name)
        if content is None:
            raise self.damaged(name, "is absent")
        if digest(content) != expected:
            raise self.damaged(name, "has changed since it was published")
        return content

    def table(self, name: str) -> pl.DataFrame:
        """`statistics`, `verdicts`, `evidence`, or the path of another Arrow file."""
        file = f"{name.removesuffix('.arrow')}.arrow"
        content = self.read(file)
        try:
            return pl.read_ipc(content)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise self.damaged(file, "is not an Arrow file") from None

    def damaged(self, name: str, problem: str) -> InputError:
        return InputError(f"the run {self.address} is damaged: {name} {problem}")


def open_run(address: str | os.PathLike[str]) -> Run:
    """The run in this folder; for an audit's folder or its latest.json, the latest run."""
    text = os.fspath(address).rstrip("/")
    folder, _, last = text.rpartition("/")
    run = Run(place_at((folder or ".") if last in (LATEST, MANIFEST) else text or "/"))
    if run.stored(MANIFEST) is None and (pointer := run.stored(LATEST)) is not None:
        latest = RunSummary.parse(pointer, f"{run.address}/{LATEST}")
        return Run(place_at(f"{run.address}/{Path(latest.run_id).name}"))
    return run


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def reading(address: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = InputError if isinstance(address, Path) else TransientError
        raise kind(f"{address} cannot be read: {cause_of(error)}") from None


def cause_of(error: OSError) -> str:
    return without_keys(error.strerror or str(error))
