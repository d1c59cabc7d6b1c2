"""A mock of three model APIs on loopback. As a script, it runs a command beside the mock in a private network.

The script reads `{"command", "env", "reply", "interrupt"}` and prints the command's outcome with the requests.
"""

import json
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT_IN_NAMESPACE = 8080


class ModelApi(ThreadingHTTPServer):
    """`reply` may hold `answer`, `text` (prose), `http` (a status), `hang`, `output_tokens` or a whole `body`."""

    def __init__(self, reply, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.reply = reply
        self.requests = []
        self.asked = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, "{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append({"path": self.path, "headers": headers, "body": body})
        self.server.asked.set()
        reply = self.server.reply
        text = reply.get("text") or json.dumps(reply.get("answer", {"ok": True}))
        if reply.get("hang"):
            self.rfile.read(1)  # Until the client is gone.
        elif status := reply.get("http"):
            self._send(
                status, json.dumps({"type": "error", "error": {"type": "mock_error", "message": "mock says no"}})
            )
        elif "/chat/completions" in self.path:
            usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 40}}
            completion = {"model": "served-model", "choices": [{"message": {"content": text}}], "usage": usage}
            self._send(200, json.dumps(reply.get("body", completion)))
        else:
            events = _messages(text, reply) if "/messages" in self.path else _responses(text)
            stream = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events)
            self._send(200, stream, "text/event-stream")

    def _send(self, status, text, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())


def _messages(text, reply):
    usage = {"input_tokens": 70, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 30, "output_tokens": 1}
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "served-model",
        "content": [],
        "usage": usage,
    }
    if "text" in reply:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    else:
        block = {"type": "tool_use", "id": "t", "name": "StructuredOutput", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": text}
    ending = {"stop_reason": "end_turn" if "text" in reply else "tool_use"}
    return [
        ("message_start", {"message": message}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": ending, "usage": {"output_tokens": reply.get("output_tokens", 9)}}),
        ("message_stop", {}),
    ]


def _responses(text):
    item = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {
        "input_tokens": 120,
        "input_tokens_details": {"cached_tokens": 30},
        "output_tokens": 9,
        "total_tokens": 129,
    }
    return [
        ("response.output_item.done", {"output_index": 0, "item": item}),
        ("response.completed", {"response": {"id": "r", "usage": usage}}),
    ]


def _run_beside_mock(job):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    links = json.loads(subprocess.run(["ip", "-json", "link", "show", "up"], check=True, capture_output=True).stdout)
    assert [link["ifname"] for link in links if link] == ["lo"], socket.if_nameindex()
    with ModelApi(job["reply"], PORT_IN_NAMESPACE) as api:
        process = subprocess.Popen(
            job["command"], env=job["env"], cwd=job["cwd"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if job["interrupt"]:
            api.asked.wait(60)
            process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    print(json.dumps({"exit": process.returncode, "output": output, "requests": api.requests}))


if __name__ == "__main__":
    _run_beside_mock(json.load(sys.stdin))
