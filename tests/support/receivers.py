"""Where the tests' notifications arrive: a webhook and a mail server on 127.0.0.1."""

import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.services import HOST, free_ports, program

TOKEN = "t0ken-in-the-address"


@contextmanager
def webhook():
    """Keeps what it accepts in `messages`; set `status` to make it refuse.

    With `refuses`, it does so only where the body holds that text.
    """
    hook = SimpleNamespace(messages=[], status=200, refuses="", requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = hook.status if hook.refuses.encode() in body else 200
            hook.requests += 1
            if status == 200:
                hook.messages.append(json.loads(body))
            self.send_response(status)
            if 300 <= status < 400:
                self.send_header("Location", f"{hook.address}/moved")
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
def mailbox(port=None, tls=None):
    """Keeps the mails that it accepts in `messages`, and refuses the recipients in `dead`."""
    from aiosmtpd.controller import Controller

    port = port or free_ports(1)[0]
    query = "from=audits@example.org&to=team@example.org"
    address = f"{'mailtos' if tls else 'mailto'}://{HOST}:{port}?{query}"
    box = SimpleNamespace(messages=[], dead=set(), address=address)

    async def admit(server, session, envelope, recipient, options):
        if recipient in box.dead:
            return "550 No such user"
        envelope.rcpt_tos.append(recipient)
        return "250 OK"

    async def keep(server, session, envelope):
        box.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    handler = SimpleNamespace(handle_RCPT=admit, handle_DATA=keep)
    controller = Controller(handler, HOST, port, ready_timeout=60, ssl_context=tls)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and the certificate that its clients must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    names = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=IP:{HOST}"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command, *names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate
