"""A Prefect server that ends with its parent, however that ends.

Run as a script, with the port (0 for any). It prints its address once it answers, and stops when
its standard input closes.
"""

import asyncio
import os
import socket
import sys
import threading
from typing import TextIO

HOST = "127.0.0.1"


def main(port: int) -> None:
    announcement = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        sys.exit(f"port {port} cannot be used: {os.strerror(error.errno or 0)}")
    address = f"http://{HOST}:{listener.getsockname()[1]}"
    os.environ["PREFECT_SERVER_UI_API_URL"] = f"{address}/api"
    # By default any page open in the user's browser could call the API.
    os.environ.setdefault("PREFECT_SERVER_CORS_ALLOWED_ORIGINS", address)

    is_orphaned, has_database = threading.Event(), threading.Event()

    def watch_parent() -> None:
        os.read(0, 1)
        is_orphaned.set()
        if not has_database.is_set():
            os._exit(0)

    threading.Thread(target=watch_parent, daemon=True).start()

    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    app = create_app(final=True)
    config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    home = get_current_settings().home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def serve(announcement: TextIO) -> None:
        # Two servers that start together would both migrate the database.
        with FileLock(home / "server-start.lock"):
            has_database.set()
            serving = asyncio.create_task(server.serve([listener]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.02)
        if server.started and not is_orphaned.is_set():
            print(address, file=announcement, flush=True)
        while not (is_orphaned.is_set() or serving.done()):
            await asyncio.sleep(0.05)
        server.should_exit = True
        await serving

    asyncio.run(serve(announcement))
    # The database is closed by now, and unloading the server's modules takes a second.
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
