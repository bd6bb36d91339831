"""A real mail server and a real web server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.support.services import free_port


class Heard(NamedTuple):
    title: str
    body: str
    raw: object


class MailServer:
    """It refuses every recipient whose name starts with "gone"."""

    def __init__(self):
        self.port, self.heard = free_port(), []
        self.url = f"mailto://127.0.0.1:{self.port}?from=edge@plant.example&to=shift@plant.example"
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost")

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *raised):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.heard.append(Heard(mail["subject"], mail.get_body().get_content().replace("\r\n", "\n"), mail))
        return "250 OK"


class Webhook:
    """It is down until it is entered. It answers with `status`, once `answering` is set."""

    def __init__(self):
        self.port, self.heard, self.status, self.calls = free_port(), [], 200, 0
        self.url = f"json://127.0.0.1:{self.port}/hook"
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
                hook.calls += 1
                hook.answering.wait()
                if hook.status == 200:
                    hook.heard.append(Heard(sent.get("title"), sent.get("message"), sent))
                self.answer(hook.status)

            def do_GET(self):
                self.answer(200)

            def answer(self, status):
                self.send_response(status)
                self.send_header("Location", "/login")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *said):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *raised):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [each.title for each in self.heard]
