"""An HTTP proxy on loopback, in front of a server that a test started. It counts, delays and spoils requests."""

import http.client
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
    depth: int = 0
    """The length of the longest chain of requests, each sent after the last was answered, that ends in this one."""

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
        self.rule, self.delay = Exchange.forward, 0
        self.lock = threading.Lock()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.seen, self.round_trips = [], 0

    def handle_error(self, request, client_address):
        """Clients are killed, and servers stopped, on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy = self.server
        depth = proxy.round_trips + 1
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(self.command, self.path, headers, body, proxy.target, depth)
        proxy.seen.append(exchange)
        time.sleep(proxy.delay)
        reply = proxy.rule(exchange)
        with proxy.lock:
            proxy.round_trips = max(proxy.round_trips, depth)
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        headers.pop("transfer-encoding", None)
        headers.setdefault("content-length", str(len(body)))
        self.close_connection = int(headers["content-length"]) != len(body)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = relay
