"""The command line. Answers and reports go to stdout, all else to stderr; a mistake is never a traceback."""

from __future__ import annotations

import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from ..core.errors import EzaiError
from .arguments import FAILED, INTERRUPTED, USAGE, UsageError, parse
from .environment import EnvFiles
from .terminal import Terminal

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    terminal = Terminal(wants_json="--json" in words)
    try:
        return _run(parse(words, terminal.warn), terminal)
    except UsageError as error:
        terminal.fail(error)
        return USAGE
    except KeyboardInterrupt:
        terminal.note("Interrupted.")
        terminal.show_json_error("interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # the reader has enough, as `head` does; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), terminal.out.fileno())
    except Exception as error:
        if terminal.verbose:
            terminal.note(traceback.format_exc().rstrip())
        known = terminal.verbose or isinstance(error, (EzaiError, OSError))
        terminal.fail(error if known else f"{type(error).__name__}: {error} (-v shows the traceback)")
    finally:
        if terminal.way_on:
            terminal.note(f"To go on: {terminal.way_on}", "dim")
    return FAILED


def _run(args: Namespace, terminal: Terminal) -> int:
    module, _, name = args.action.partition(":")
    with ExitStack() as stack:
        if "env_file" in args:  # first, since the file may set EZAI_LOG
            args.env_files = EnvFiles(args, terminal.warn)
            stack.callback(args.env_files.close)
            args.env_files.load()
        stack.enter_context(terminal.listening(args.verbose))
        return getattr(import_module(f".{module}", __name__), name)(args, terminal) or 0
