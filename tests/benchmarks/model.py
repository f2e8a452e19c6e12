"""A Chat Completions model on loopback, in a process of its own so that it costs the client nothing.

The model's name is its script. `script-9-2-1` asks 9 times for 2 calls to `lookup`, and then answers in 1
piece. It keeps no state: it counts the results in the request, so a client that drops one never gets the
answer. A reply leaves in one write. With `-stall`, a stream stops short and waits for the client to leave.
With `-limited`, a reply takes 100 ms and a rate limit applies; `-limited-told` adds a Retry-After to its 429.
"""

import contextlib
import json
import re
import socketserver
import subprocess
import sys
import threading
import time

SCRIPT = re.compile(rb'"model": ?"(script-(\d+)-(\d+)-(\d+)(-stall)?(-limited)?(-told)?)"')
STREAMED = re.compile(rb'"stream": ?true')
RESULT = re.compile(rb"<(\d+)>")
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
RATE = 40  # requests a second


class Bucket:
    """A rate limit that saves up at most one second's worth."""

    def __init__(self):
        self.lock, self.level, self.at = threading.Lock(), RATE, time.monotonic()

    def take(self):
        with self.lock:
            now = time.monotonic()
            self.level, self.at = min(RATE, self.level + (now - self.at) * RATE), now
            if self.level < 1:
                return False
            self.level -= 1
            return True


BUCKET = Bucket()


@contextlib.contextmanager
def serve():
    """Gives the base URL. The server ends when its input does, so it cannot outlive us."""
    with subprocess.Popen(
        [sys.executable, "-I", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().strip()


def respond(request):
    script = SCRIPT.search(request)
    if not script:
        return _whole({"error": {"message": "the model's name is no script"}}, b"404 Not Found")
    if script[6]:
        if not BUCKET.take():
            status = b"429 Too Many Requests" + (b"\r\nRetry-After: 1" if script[7] else b"")
            return _whole({"error": {"message": "slow down"}}, status)
        time.sleep(0.1)
    replies, width, pieces = map(int, script.group(2, 3, 4))
    found = len(set(RESULT.findall(request)))
    wanted = range(found, found + width) if found < replies * width else []
    calls = [_call(number, "lookup", number=number, why="x") for number in wanted]
    words = [] if calls else [*(f"t{index} " for index in range(1, pieces)), f"found {found}"]
    if words and b'"final_answer"' in request:  # smolagents takes an answer only as a call
        calls = [_call("last", "final_answer", answer="".join(words))]
    finish = "tool_calls" if calls else "stop"
    common = {"id": f"chatcmpl-{found}", "created": 1767225600, "model": script[1].decode()}
    if not STREAMED.search(request):
        said = {"content": None, "tool_calls": calls} if calls else {"content": "".join(words)}
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": finish}
        return _whole({**common, "object": "chat.completion", "choices": [choice], "usage": USAGE})

    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words)]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    events = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}]}
        for delta in [*deltas, {}]
    ]
    events.append({"choices": [], "usage": USAGE})
    lines = [_compact({**common, "object": "chat.completion.chunk", **event}) for event in events]
    frames = [b"data: %b\n\n" % line for line in [*lines, b"[DONE]"]] + [b""]
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    sent = frames[: len(deltas)] if script[5] else frames
    return head + b"".join(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in sent)


def _call(id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{id}", "type": "function", "function": function}


def _compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def _whole(value, status=b"200 OK"):
    body = _compact(value)
    headers = b"Content-Type: application/json\r\nContent-Length: %d" % len(body)
    return b"HTTP/1.1 %b\r\n%b\r\n\r\n%b" % (status, headers, body)


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            length = 0
            for line in self.rfile:
                name, _, value = line.partition(b":")
                if name.lower() == b"content-length":
                    length = int(value)
                elif line == b"\r\n":
                    self.wfile.write(respond(self.rfile.read(length)))


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


if __name__ == "__main__":
    listener = Listener(("127.0.0.1", 0), Connection)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{listener.server_address[1]}/v1", flush=True)
    sys.stdin.read()
