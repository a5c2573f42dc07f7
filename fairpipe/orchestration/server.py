"""Finding a Prefect server: the configured one, or else one of our own on 127.0.0.1."""

import atexit
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.settings import get_current_settings, temporary_settings

from fairpipe.base.errors import FairpipeError, TransientError
from fairpipe.orchestration import passwords

SECONDS_TO_START, SECONDS_TO_STOP = 300, 15
_EMBEDDED = {
    # Without the scheduler, automations and the UI.
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_SERVER_UI_ENABLED": "false",
    # Only the UI needs the catalogue of blocks. A memo would tell a later server that it is there.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
progress = logging.getLogger("fairpipe.progress")


class LocalServer:
    """Starts at once and in the background, so that the caller can import meanwhile.

    Prefect's own launcher blocks, races with another on a new database, and leaves its server
    running if the caller is killed.
    """

    def __init__(self, password: str, *, port: int = 0, is_embedded: bool) -> None:
        self._password = password
        environment = {
            **os.environ,
            **get_current_settings().to_environment_variables(exclude_unset=True),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_API_AUTH_STRING": password,
            **(_EMBEDDED if is_embedded else {}),
        }
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._address = ""
        self._waiting = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("server_process.py"), str(port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            # Ctrl-C must leave the server up until the run has told it of its end.
            start_new_session=True,
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def address(self) -> str:
        """Waits until the server answers."""
        assert self._process.stdout is not None
        with self._waiting:
            if not self._address:
                patience = threading.Timer(SECONDS_TO_START, self._process.kill)
                patience.daemon = True
                patience.start()
                self._address = self._process.stdout.readline().decode().strip()
                patience.cancel()
        if not self._address:
            raise FairpipeError(
                f"the local Prefect server did not start ({self._last_words()}); its files are in "
                f"{get_current_settings().home}. Set PREFECT_API_URL to use a running server"
            )
        return self._address

    def client_settings(self) -> dict[Any, Any]:
        """Waits until the server answers."""
        return {"api.url": f"{self.address()}/api", "api.auth_string": self._password}

    def stop(self) -> None:
        try:
            self._process.communicate(timeout=SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._log.close()

    def _last_words(self) -> str:
        self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        errors = [line for line in lines if "Error: " in line or "Exception: " in line]
        return (errors or lines or ["it gave no reason"])[-1].strip()


_embedded: dict[Path, LocalServer] = {}
_starting = threading.Lock()


def start_embedded() -> LocalServer | None:
    """This process's embedded server, or None where one is configured. Does not wait."""
    settings = get_current_settings()
    if settings.api.url:
        return None
    with _starting:
        server = _embedded.get(settings.home)
        if server is None or not server.is_running:
            progress.info("Starting Prefect's embedded server")
            server = LocalServer(passwords.new_password(), is_embedded=True)
            _embedded[settings.home] = server
            atexit.register(server.stop)
    return server


@contextmanager
def connected(meanwhile: Callable[[], object] | None = None) -> Iterator[None]:
    """Let flows run: on the configured Prefect server, else on an embedded one with no telemetry.

    Inside a flow or task it does nothing. `meanwhile` is called while a server starts.
    """
    from prefect.context import FlowRunContext, TaskRunContext

    if FlowRunContext.get() or TaskRunContext.get():
        yield
    elif (server := start_embedded()) is None:
        with on_the_configured_server():
            yield
    else:
        if meanwhile is not None:
            meanwhile()
        with temporary_settings(server.client_settings()):
            yield


@contextmanager
def on_the_configured_server() -> Iterator[None]:
    """Raises unless it answers and lets us in. That of one's own `serve` needs no setting."""
    api = get_current_settings().api
    password = None if api.auth_string else passwords.filed_for(api.url or "")
    with temporary_settings({"api.auth_string": password} if password else {}):
        _confirm_admitted()
        yield


def _confirm_admitted() -> None:
    import httpx
    from prefect.client.orchestration import get_client

    # The address may hold a password.
    host = urlsplit(get_current_settings().api.url or "").netloc.rpartition("@")[2]
    try:
        with get_client(sync_client=True) as client:
            # Unlike the health check, this needs the password.
            client.hello()
    except httpx.HTTPError as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            raise FairpipeError(
                f"the Prefect server at {host} does not let us in; set PREFECT_API_AUTH_STRING to "
                "its password (`fairpipe serve` names the file), or PREFECT_API_KEY for Cloud"
            ) from None
        raise TransientError(
            f"the Prefect server at {host} cannot be reached ({type(error).__name__}); "
            "start it, or unset PREFECT_API_URL to use an embedded one"
        ) from None
