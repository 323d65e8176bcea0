"""An OpenAI-compatible server whose answers, failures and delays a test decides."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GREETING = "Hello."
"""What calve asks to learn whether a server is well."""


def said(text, finish="stop", **more):
    return 200, {}, {"choices": [{"message": {"content": text, **more}, "finish_reason": finish}]}


def refusal(status, message="no", param=None, code=None, **headers):
    return status, headers, {"error": {"message": message, "param": param, "code": code}}


class Script:
    def __init__(self):
        self.answer = lambda prompt: said(json.dumps({"length": len(prompt)}))
        self.check = lambda body: None
        """May give a refusal in place of the answer."""
        self.requests, self.most_at_once, self.at_once, self.lock = [], 0, 0, threading.Lock()

    @property
    def prompts(self):
        return [body["messages"][0]["content"] for _, body in self.requests]


@contextmanager
def scripted_server(port=0):
    script = Script()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with script.lock:
                script.path = self.path
                script.requests.append((self.headers, body))
                script.at_once += 1
                script.most_at_once = max(script.most_at_once, script.at_once)
            status, headers, reply = script.check(body) or script.answer(body["messages"][0]["content"])
            with script.lock:
                script.at_once -= 1
            self.send_response(status if self.path.partition("?")[0] == "/v1/chat/completions" else 404)
            self.send_header("Content-Type", "text/html" if isinstance(reply, bytes) else "application/json")
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """Tests kill clients."""

    with Server(("127.0.0.1", port), Handler) as server:
        script.port = server.server_port
        script.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield script
        finally:
            server.shutdown()


def written(project):
    """By its parent's text, each synthetic text and why it was dropped."""
    query = "SELECT p.text AS parent, c.text, c.filter_reason FROM documents c JOIN documents p ON c.parent_id = p.id"
    return {parent: (text, reason) for parent, text, reason in project.rows(query)}
