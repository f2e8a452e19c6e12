"""With this folder on PYTHONPATH, a Python process and its Python children reach only the test's own servers.

OWN_PORTS names a folder with a file for each loopback port that may be reached. A process that starts to
listen adds its port. Any other port is refused, as it may be a developer's own Ollama, database or proxy.
"""

import os
import socket
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")
PORTS = os.environ["OWN_PORTS"]
plain_listen = socket.socket.listen


def listen(self, *backlog):
    plain_listen(self, *backlog)
    if isinstance(address := self.getsockname(), tuple):
        open(os.path.join(PORTS, str(address[1])), "w").close()


def refuse_others(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        if arguments[0] not in (None, *LOOPBACK):
            raise PermissionError(f"this test may not look up {arguments[0]!r}")
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and (address := arguments[1]):
        ours = address[0] in LOOPBACK and os.path.exists(os.path.join(PORTS, str(address[1])))
        if not ours:
            raise PermissionError(f"this test may not reach {address!r}")


socket.socket.listen = listen
sys.addaudithook(refuse_others)
os.environ["PGTARGETSESSIONATTRS"] = (
    "no network in this test"  # libpq has its own sockets; this stops it first
)
