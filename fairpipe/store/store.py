"""All audits and runs under one output."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from fairpipe.base.errors import InputError
from fairpipe.base.notices import notice
from fairpipe.store.addresses import place_at
from fairpipe.store.manifest import LATEST, MANIFEST, SUMMARY, NewerFormatError, RunSummary
from fairpipe.store.run import Run, reading

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+")
_held: set[tuple[int, int, str]] = set()
"""The process, the thread and the address of each lock that is held."""


class Store:
    """Reading takes no lock and creates nothing. A fault in changing the store is an OSError."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        self._place = place_at(address)
        self._summaries: dict[str, RunSummary] = {}

    def address(self, *parts: str) -> Path | str:
        return self._place.address("/".join(parts))

    def audits(self) -> list[str]:
        """The names of those that have a run."""
        with reading(self.address()):
            names = sorted(name for name in self._place.folders("") if not name.startswith("."))
        return [name for name in names if _is_open_to_us(self, name) and self.runs(name)]

    def runs(self, audit: str) -> list[RunSummary]:
        """The complete runs, candidates too, oldest first."""
        with reading(self.address(audit)), ThreadPoolExecutor(8) as pool:
            paths = [
                f"{audit}/{run}" for run in self._place.folders(audit) if RUN_ID.fullmatch(run)
            ]
            found = [run for run in pool.map(self._summary, paths) if run is not None]
        return sorted(found, key=lambda run: run.order)

    def latest(self, audit: str) -> RunSummary | None:
        return next((run for run in reversed(self.runs(audit)) if not run.is_candidate), None)

    def open(self, audit: str, run_id: str) -> Run:
        return Run(place_at(self.address(audit, run_id)))

    def has(self, audit: str, run_id: str) -> bool:
        return self._place.exists(f"{audit}/{run_id}/{MANIFEST}")

    def read(self, path: str) -> bytes | None:
        with reading(self.address(path)):
            return self._place.read(path)

    def write(self, path: str, content: bytes) -> None:
        """Replace a file that belongs to no run, such as an index page."""
        with self.lock(path.partition("/")[0] if "/" in path else ""):
            self._place.write(path, content)

    def add(self, audit: str, run_id: str, files: Mapping[str, bytes]) -> None:
        """Add the run unless it is there, and then point to the latest."""
        with self.lock(audit):
            if not self.has(audit, run_id):
                self._place.add_run(audit, run_id, files)
            self._point_to_latest(audit)

    def remove(self, audit: str, run_id: str) -> None:
        if not RUN_ID.fullmatch(run_id):
            raise InputError(f"{run_id!r} is not the id of a run")
        with self.lock(audit):
            latest = self._point_to_latest(audit)
            if latest is not None and latest.run_id == run_id:
                raise InputError(f"{self.address(audit, run_id)} is the latest run, so it stays")
            self._summaries.pop(f"{audit}/{run_id}", None)
            self._place.remove_run(audit, run_id)

    @contextmanager
    def lock(self, audit: str = "") -> Iterator[None]:
        """Keep other writers out of an audit's folder or, without one, of the store's own files."""
        holder = os.getpid(), threading.get_ident(), str(self.address(audit))
        if holder in _held:
            yield
            return
        with self._place.lock(audit):
            _held.add(holder)
            try:
                self._place.sweep(audit)
                yield
            finally:
                _held.remove(holder)

    def _point_to_latest(self, audit: str) -> RunSummary | None:
        latest = self.latest(audit)
        if latest is not None and self._place.read(f"{audit}/{LATEST}") != latest.to_bytes():
            self._place.write(f"{audit}/{LATEST}", latest.to_bytes())
        return latest

    def _summary(self, path: str) -> RunSummary | None:
        """A complete run never changes, so each is read once."""
        if path not in self._summaries:
            if not self._place.exists(f"{path}/{MANIFEST}"):
                return None
            found = self._read_summary(path)
            if found is None:
                return None
            self._summaries[path] = found
        return self._summaries[path]

    def _read_summary(self, path: str) -> RunSummary | None:
        problem = "it is being removed"
        # The summary is only a short copy of the manifest's head.
        for name in (SUMMARY, MANIFEST):
            try:
                if (content := self._place.read(f"{path}/{name}")) is not None:
                    found = RunSummary.parse(content, self.address(path, name))
                    # Its folders may have been renamed, and they are what it is opened by.
                    audit, _, run_id = path.rpartition("/")
                    return found.model_copy(update={"name": audit, "run_id": run_id})
            except NewerFormatError:
                raise
            except InputError as error:
                problem = str(error)
        notice("run_passed_over", run=self.address(path), cause=problem).log()
        return None


def _is_open_to_us(store: Store, name: str) -> bool:
    """The root of a volume holds folders such as lost+found."""
    address = store.address(name)
    return isinstance(address, str) or os.access(address, os.R_OK | os.X_OK)
