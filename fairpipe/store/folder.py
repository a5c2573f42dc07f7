"""Runs on a file system, where a rename makes a change whole."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairpipe.store.place import LOCK, PARTIAL, SECONDS_TO_WAIT, Place


@dataclass(frozen=True)
class Folder(Place):
    root: Path

    def address(self, path: str = "") -> Path:
        return self.root / path

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.address(path).read_bytes() if self.exists(path) else None
        return None

    def exists(self, path: str) -> bool:
        return self.address(path).is_file()

    def folders(self, path: str) -> list[str]:
        try:
            return [entry.name for entry in self.address(path).iterdir() if entry.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def files(self, path: str) -> list[str]:
        top = self.address(path)
        return [file.relative_to(top).as_posix() for file in top.rglob("*") if not file.is_dir()]

    def write(self, path: str, content: bytes) -> None:
        with _replacing(self.address(path)) as partial:
            _write(partial, content)

    def make_private(self, folder: str) -> None:
        _make(self.address(folder).parent)
        self.address(folder).mkdir(mode=0o700, exist_ok=True)

    def add_run(self, audit: str, run_id: str, files: Mapping[str, bytes]) -> None:
        with _replacing(self.root / audit / run_id) as partial:
            for name, content in files.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                _write(partial / name, content)
            for folder in {(partial / name).parent for name in files}:
                _sync(folder)

    def remove_run(self, audit: str, run_id: str) -> None:
        run = self.root / audit / run_id
        with suppress(FileNotFoundError):
            doomed = run.rename(_partial_beside(run))
            _sync(run.parent)
            _discard(doomed)

    def remove_files(self, folder: str, names: Sequence[str]) -> None:
        for path in (self.address(folder) / name for name in names):
            path.unlink(missing_ok=True)
            for parent in path.relative_to(self.address(folder)).parents:
                with suppress(OSError):
                    (self.address(folder) / parent).rmdir()

    def sweep(self, folder: str) -> None:
        for leftover in self.address(folder).glob(PARTIAL + "[0-9a-f]" * 16):
            _discard(leftover)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """The operating system frees it when its holder dies."""
        from filelock import FileLock, Timeout

        _make(self.address(folder))
        try:
            held = FileLock(self.address(folder) / LOCK).acquire(timeout=SECONDS_TO_WAIT)
        except Timeout:
            raise self.still_locked(folder) from None
        with held:
            yield


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    _make(target.parent)
    partial = _partial_beside(target)
    try:
        yield partial
        partial.replace(target)
    except BaseException:
        _discard(partial)
        raise
    _sync(target.parent)


def _partial_beside(target: Path) -> Path:
    return target.with_name(f"{PARTIAL}{secrets.token_hex(8)}")


def _write(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _make(folder: Path) -> None:
    if not folder.is_dir():
        _make(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
