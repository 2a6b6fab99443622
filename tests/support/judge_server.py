"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


class JudgeServer(ThreadingHTTPServer):
    """`respond(question)` returns the judge's reply, or an HTTP status and a JSON body."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = lambda question: "50"
        self.bodies = []
        self.authorizations = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.authorizations.add(self.headers["Authorization"])
        response = self.server.respond(body["messages"][0]["content"])
        status, payload = build_completion(response) if isinstance(response, str) else response
        content = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
