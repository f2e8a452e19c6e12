"""The files in a skill's folder.

The model chooses the file, so it is served only if it lies in the folder once links are followed, and is not
hidden (`.env`, `.git`).
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from .parse import SKILL_FILE


def bundled_files(folder: str) -> Iterator[str]:
    """The files that the model may read, as paths from the folder."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("__pycache__", "node_modules"))
        for name in sorted(names):
            file = os.path.relpath(os.path.join(parent, name), folder).replace(os.sep, "/")
            if file.lower() != SKILL_FILE and file.isprintable() and path_inside(folder, file):
                yield file


def path_inside(folder: str, file: str) -> str | None:
    """The real path of a file that the model may read."""
    parts = file.replace("\\", "/").split("/")
    # Decided before the disk is touched: on Windows, merely resolving //host/share opens a connection.
    if len(file) > 1024 or not parts[0] or any(os.path.splitdrive(part)[0] for part in parts):
        return None
    root = os.path.join(os.path.realpath(folder), "")
    try:
        path = os.path.realpath(os.path.join(root, *parts))
        # After a loop of links, realpath gives up and leaves later links unresolved; a second pass shows it.
        settled = path == os.path.realpath(path)
    except (OSError, ValueError):
        return None
    hidden = any(part.startswith(".") for part in path[len(root) :].split(os.sep))
    return path if settled and path.startswith(root) and not hidden and os.path.isfile(path) else None
