"""The fake server behind streamable HTTP on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.mcp.fake import Fake


class FakeHttp(ThreadingHTTPServer):
    """`on[method]` is a function of the handler and the message that answers in place of the server."""

    def __init__(self, sse=True, expired=404, tls=None, **options):
        super().__init__(("127.0.0.1", 0), Handler)
        self.fake, self.sse, self.expired = Fake(**options), sse, expired
        self.sessions, self.on = set(), {}
        self.hung_up = threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in these tests."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def begin(self, status=200, kind="text/event-stream", body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def whole(self, status, message, **headers):
        self.begin(status, "application/json", json.dumps({"jsonrpc": "2.0", **message}).encode(), **headers)

    def event(self, message):
        data = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self.wfile.write(f": comment\r\n\r\nevent: message\r\ndata: {data}\r\n\r\n".encode())

    def wait_for_hang_up(self):
        self.rfile.read(1)
        self.server.hung_up.set()

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        message = json.loads(body) if body else {"method": self.command}
        method, session = message.get("method"), self.headers.get("Mcp-Session-Id")
        server.fake.note({**message, "headers": dict(self.headers), "path": self.path})
        if method in server.on:
            return server.on[method](self, message)
        extra = {}
        if method == "initialize":
            extra = {"Mcp_Session_Id": uuid.uuid4().hex}
            server.sessions.update(extra.values())
        elif server.fake.version != "2026-07-28" and session not in server.sessions:
            error = {"id": None, "error": {"code": -32000, "message": "No valid session ID"}}
            return self.whole(server.expired if session else 400, error, Mcp_Session_Id="decoy")
        if method is None or "id" not in message:
            self.begin(202)
            return server.fake.handle(message, None)
        if server.sse:
            self.begin(body=b"data:\n\n", **extra)
        server.fake.handle(
            message, self.event if server.sse else lambda reply: self.whole(200, reply, **extra)
        )
        if message["params"].get("name") == "hang":
            self.wait_for_hang_up()
        return None

    do_GET = do_DELETE = do_POST
