"""The commands, their flags and the exit codes.

Each command names its function as `module:name`. Its flags are listed here, or else its module has an
`add_arguments(parser)`. A module is imported only when one of its commands is given.
"""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from ..core.errors import ConfigError
from ..core.version import __version__
from ..models import PROVIDERS
from ..store.index import STATUSES
from .positionals import Place, assign
from .times import age, when

FAILED, USAGE, PAUSED, INTERRUPTED = 1, 2, 3, 130

LIBRARY = __name__.rsplit(".", 2)[0]


class UsageError(ConfigError):
    """The command line itself is wrong."""


class _Parser(argparse.ArgumentParser):
    """`places` are the positionals after DIR, or None if DIR must be given or the command has none."""

    places: list[Place] | None = None

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        name = names[0]
        if name == "directory" and options.get("nargs") == "?":
            self.places = []
        elif self.places is not None and not name.startswith("-"):
            # DIR may be left out, so argparse only collects the words, and `assign` says which is which.
            nargs = options.get("nargs")
            label = options.get("metavar", name.upper())
            self.places.append(Place(name, label, nargs in (None, "+"), nargs in ("*", "+")))
            options["nargs"] = "*" if self.places[-1].takes_many else "?"
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def program() -> str:
    """The words that start this program, for the commands that we suggest."""
    name, ending = os.path.splitext(os.path.basename(sys.argv[0]))
    if ending == ".zip":
        return f"python {sys.argv[0]}"
    if name == "__main__":
        return f"python -m {LIBRARY}"
    return name if name == "eve" else "ezai"


def command(args: argparse.Namespace, name: str, *words: str) -> str:
    """A command on the same directory, ready to paste. A store's URL may hold a password, so is left out."""
    flags = []
    if store := vars(args).get("store"):
        flags += ["--store", "URL" if "://" in store else store]
    if name != "runs" and "store" in args:  # the flags that loaded it; those of `init` are in its files
        for key in "model", "user", "cache_dir":
            if value := vars(args).get(key):
                flags += [f"--{key.replace('_', '-')}", value]
        flags += [word for host in vars(args).get("allow_host", ()) for word in ("--allow-host", host)]
    flags += [word for path in args.env_file for word in ("--env-file", path)]
    return f"{program()} {shlex.join([name, args.directory.replace(os.sep, '/'), *words, *flags])}"


def whole_number(text: str) -> int:
    """A flag's `type`."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"takes a whole number, not {text!r:.80}")
    return int(text)


def _flag(name: str, help: str, metavar: str = "", **options: Any) -> tuple[str, dict[str, Any]]:
    """A flag with a `metavar` takes a value; one without is a switch."""
    kind = {"metavar": metavar} if metavar else {"action": "store_true"}
    return name, {**kind, **options, "help": help}


def _many(name: str, help: str, metavar: str) -> tuple[str, dict[str, Any]]:
    return _flag(name, help, metavar, action="append", default=[])


def _outcome(name: str, help: str) -> tuple[str, dict[str, Any]]:
    return name, {"metavar": ("ID", "TEXT"), "nargs": 2, "action": "append", "default": [], "help": help}


_DIRECTORY = _flag("directory", "the agent's directory (default: the current one)", "DIR", nargs="?")
_ENV = _many("--env-file", "read variables from this file, in place of DIR/.env", "PATH")
_STORE = _flag("--store", "a SQLite file or a database's URL, in place of agent.yaml's", "PATH")
_MODEL = _flag("--model", "a model such as openai:gpt-4o, in place of agent.yaml's", "MODEL")
_USER = _flag("--user", "the user whose sessions, runs and memory these are", "ID")
_JSON = _flag("--json", "print JSON")
_LOADING = [
    _DIRECTORY,
    _ENV,
    _MODEL,
    _STORE,
    _many("--allow-host", "a host that remote skills may come from; replaces the default list", "HOST"),
    _flag("--cache-dir", "the folder that caches remote skills", "PATH"),
]
_LIMITS = [
    _flag("--max-turns", "stop after this many calls to the model", "N", type=whole_number),
    _flag("--max-total-tokens", "stop before spending more tokens", "N", type=whole_number),
    _flag("--max-usd", "stop before spending more", "USD", type=float),
    _flag("--timeout-s", "stop after this long", "SECONDS", type=float),
]
_BY = _flag("--by", "who is recorded as deciding (default: your login name)", "NAME")
_RUN = _flag("run_id", "the run, the start of its id, or last", "RUN")
_GROUPS = ("day", "user", "agent", "model")
_ALL = _flag("--all", "the runs of every agent that shares the store")
_SINCE = _flag("--since", "only from then on: 12h, 7d, today or 2026-03-01", "WHEN", type=when)
_RUNNING = [*_LOADING, _USER, _BY, _JSON, *_LIMITS]
_STORED = [_DIRECTORY, _ENV, _STORE, _USER]
_LISTENING = [
    *_LOADING,
    _flag("--host", "the address to listen on; any but loopback needs EZAI_TOKEN", "HOST"),
    _flag("--port", "the port to listen on (default: http.yaml's, or 8080)", "PORT", type=whole_number),
]


def add_directory_options(parser: argparse.ArgumentParser) -> None:
    """DIR and --env-file. Like the next two, it comes before the command's own positionals."""
    _add(parser, [_DIRECTORY, _ENV])


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    """DIR, and the flags that `directory.opened` reads."""
    _add(parser, _LOADING)


def add_store_options(parser: argparse.ArgumentParser) -> None:
    """DIR, and the flags that `stored.stored` reads."""
    _add(parser, _STORED)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """--user, and the limits that `driver.flagged_limits` reads."""
    _add(parser, [_USER, *_LIMITS])


def _add(parser: argparse.ArgumentParser, flags: list[tuple[str, dict[str, Any]]]) -> None:
    for flag, options in flags:
        parser.add_argument(flag, **options)


_COMMANDS = {
    "init": (
        "scaffold:init",
        "start a new agent",
        [_DIRECTORY, _ENV, _flag("--model", "its model", "MODEL")],
    ),
    "validate": (
        "reports:validate",
        "check an agent and show what it has",
        [*_LOADING, _flag("--offline", "fetch nothing, start no server and need no variable")],
    ),
    "run": (
        "running:run",
        "answer a prompt, or chat",
        [
            *_RUNNING,
            _flag(
                "prompt", "what to ask; piped input is added to it, and - waits for it", "PROMPT", nargs="*"
            ),
            _flag("--session", "go on with this conversation", "ID"),
            _flag("--continue", "go on with the last one that you had here", dest="go_on"),
            _many("--file", "attach an image, a PDF or a text file", "PATH"),
        ],
    ),
    "resume": (
        "running:resume",
        "go on with a run that paused or stopped",
        [
            *_RUNNING,
            _RUN,
            _many("--approve", "let this pending call run", "ID"),
            _many("--set", "change an argument of the one call that is approved", "NAME=VALUE"),
            _many("--deny", "refuse this pending call", "ID"),
            _many("--retry", "run again a call that may have run already", "ID"),
            _flag("--reason", "what the model is told of the denials", "TEXT", default=""),
            _outcome("--answer", "answer this pending question"),
            _outcome("--result", "give the result of a call that waits, or that did run"),
        ],
    ),
    "cancel": ("running:cancel", "end a run for good, wherever it is running", [*_STORED, _RUN, _JSON]),
    "recover": (
        "recovery:recover",
        "finish the runs that were killed or whose wait is over, and exit",
        [
            *_LOADING,
            _JSON,
            _flag(
                "--max-age", "leave runs that died longer ago (default: 1d)", "AGE", type=age, default="1d"
            ),
        ],
    ),
    "batch": ("batch:batch", "answer each line of a file", None),
    "eval": ("evaluate:evaluate", "try the agent on the cases in its evals/", None),
    "runs": (
        "runs:runs",
        "list stored runs, or show one with its trace",
        [
            _DIRECTORY,
            _flag("run_id", "a run, the start of its id, or last", "RUN", nargs="?"),
            _ENV,
            _STORE,
            _USER,
            _JSON,
            _ALL,
            _SINCE,
            _flag("--turn", "show what the model was sent in this turn of RUN", "N", type=whole_number),
            _flag("--session", "only this conversation's", "ID"),
            _flag("--status", f"only those that are {', '.join(STATUSES)}", "STATUS", choices=STATUSES),
            _flag("--limit", "how many to list (default: 20)", "N", type=whole_number, default=20),
        ],
    ),
    "spend": (
        "spending:spend",
        "add up what the stored runs cost",
        [
            *_STORED,
            _JSON,
            _ALL,
            _SINCE,
            _flag("--before", "only until then", "WHEN", type=when),
            _flag("--by", "day (the default), user, agent or model", "WHAT", choices=_GROUPS, default="day"),
            _flag("--timezone", "where days and dates begin (default: UTC)", "ZONE", default="UTC"),
        ],
    ),
    "prune": (
        "pruning:prune",
        "delete old runs, or all of one user's data",
        [
            _DIRECTORY,
            _ENV,
            _STORE,
            _flag("--older-than", "delete the runs that ended this long ago, such as 30d", "AGE", type=age),
            _ALL,
            _flag("--user", "delete this user's runs, sessions and memory, of every agent", "ID"),
            _flag("--yes", "do not ask first"),
        ],
    ),
    "schedules": (
        "serving:schedules",
        "fire the agent's schedules until stopped",
        [
            *_LOADING,
            _flag("--list", "show when each fires next, and exit"),
            _flag("--run", "fire this one now, and exit", "NAME"),
        ],
    ),
    "dev": ("serving:dev", "serve a page to try the agent on, reloading as files change", _LISTENING),
    "serve": ("serving:serve", "serve the agent's channels and fire its schedules", _LISTENING),
    "mcp": ("serving:mcp", "serve the agent as an MCP tool over stdio", [*_LOADING, _USER]),
    "login": (
        "login:login",
        "sign in to an MCP server that uses OAuth",
        [
            _DIRECTORY,
            _flag("server", "its name under 'mcp' in agent.yaml", "SERVER"),
            _ENV,
            _flag("--forget", "delete its saved tokens instead"),
        ],
    ),
    "models": (
        "reports:models",
        "list known models with their prices",
        [
            _flag("search", "show only names with this in them", "TEXT", nargs="?", default=""),
            _flag("--provider", f"one of {', '.join(PROVIDERS)}", "NAME", choices=PROVIDERS),
            _JSON,
        ],
    ),
    "build": ("build:build", "package the agent for deployment", None),
    "vendor": (
        "vendor:vendor",
        "copy this library into your project",
        [
            _flag("directory", "the folder to put the package in, or a .zip to write", "DIR"),
            _flag("--name", "the name to import the copy by", "NAME"),
            _flag("--core", "leave out the command line, the channels and the page"),
            _flag(
                "--with",
                "copy only the engine and these parts, such as bedrock,dynamodb",
                "PARTS",
                dest="parts",
                action="append",
            ),
            _flag(
                "--for",
                "copy only the parts that this agent's directory uses",
                "AGENT",
                dest="agents",
                action="append",
            ),
        ],
    ),
}


def parse(argv: Sequence[str], warn: Callable[[str], None]) -> argparse.Namespace:
    top = _Parser(
        prog=program(),
        description="Run, serve and check agents that are written as directories.",
        epilog="Exit codes: 0 done, 1 failed, 2 wrong usage, 3 paused for a decision, 130 interrupted.",
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for name, (_, summary, _) in _COMMANDS.items()
    }
    words = list(argv)
    name = next((word for word in words if not word.startswith("-")), "")
    if name in _COMMANDS:
        words.remove(name)
        _declare(name, parsers[name])
        return _parse_command(parsers[name], words, warn)
    if name:
        from ..core.spelling import suggest

        raise UsageError(f"no command {name!r:.80}; {suggest(name, _COMMANDS)}")
    top.parse_args(words)
    top.print_help(sys.stderr)
    raise UsageError("give one of these commands")


def _declare(name: str, parser: _Parser) -> None:
    action, _, flags = _COMMANDS[name]
    parser.set_defaults(action=action, command=name)
    if flags is None:
        import_module(f".{action.partition(':')[0]}", __package__).add_arguments(parser)
    else:
        _add(parser, flags)
    parser.add_argument("-v", "--verbose", action="store_true", help="show logs and each run's spans")


def _parse_command(parser: _Parser, words: list[str], warn: Callable[[str], None]) -> argparse.Namespace:
    """By the command's own parser, since only then may a flag stand between the directory and the prompt."""
    if parser.places is None:
        return parser.parse_intermixed_args(words)
    # What follows -- is kept from argparse, whose releases differ on it when flags and words are mixed.
    end = words.index("--") if "--" in words else len(words)
    args, unknown = parser.parse_known_intermixed_args(words[:end])
    if unknown:
        advice = "; if that is part of the prompt, put the prompt in quotes" * ("prompt" in args)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    prompt = vars(args).get("prompt") or []
    if prompt and not any(words[at : at + len(prompt)] == prompt for at in range(end)):
        warn("a flag in the midst of the prompt was taken as a flag; put the prompt in quotes to send it")
    rest = words[end + 1 :]
    if prompt and rest and not any(word.startswith("-") for word in rest):  # it shields nothing: it is a dash
        rest = words[end:]
    if problem := assign(args, parser.places, rest):
        parser.error(problem)
    return args
