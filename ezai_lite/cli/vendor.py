"""`vendor`: this library as a folder or a zip for another project to carry. No file needs rewriting."""

from __future__ import annotations

import keyword
import os
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from ..core.errors import ConfigError
from ..core.version import __version__
from .arguments import LIBRARY, UsageError
from .terminal import Terminal
from .vendor_parts import Library, named_parts

_BEYOND_CORE = ("cli/", "channels/", "loader/function.py", "loader/rehearsal.py", "__main__.py")
# Here and not in a file beside the package, which an installed or zipped copy would lack.
LICENCE = """\
MIT License

Copyright (c) 2026 The ezai_lite maintainers

Permission is hereby granted, free of charge, to any person obtaining a copy
of this software and associated documentation files (the "Software"), to deal
in the Software without restriction, including without limitation the rights
to use, copy, modify, merge, publish, distribute, sublicense, and/or sell
copies of the Software, and to permit persons to whom the Software is
furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all
copies or substantial portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR
IMPLIED, INCLUDING BUT NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY,
FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE
AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER
LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM,
OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE
SOFTWARE.
"""


def vendor(args: Namespace, terminal: Terminal) -> None:
    name = args.name or LIBRARY.rpartition(".")[2]
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"--name must be a name that Python can import, such as my_agents, not {name!r}")
    destination = os.path.expanduser(args.directory)
    zipped = destination.lower().endswith(".zip")
    target = destination if zipped else os.path.join(destination, name)
    if os.path.lexists(target):
        raise ConfigError(f"{target} exists, and vendor overwrites nothing; remove it first")
    own, has_commands = _chosen_files(args, terminal)
    chosen = {f"{name}/{path}": data for path, data in own.items()}
    if zipped and has_commands:
        chosen["__main__.py"] = f"from {name}.cli import main\n\nraise SystemExit(main())\n".encode()
    (write_zip if zipped else write_folder)(destination, chosen)
    lines = sum(data.count(b"\n") for path, data in chosen.items() if path.endswith(".py"))
    size = f"{len(chosen)} files, {lines:,} lines"
    terminal.show(f"copied version {__version__} to {target}: {size}; import it as {name}")


def _chosen_files(args: Namespace, terminal: Terminal) -> tuple[dict[str, bytes], bool]:
    """The files to copy, and whether the command line is among them."""
    own = library_files()
    if args.parts is None and not args.agents:
        left_out = _BEYOND_CORE if args.core else ()
        return {path: own[path] for path in own if not path.startswith(left_out)}, not args.core
    if args.core:
        raise UsageError(
            f"--core and {'--for' if args.agents else '--with'} each choose what to copy; give one of them"
        )
    named = [] if args.parts is None else named_parts(args.parts)
    for directory in args.agents or ():
        from .vendor_needs import parts_for

        used = parts_for(directory, terminal)
        terminal.show(f"{directory} uses {','.join(used)}")
        named = list(dict.fromkeys([*named, *used]))
    if "load" in named and not (args.agents or "cli" in named):
        terminal.note("A directory may use more parts; --for AGENT finds them all.", "dim")
    own, needed = Library(own).copy(named)
    if needed:
        terminal.show(f"also copying what those parts need: {', '.join(needed)}")
    return own, "cli" in named


def library_files() -> dict[str, bytes]:
    """What a copy of this library holds, by each file's path within it."""
    notices = {"LICENSE": LICENCE.encode(), "VERSION": f"{__version__}\n".encode()}
    return {**package_files(LIBRARY), **notices}


def package_files(package: str) -> dict[str, bytes]:
    """The files of an importable package, without its bytecode."""
    return dict(_walk(files(package)))


def _walk(folder: Any, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__pycache__")) or entry.name.endswith(".pyc"):
            continue
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.read_bytes()


def write_folder(folder: str, contents: dict[str, bytes]) -> None:
    for name, data in contents.items():
        path = os.path.join(folder, *name.split("/"))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(data)


def write_zip(path: str, contents: dict[str, bytes]) -> None:
    """Sorted and undated, so that the same files always give the same bytes."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with zipfile.ZipFile(path, "x") as archive:
        for name in sorted(contents):
            info = zipfile.ZipInfo(name)
            mode = 0o100755 if contents[name].startswith((b"#!", b"\x7fELF")) else 0o100644
            info.create_system, info.external_attr = 3, mode << 16  # Unix modes, from Windows too
            archive.writestr(info, contents[name], zipfile.ZIP_DEFLATED)
