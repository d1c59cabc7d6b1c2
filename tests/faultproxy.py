"""An HTTP proxy on loopback, in front of a server that a test started. It records, delays and spoils requests."""

import http.client
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict
    body: bytes
    port: int

    def forward(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(self.method, self.path, self.body, self.headers)
            reply = connection.getresponse()
            return reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read()
        finally:
            connection.close()


class FaultProxy(ThreadingHTTPServer):
    """`rule(exchange)` returns status, headers and body, or None to hang up without a reply."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.rule = Exchange.forward
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.seen = []

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on purpose.
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class RoundTrips:
    """A rule that adds 30 ms to each request, and counts the waits that the client could not overlap.

    Replies are held until the client has stopped asking, so a slow machine does not split one round trip into many.
    """

    def __init__(self, quiet_seconds=0.25):
        self.count = 0
        self._quiet_seconds = quiet_seconds
        self._under_way = 0
        self._last_event = 0.0
        self._released = threading.Condition()

    def __call__(self, exchange):
        with self._released:
            trip = self.count
            self._under_way += 1
        time.sleep(0.03)
        reply = exchange.forward()
        with self._released:
            self._under_way -= 1
            self._last_event = time.monotonic()
            while self.count == trip:
                if not self._under_way and time.monotonic() - self._last_event >= self._quiet_seconds:
                    self.count += 1
                    self._released.notify_all()
                else:
                    self._released.wait(self._quiet_seconds / 2)
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(self.command, self.path, headers, body, proxy.target)
        proxy.seen.append(exchange)
        reply = proxy.rule(exchange)
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        headers.pop("transfer-encoding", None)
        headers.setdefault("content-length", str(len(body)))
        self.close_connection = self.command != "HEAD" and int(headers["content-length"]) != len(body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
