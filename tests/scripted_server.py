"""An OpenAI-compatible server whose answers, failures and delays a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def said(text, finish="stop"):
    return 200, {}, {"choices": [{"message": {"content": text}, "finish_reason": finish}]}


def refusal(status, message="no", **headers):
    return status, headers, {"error": {"message": message}}


class Script:
    def __init__(self):
        self.answer = lambda prompt: said(json.dumps({"length": len(prompt)}))
        self.requests, self.most_at_once, self.at_once, self.lock = [], 0, 0, threading.Lock()

    @property
    def prompts(self):
        return [body["messages"][0]["content"] for _, body in self.requests]


@contextmanager
def scripted_server():
    script = Script()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with script.lock:
                script.requests.append((self.headers, body))
                script.at_once += 1
                script.most_at_once = max(script.most_at_once, script.at_once)
            status, headers, reply = script.answer(body["messages"][0]["content"])
            with script.lock:
                script.at_once -= 1
            self.send_response(status if self.path == "/v1/chat/completions" else 404)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """Tests kill clients."""

    with Server(("127.0.0.1", 0), Handler) as server:
        script.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield script
        finally:
            server.shutdown()
