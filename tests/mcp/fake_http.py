"""The fake server behind HTTP on loopback: streamable at `url`, and the older HTTP+SSE kind at `sse_url`."""

import json
import queue
import threading
import uuid

from tests.mcp.fake import MODERN, Fake
from tests.server import CUT, HANG, Reply, Server

KEEP_ALIVE_S = 0.01


def event(message):
    data = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
    return f": comment\r\n\r\nevent: message\r\ndata: {data}\r\n\r\n"


class Handler:
    """One request, and the reply that a test builds for it. Without `begin`, the server hangs up."""

    def __init__(self, request):
        self.headers, self.path, self.port = request.headers, request.path, request.port
        self.reply = CUT

    def begin(self, status=200, kind="text/event-stream", body=b"", **headers):
        """`body` is bytes, or an iterable of pieces as `Reply` takes them."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.reply = Reply([body] if isinstance(body, bytes) else body, status, headers, kind, chunked=False)

    def whole(self, status, message, **headers):
        self.begin(status, "application/json", json.dumps({"jsonrpc": "2.0", **message}).encode(), **headers)


class FakeHttp(Server):
    """`on[method]` is a function of the handler and the message that answers in place of the server.

    `guard` is a function of the request that may give a reply before anything else looks at it.
    """

    def __init__(self, sse=True, expired=404, tls=None, **options):
        self.fake, self.sse, self.expired = Fake(**options), sse, expired
        self.sessions, self.on, self.streams = set(), {}, {}
        self.guard = lambda request: None
        self.endpoint = "/messages?session="
        super().__init__(then=lambda request: self.guard(request) or self._handle(request), tls=tls)
        self.origin, self.url, self.sse_url = self.url, f"{self.url}/mcp", f"{self.url}/sse"

    stop = Server.close

    def socket_of(self, handler):
        return next(each for each in self._sockets if each.getpeername()[1] == handler.port)

    def _handle(self, request):
        handler, message = Handler(request), request.json if request.body else {"method": request.method}
        self.fake.note({**message, "headers": dict(request.headers), "path": request.path})
        if message.get("method") in self.on:
            self.on[message["method"]](handler, message)
        elif request.path.startswith(("/sse", "/messages")):
            self._older(handler, message)
        else:
            self._streamable(handler, message)
        return handler.reply

    def _streamable(self, handler, message):
        session, extra = handler.headers.get("Mcp-Session-Id"), {}
        if message.get("method") == "initialize":
            extra = {"Mcp_Session_Id": uuid.uuid4().hex}
            self.sessions.update(extra.values())
        elif self.fake.version != MODERN and session not in self.sessions:
            error = {"id": None, "error": {"code": -32000, "message": "No valid session ID"}}
            return handler.whole(self.expired if session else 400, error, Mcp_Session_Id="decoy")
        if "method" not in message or "id" not in message:
            handler.begin(202)
            return self.fake.handle(message, None)
        if self.sse:
            return handler.begin(body=self._events(message), **extra)
        handler.reply = HANG
        return self.fake.handle(message, lambda reply: handler.whole(200, reply, **extra))

    def _events(self, message):
        outbox = queue.SimpleQueue()

        def work():
            self.fake.handle(message, outbox.put)
            outbox.put(None)

        threading.Thread(target=work, daemon=True).start()
        yield "data:\n\n"
        yield from map(event, iter(outbox.get, None))
        if message["params"].get("name") == "hang":
            yield HANG

    def _older(self, handler, message):
        if message.get("method") == "GET":
            return handler.begin(body=self._stream(uuid.uuid4().hex))
        if handler.path == "/sse":
            return handler.begin(405)
        outbox = self.streams.get(handler.path.partition("=")[2])
        if outbox is None:
            return handler.begin(404)
        work = (message, lambda reply: outbox.put(event(reply)))
        threading.Thread(target=self.fake.handle, args=work, daemon=True).start()
        return handler.begin(202, "text/plain", b"Accepted")

    def _stream(self, session):
        """A test may put any piece in `streams[session]`."""
        outbox = self.streams[session] = queue.SimpleQueue()
        yield f"event: endpoint\ndata: {self.endpoint}{session}\n\n"
        while True:
            try:
                yield outbox.get(timeout=KEEP_ALIVE_S)
            except queue.Empty:
                yield ": still here\n\n"
