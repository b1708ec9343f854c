"""A small OpenAI-compatible server on 127.0.0.1, and a model that reads its prompt."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def legal_moves(text):
    return text.split("Legal moves: ")[-1].splitlines()[0].split(", ")


def last_legal(conversation):
    return f"Let me think.\n\\boxed{{{legal_moves(conversation[-1]['content'])[-1]}}}"


def completion(text, finish_reason="stop", **more):
    message = {"role": "assistant", "content": text, **more}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request | {"key": self.headers["Authorization"]})
            number = len(server.requests)
        status, body = server.answer(number, request) or completion(last_legal(request["messages"]))
        content = json.dumps(body | server.extra if server.extra else body).encode()
        with contextlib.suppress(ConnectionError):  # the client has given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    """`answer(number, request)` gives a status and a body, or None for the last legal move."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.lock, self.closing = [], threading.Lock(), threading.Event()
        self.answer = lambda number, request: None
        self.extra = {}  # entries for every body
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stall(self, *_):
        self.closing.wait()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
