"""An MCP server that behaves, or misbehaves, to order. Run as a script it speaks stdio.

It notes each message in a file, so that tests can see what arrived, even across restarts.
"""

import json
import os
import signal
import sys
import threading
import time

MODERN, LEGACY = "2026-07-28", "2025-11-25"
TOOLS = ["echo", "reply", "meet", "hang", "pester", "rounds", "about", "die", "emit", "quote"]


class Fake:
    def __init__(self, journal, version=LEGACY, tools=TOOLS, replies=None):
        self.journal, self.version, self.replies = journal, version, replies or {}
        self.tools = [
            {"name": t, "inputSchema": {"type": "object"}} if isinstance(t, str) else t for t in tools
        ]
        self.meeting = threading.Barrier(4)
        self.answers = {}
        self.answered = threading.Semaphore(0)

    def note(self, message):
        with open(self.journal, "a") as file:
            file.write(json.dumps({**message, "pid": os.getpid()}) + "\n")

    def handle(self, message, send):
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            self.answers[message["id"]] = message
            self.answered.release()
        elif "id" in message:
            reply = (
                self.replies[method]
                if method in self.replies
                else self.respond(method, params, message, send)
            )
            if reply is not None:
                send({"id": message["id"], **reply})

    def respond(self, method, params, message, send):
        if method == "server/discover" and self.version == MODERN:
            return {"result": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}}
        if method == "initialize" and self.version == MODERN:
            return {"error": {"code": -32022, "message": "too old", "data": {"supported": [MODERN]}}}
        if method == "initialize":
            return {"result": {"protocolVersion": self.version, "capabilities": {"tools": {}}}}
        if method == "tools/list":  # in two pages, with the most awkward cursor
            page = (
                {"tools": self.tools[1:]}
                if "cursor" in params
                else {"tools": self.tools[:1], "nextCursor": ""}
            )
            return {"result": page}
        if method == "tools/call":
            return self.call(params["name"], params["arguments"], message, send)
        return {"error": {"code": -32601, "message": "no such method"}}

    def call(self, name, args, message, send):
        if name == "reply":
            return args
        if name == "hang":
            return None
        if name == "meet":
            self.meeting.wait(30)
        if name == "pester":
            send({"method": "notifications/tools/list_changed"})
            send({"id": message["id"], "method": "ping"})
            send({"id": "roots", "method": "roots/list"})
            self.answered.acquire()
            self.answered.acquire()
            args = {
                "ping": self.answers[message["id"]]["result"],
                "roots": self.answers["roots"]["error"]["code"],
            }
        if name == "rounds" and len(state := message["params"].get("requestState", "")) < args["n"]:
            return {"result": {"resultType": "input_required", "requestState": state + "é"}}
        if name == "about":
            args = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}
        if name == "die":
            os.write(2, b"out of cheese\n")
            os._exit(3)
        if name == "emit":
            for _ in range(args.get("times", 1)):
                os.write(args["fd"], os.path.expandvars(args["text"]).encode())
            if args.get("exit"):
                os._exit(1)
            args = {}
        text = json.dumps({"tool": name, **args}, ensure_ascii=False)
        quoted = {"id": str(message["id"])} if name == "quote" else {}
        return {"result": {"content": [{"type": "text", "text": text}]}, **quoted}


def launch(fake, kind):
    """A child that keeps our pipes. A "daemon" leaves the group; a "tidy" one takes time over SIGTERM."""
    ready, told = os.pipe()
    if os.fork():
        os.read(ready, 1)
        return

    def tidy(*_):
        time.sleep(0.1)
        fake.note({"method": "(tidied)"})
        os._exit(0)

    if kind == "daemon":
        os.setsid()
    if kind == "tidy":
        signal.signal(signal.SIGTERM, tidy)
    fake.note({"method": "(launched)"})
    os.write(told, b".")
    time.sleep(100)
    os._exit(0)


def serve(start_s=0, dies_on=None, deaf=False, stubborn=False, launches=None, batches=False, **options):
    fake, lock = Fake(**options), threading.Lock()
    fake.note({"method": "(started)"})
    if stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if launches:  # a child that holds our pipes and outlives us
        launch(fake, launches)
    time.sleep(start_s)

    def send(message):
        message = {"jsonrpc": "2.0", **message}
        with lock:
            sys.stdout.buffer.write(
                json.dumps([message] if batches else message, ensure_ascii=False).encode()
            )
            sys.stdout.buffer.write(b"\r\n")
            sys.stdout.buffer.flush()

    for line in sys.stdin.buffer:
        message = json.loads(line)
        fake.note(message)
        if message.get("params", {}).get("name") == "block":  # as a server with one thread does
            time.sleep(message["params"]["arguments"]["s"])
        if dies_on and message.get("method") == dies_on:
            fake.call("die", {}, message, send)
        threading.Thread(target=fake.handle, args=(message, send), daemon=True).start()
        if deaf and "cursor" in message.get("params", {}):  # once the tools are listed
            time.sleep(100)
    if stubborn:
        time.sleep(100)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
