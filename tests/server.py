"""A scriptable HTTP server on loopback, and the replies of a Chat Completions model to script it with.

    with Server(chat(calls=[("add", {"a": 1, "b": 2})]), chat("3")) as server:
        Agent(model="m", provider=OpenAI(base_url=server.url), tools=[add]).run("1 + 2?")
    assert server.requests[1].json["messages"][-1]["content"] == "3"

A step is a `Reply`, a dict (sent as JSON), or a function from the `Received` request to a step. Steps are
used in order; `then=` answers whatever comes after them.
"""

import contextlib
import json
import select
import socket
import ssl
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # send nothing more until the client leaves
CUT = object()  # close the connection in the middle of the reply
RESET = object()  # the same, with a TCP reset


class Reply:
    """`body` is bytes, text or a dict. An iterable of pieces is sent chunked, one write a piece.

    A piece is bytes, text, a `threading.Event` to wait for, or a number of seconds to pause. `HANG`, `CUT`
    and `RESET` work as pieces, and as whole steps. With `chunked=False` the pieces end by closing.
    With `status=None`, `body` is all that is sent, status line and headers included.
    """

    def __init__(self, body=b"", status=200, headers=None, content_type="application/json", chunked=True):
        self.body = json.dumps(body) if isinstance(body, dict) else body
        self.status = status
        self.headers = {"Content-Type": content_type, **(headers or {})}
        self.chunked = chunked


class Received:
    """One request. `port` tells connections apart; `left` is set when the client hangs up on the reply."""

    def __init__(self, method, path, headers, body, port):
        self.method, self.path, self.headers, self.body, self.port = method, path, headers, body, port
        self.left = threading.Event()

    @property
    def json(self):
        return json.loads(self.body)


def error(status, message="it failed", headers=None, **fields):
    return Reply({"error": {"message": message, **fields}}, status, headers)


def sse(*events):
    """A stream. A dict or "[DONE]" becomes one `data:` event; anything else is a piece as it stands."""

    def frame(event):
        if isinstance(event, dict):
            return f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        return "data: [DONE]\n\n" if event == "[DONE]" else event

    return Reply([frame(event) for event in events], content_type="text/event-stream")


def chunk(text=None, finish=None, **delta):
    """One event of a Chat Completions stream."""
    delta = delta if text is None else {"content": text, **delta}
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat(text="", calls=(), finish=None, usage=(10, 5)):
    """A step that answers whole or streamed, as asked. A call is `(name, args)` or `(name, args, id)`."""
    finish = finish or ("tool_calls" if calls else "stop")
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}

    def step(request):
        turn = len(request.json["messages"])
        made = [
            {
                "id": given[0] if given else f"call_{turn}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
            }
            for index, (name, args, *given) in enumerate(calls)
        ]
        if not request.json.get("stream"):
            message = {"role": "assistant", "content": text or None, "tool_calls": made}
            return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": counts}
        events = [chunk(text[start : start + 4]) for start in range(0, len(text), 4)]
        events += [chunk(tool_calls=[{"index": index, **call}]) for index, call in enumerate(made)]
        return sse(*events, chunk(finish=finish), {"choices": [], "usage": counts}, "[DONE]")

    return step


class Server:
    """Serves from the moment it is made until `close`. `tls` is a server-side `ssl.SSLContext`."""

    def __init__(self, *steps, then=None, tls=None):
        self.steps = list(steps)
        self.then = then or error(400, "the test server's script has run out")
        self.requests = []
        self._changed = threading.Condition()
        self._sockets = set()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.script = self
        if tls:
            self._http.socket = tls.wrap_socket(
                self._http.socket, server_side=True, do_handshake_on_connect=False
            )
        self.address = self._http.server_address
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    def wait_for(self, count=1):
        """The `count`th request, once it has arrived."""
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.requests) >= count, 30), "no request came"
        return self.requests[count - 1]

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _answer(self, request):
        with self._changed:
            self.requests.append(request)
            step = self.steps.pop(0) if self.steps else self.then
            self._changed.notify_all()
        while callable(step):
            step = step(request)
        return Reply(step) if isinstance(step, dict) else step


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.script._sockets.add(self.connection)
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()
        self.server.script._sockets.discard(self.connection)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Received(self.command, self.path, self.headers, body, self.client_address[1])
        reply = self.server.script._answer(request)
        try:
            self._send(reply) if isinstance(reply, Reply) else self._act(reply)
        except OSError:
            request.left.set()
            self.close_connection = True
        except EOFError:
            self.close_connection = True

    do_GET = do_DELETE = do_PUT = do_POST

    def _send(self, reply):
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        whole = isinstance(body, bytes)
        if reply.status is None:
            for piece in [body] if whole else body:
                self.wfile.write(piece)
            raise EOFError
        framing = {"Transfer-Encoding": "chunked"} if reply.chunked else {"Connection": "close"}
        self.send_response(reply.status)
        for header in {**({"Content-Length": len(body)} if whole else framing), **reply.headers}.items():
            self.send_header(*header)
        self.end_headers()
        chunked = reply.chunked and not whole
        for piece in [body] if whole else body:
            data = self._act(piece)
            if data:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if chunked else data)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _act(self, piece):
        """Do what a piece says, and return the bytes to send for it, if any."""
        if piece is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        if piece is CUT or piece is RESET:
            raise EOFError
        if piece is HANG or isinstance(piece, (int, float)):
            if select.select([self.connection], [], [], None if piece is HANG else piece)[0]:
                raise ConnectionAbortedError
            return None
        if isinstance(piece, threading.Event):
            piece.wait(60)
            return None
        return piece.encode() if isinstance(piece, str) else piece

    def log_message(self, *_):
        pass
