"""Agents behind a real socket, for the tests of every channel."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests

from ezai_lite import Agent, RunContext, tool
from ezai_lite.channels import HttpChannel
from ezai_lite.channels.dev import serve_dev
from ezai_lite.testing import ScriptedProvider, call
from tests.support import ROOT, free_port, wait_until


def echo(request):
    """A model that repeats every user message that it was shown."""
    return "|".join(message.text for message in request.messages if message.role == "user")


def scripted(steps=echo, **options):
    return Agent(provider=ScriptedProvider(steps), **options)


def after_tool(first, then="finished"):
    """A model that answers each user message with `first`, and each tool result with `then`."""
    return lambda request: then if request.messages[-1].role == "tool" else first


def refunder(paid, **options):
    """An agent that wants a refund approved, and notes each payment in `paid`."""

    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        """Pay a refund."""
        paid.append(amount)
        return "paid"

    return scripted(after_tool(call("refund", amount=40)), tools=[refund], **options)


class Stall:
    """A silent tool that runs until it is released or cancelled."""

    def __init__(self):
        self.started, self.release, self.cancelled = threading.Event(), threading.Event(), threading.Event()

    def wait(self, ctx: RunContext) -> str:
        """Wait."""
        self.started.set()
        while not self.release.wait(0.005):
            if ctx.cancelled:
                self.cancelled.set()
                self.release.wait(60)
        return "waited"

    def agent(self, **options):
        return scripted(after_tool(call("wait")), tools=[self.wait], **options)


class Client(requests.Session):
    def __init__(self, url, **headers):
        super().__init__()
        self.url, self.trust_env = url, False
        self.headers.update(headers)

    def request(self, method, url, **options):
        return super().request(method, self.url + url, **{**options, "timeout": 60})

    def chat(self, input="hi", **fields):
        return self.post("/chat", json={"input": input, **fields})


@contextmanager
def served(agent, **options):
    channel, stop = HttpChannel(port=0, **options), threading.Event()
    thread = threading.Thread(target=channel.serve, args=(agent, stop), daemon=True)
    thread.start()
    assert channel.ready.wait(30)
    try:
        with Client(channel.url) as client:
            yield client
    finally:
        stop.set()
        thread.join(60)
        assert not thread.is_alive()


@contextmanager
def developing(directory, load):
    port, stop = free_port(), threading.Event()
    thread = threading.Thread(target=serve_dev, args=(directory, load), kwargs={"port": port, "stop": stop})
    thread.start()
    try:
        with Client(f"http://127.0.0.1:{port}") as client:
            wait_until(lambda: is_listening(client.url))
            yield client
    finally:
        stop.set()
        thread.join(60)


@contextmanager
def dev_process(directory, port, **variables):
    """`ezai dev` as a process of its own, which is killed at the end."""
    command = [sys.executable, "-m", "ezai_lite", "dev", ".", "--port", str(port)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    with subprocess.Popen(command, cwd=directory, env=environment) as process:
        try:
            with Client(f"http://127.0.0.1:{port}") as client:
                wait_until(lambda: is_listening(client.url), process)
                yield client
        finally:
            process.kill()


def is_listening(url):
    try:
        connect(url).close()
    except ConnectionError:
        return False
    return True


def events(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]


def connect(url):
    return socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)


def begin(url, body, path="/chat"):
    """Send a request and give its socket, to hang up on."""
    data, connection = json.dumps(body).encode(), connect(url)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
    connection.sendall(head.encode() + data)
    return connection
