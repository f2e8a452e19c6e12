"""What a built function adds to the environment of the programs that it starts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

PACKAGES_VARIABLE = "EZAI_PACKAGES"  # the handler that `ezai build` writes sets it to the zip's folder


def child_environment(inherited: Iterable[str], own: Mapping[str, str]) -> dict[str, str]:
    """This process's `inherited` variables, and `own`. In a built function, Python finds its packages."""
    packages = os.environ.get(PACKAGES_VARIABLE)
    names = [*inherited, "LD_LIBRARY_PATH"] if packages else inherited  # Lambda's libraries are found by it
    env = {**{name: os.environ[name] for name in names if name in os.environ}, **own}
    if packages:
        folders = [
            own.get("PYTHONPATH"),
            packages,
            os.environ.get("PYTHONPATH"),
        ]  # the last has Lambda's boto3
        env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return env
