"""Where the tests' notifications arrive: a webhook and a mail server on 127.0.0.1."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.services import HOST, free_ports

TOKEN = "t0ken-in-the-address"


@contextmanager
def webhook():
    """Keeps what it accepts in `messages`; set `status` to make it refuse."""
    hook = SimpleNamespace(messages=[], status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if hook.status == 200:
                hook.messages.append(json.loads(body))
            self.send_response(hook.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        hook.address = f"http://{HOST}:{server.server_port}/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


@contextmanager
def mailbox():
    from aiosmtpd.controller import Controller

    (port,) = free_ports(1)
    query = "from=audits@example.org&to=team@example.org"
    box = SimpleNamespace(messages=[], address=f"mailto://{HOST}:{port}?{query}")

    async def keep(server, session, envelope):
        box.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    controller = Controller(SimpleNamespace(handle_DATA=keep), HOST, port, ready_timeout=60)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()
