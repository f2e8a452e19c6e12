"""Cold instances of a function under AWS's own runtime client, fed by a stand-in for the Runtime API."""

import os
import queue
import re
import shutil
import ssl
import subprocess
import sys
import time
import uuid
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import certifi
import trustme

from tests.server import Reply, Server


def repack(name, folder):
    """Wheels of an installed package and of what it needs, so that pip needs no index."""
    installed = distribution(name)
    tag = re.search(r"^Tag: (\S+)", installed.read_text("WHEEL"), re.M)[1]
    tag = re.sub(r"manylinux\w+?_(x86_64|aarch64)", r"manylinux2014_\1", tag).replace("py2", "py3")
    with zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{installed.version}-{tag}.whl", "w") as wheel:
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                wheel.write(file.locate(), str(file))
    for need in installed.requires or ():
        if ";" not in need:
            repack(re.match(r"[\w.-]+", need)[0], folder)


def install_alone(folder, *names):
    """Put packages and what they need in a new folder, for a process that is to see no others."""
    folder.mkdir()
    for name in names:
        repack(name, folder)
    for wheel in list(folder.iterdir()):
        shutil.unpack_archive(wheel, folder, "zip")
        wheel.unlink()
    return folder


def trust_by_default(folder, patch):
    """Have `build` find a certifi that also trusts a new root. Return a server's context and the bundle."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    copy = shutil.copytree(Path(certifi.__file__).parent, folder / "certifi")
    with open(copy / "cacert.pem", "ab") as bundle:
        bundle.write(authority.cert_pem.bytes())
    patch.syspath_prepend(folder)
    patch.delitem(sys.modules, "certifi")
    return context, copy / "cacert.pem"


class Instance:
    """A process that sees only the standard library, `task` and `places`. `options` go to `Popen`."""

    def __init__(self, task, places, variables, **options):
        self._events, self._outcomes = queue.Queue(), queue.Queue()
        self._api = Server(then=self._answer)
        variables = {
            **variables,
            "PYTHONPATH": os.pathsep.join(map(str, places)),
            "AWS_LAMBDA_RUNTIME_API": self._api.url.removeprefix("http://"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(task),
        }
        command = [sys.executable, "-S", "-m", "awslambdaric", "handler.handler"]
        self.process = subprocess.Popen(command, cwd=task, env=variables, **options)

    def send(self, event, seconds=60):
        self._events.put((event, seconds))

    def invoke(self, event, seconds=60):
        self.send(event, seconds)
        kind, outcome = self._outcomes.get(timeout=60)
        assert kind == "response", outcome
        return outcome

    def _answer(self, request):
        if request.method == "POST":
            self._outcomes.put((request.path.rpartition("/")[2], request.json))
            return Reply(status=202)
        event, seconds = self._events.get()
        headers = {
            "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + seconds) * 1000)),
        }
        return Reply(event, headers=headers)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.send({}, 0)
        self._api.close()
