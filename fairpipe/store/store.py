"""All audits and runs under one output."""

import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from fairpipe.base.errors import InputError, shareable_error
from fairpipe.base.notices import notice
from fairpipe.store.addresses import place_at
from fairpipe.store.manifest import (
    LATEST,
    MANIFEST,
    REPORT,
    SUMMARY,
    NewerFormatError,
    RunSummary,
)
from fairpipe.store.place import PARTIAL, PRIVATE, RUN_ID, private_file
from fairpipe.store.run import Run, reading

_POINTERS = ".latest"
"""The folder of a copy of each audit's pointer, which outlives the audit's own folder."""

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
        return next((run for run in reversed(self.runs(audit)) if run.is_history), None)

    def lost(self, audit: str) -> list[str]:
        """The ids of runs that were published, and are gone or too damaged to be listed."""
        with reading(self.address(audit)):
            named = filter(None, map(self._pointer, (audit, f"{_POINTERS}/{audit}")))
            ids = {*filter(RUN_ID.fullmatch, self._place.folders(audit))}
            listed = {run.run_id for run in self.runs(audit)}
            lost = {
                run
                for run in ids - listed
                if any(self._place.exists(f"{audit}/{run}/{name}") for name in (SUMMARY, REPORT))
                and not self._place.exists(f"{audit}/{PARTIAL}{run}")
            }
        return sorted(lost | ({run.run_id for run in named} - listed))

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

    def add(
        self, audit: str, run_id: str, files: Mapping[str, bytes], private: bytes | None = None
    ) -> None:
        """Add the run unless it is there, and then point to the latest."""
        with self.lock(audit):
            if not any(map(RUN_ID.fullmatch, self._place.folders(audit))):
                self._refuse_anothers_pointer(audit)
            if not self.has(audit, run_id):
                if private is not None:
                    self._place.make_private(f"{PRIVATE}/{audit}")
                    self._place.sweep(f"{PRIVATE}/{audit}")
                    self._place.write(private_file(audit, run_id), private)
                self._place.add_run(audit, run_id, files)
            self._point_to_latest(audit)

    def remove(self, audit: str, run_id: str) -> None:
        """What a person has put into the run's folder stays there."""
        if not RUN_ID.fullmatch(run_id):
            raise InputError(f"{run_id!r} is not the id of a run")
        with self.lock(audit):
            latest = self._point_to_latest(audit)
            if latest is not None and latest.run_id == run_id:
                raise InputError(f"{self.address(audit, run_id)} is the latest run, so it stays")
            run = self.open(audit, run_id)
            ours, present = run.own_names(), run.stored_names()
            self._summaries.pop(f"{audit}/{run_id}", None)
            if {*present} <= {*ours}:
                self._place.remove_run(audit, run_id)
            else:
                self._place.remove_files(f"{audit}/{run_id}", ours)

    def remove_unowned_counts(self, audit: str) -> None:
        """The private files of runs that were removed, or never finished."""
        with self.lock(audit):
            folder, owners = f"{PRIVATE}/{audit}", {*self.lost(audit)}
            owners |= {run.run_id for run in self.runs(audit)}
            ids = (name.removesuffix(".zip") for name in self._place.files(folder))
            unowned = [run for run in ids if RUN_ID.fullmatch(run) and run not in owners]
            self._place.remove_files(folder, [f"{run}.zip" for run in unowned])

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

    def _pointer(self, folder: str) -> RunSummary | None:
        with suppress(InputError):
            return RunSummary.parse(self._place.read(f"{folder}/{LATEST}") or b"", LATEST)
        return None

    def _refuse_anothers_pointer(self, audit: str) -> None:
        if self._place.exists(f"{audit}/{LATEST}") and self._pointer(audit) is None:
            raise shareable_error(
                f"fairpipe did not write the {LATEST} there; move it, or choose another `output`"
            )

    def _point_to_latest(self, audit: str) -> RunSummary | None:
        latest = self.latest(audit)
        for folder in (audit, f"{_POINTERS}/{audit}"):
            if latest is not None and self._place.read(f"{folder}/{LATEST}") != latest.to_bytes():
                self._place.sweep(folder)
                self._place.write(f"{folder}/{LATEST}", latest.to_bytes())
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
