"""A receiver of callbacks on loopback, and the settings of a server that may call it."""

import base64
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.servers import wait_until

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
CALLBACKS_ON = {"webhook_hosts": "127.0.0.1", "webhook_secret": SECRET}


class Receiver(ThreadingHTTPServer):
    """Keeps each request, and answers with `status`. Some paths misbehave until it is closed."""

    request_queue_size = 128

    def __init__(self, status=204, certificates=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.requests, self.closing = status, [], threading.Event()
        self.retry_after = None
        self.url = f"{'https' if certificates else 'http'}://127.0.0.1:{self.server_port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.certificate, certificates.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def received(self, count=1):
        wait_until(lambda: len(self.requests) >= count, "a callback")
        return self.requests


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return  # The sender was killed in the middle, so this is no request.
        status, closing = self.server.status, self.server.closing
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status)
        )
        if self.path.startswith("/hang") or status is None:
            closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        while self.path == "/endless-headers" and not closing.wait(0.05):
            self.send_header("Still", "here")
            try:
                self.flush_headers()
            except OSError:
                return
        self.end_headers()
        if self.path == "/endless-body":
            closing.wait()

    def log_message(self, *_):
        pass
