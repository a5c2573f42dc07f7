"""Runs on S3. It has no rename, so the manifest goes last and is removed first."""

import mimetypes
import random
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from fairpipe.data.sources import SourceSpec
from fairpipe.data.sources.clouds import S3
from fairpipe.store.manifest import MANIFEST
from fairpipe.store.place import LOCK, PARTIAL, RUN_ID, SECONDS_TO_WAIT, Place

LEASE_SECONDS = 60.0
"""A claim to the lock that has not been renewed for so long is a dead process's."""


@dataclass(frozen=True)
class Bucket(Place):
    root: str

    @property
    def _client(self) -> Any:
        return S3.of(SourceSpec(path=self.address())).client()

    def _key(self, *parts: str) -> str:
        return "/".join(filter(None, (self.root, *parts)))

    def address(self, path: str = "") -> str:
        return f"s3://{self._key(path)}"

    def read(self, path: str) -> bytes | None:
        try:
            with self._client.open_input_stream(self._key(path), compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None

    def exists(self, path: str) -> bool:
        return bool(self._client.get_file_info(self._key(path)).is_file)

    def folders(self, path: str) -> list[str]:
        return [info.base_name for info in self._list(path) if not info.is_file]

    def files(self, path: str) -> list[str]:
        found = (info.path for info in self._list(path, recursive=True) if info.is_file)
        return [key.removeprefix(f"{self._key(path)}/") for key in found]

    def write(self, path: str, content: bytes) -> None:
        # Without its type a browser downloads a page instead of showing it.
        about = {"Content-Type": mimetypes.guess_type(path)[0] or "application/octet-stream"}
        with self._client.open_output_stream(self._key(path), None, metadata=about) as stream:
            stream.write(content)

    def add_run(self, audit: str, run_id: str, files: Mapping[str, bytes]) -> None:
        def upload(name: str) -> None:
            self.write(f"{audit}/{run_id}/{name}", files[name])

        with self._marked(audit, run_id):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(upload, [name for name in files if name != MANIFEST]))
            upload(MANIFEST)

    def remove_run(self, audit: str, run_id: str) -> None:
        with self._marked(audit, run_id):
            self._delete(f"{audit}/{run_id}/{MANIFEST}")
            self._delete_folder(f"{audit}/{run_id}")

    def remove_files(self, folder: str, names: Sequence[str]) -> None:
        for name in names:
            self._delete(f"{folder}/{name}")

    def sweep(self, folder: str) -> None:
        for info in self._list(folder):
            run_id = info.base_name.removeprefix(PARTIAL)
            if folder and info.is_file and run_id != info.base_name and RUN_ID.fullmatch(run_id):
                if not self.exists(f"{folder}/{run_id}/{MANIFEST}"):
                    self._delete_folder(f"{folder}/{run_id}")
                self._delete(f"{folder}/{info.base_name}")

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """Write a claim, then list: of two writers at least one sees the other, and backs off."""
        claim = PurePosixPath(folder, LOCK, secrets.token_hex(8))
        deadline = time.monotonic() + SECONDS_TO_WAIT
        while not self._is_alone(claim):
            self._delete(str(claim))
            if time.monotonic() > deadline:
                raise self.still_locked(folder)
            time.sleep(random.uniform(0.05, 1.0))
        is_done = threading.Event()

        def renew() -> None:
            while not is_done.wait(LEASE_SECONDS / 6):
                with suppress(OSError):
                    self.write(str(claim), b"")

        renewal = threading.Thread(target=renew, daemon=True)
        renewal.start()
        try:
            yield
        finally:
            is_done.set()
            renewal.join()
            with suppress(OSError):
                self._delete(str(claim))

    def _is_alone(self, claim: PurePosixPath) -> bool:
        self.write(str(claim), b"")
        claims = {i.base_name: i.mtime for i in self._list(str(claim.parent)) if i.is_file}
        # Only the server's clock is compared with itself.
        now = claims.pop(claim.name, None)
        if now is None:
            return False
        dead = [name for name, at in claims.items() if (now - at).total_seconds() > LEASE_SECONDS]
        for name in dead:
            self._delete(str(claim.with_name(name)))
        return len(dead) == len(claims)

    @contextmanager
    def _marked(self, audit: str, run_id: str) -> Iterator[None]:
        """After a fault the mark stays, and tells the next sweep which folder is ours to clear."""
        self.write(f"{audit}/{PARTIAL}{run_id}", b"")
        yield
        self._delete(f"{audit}/{PARTIAL}{run_id}")

    def _list(self, path: str, *, recursive: bool = False) -> list[Any]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._key(path), allow_not_found=True, recursive=recursive)
        return list(self._client.get_file_info(selector))

    def _delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._client.delete_file(self._key(path))

    def _delete_folder(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._client.delete_dir(self._key(path))
