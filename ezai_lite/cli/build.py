"""`build`: a directory as an AWS Lambda function, which is a zip and a SAM template.

The function is put together in a scratch folder and loaded from there, so what the zip lacks shows now.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..channels import HttpChannel
from ..core.children import PACKAGES_VARIABLE
from ..core.errors import ConfigError
from ..loader import Directory, load_directory
from ..loader.channels import TOKEN_VARIABLE
from ..loader.code import Code
from ..loader.env import read_env
from ..loader.folder import root_of
from ..loader.function import STORE_VARIABLE
from ..providers.by_name import KEY_VARIABLES
from ..providers.choice import VENDORS
from ..providers.variables import variables_for
from .arguments import UsageError, add_directory_options
from .build_files import (
    MACHINES,
    MAX_BYTES,
    TEMPLATE,
    ZIP,
    AgentFiles,
    add_library,
    check_imports,
    install,
    is_our_template,
)
from .build_needs import Needs
from .build_roots import split_bundle
from .build_secrets import doubtful_files, variables_read
from .build_start import add_handler, precompile
from .build_template import Function, template_of
from .directory import models_of, team_of
from .terminal import Terminal
from .vendor import write_folder, write_zip

_PYTHONS = [f"3.{minor}" for minor in range(10, 15)]
_MAX_NAMED = 20
_VARIABLE = re.compile(r"[A-Za-z][A-Za-z0-9_]+")  # what Lambda takes as a name
# Lambda sets these itself, or the template does.
_RESERVED = re.compile(
    r"AWS_(ACCESS_KEY(_ID)?|SECRET_ACCESS_KEY|SESSION_TOKEN|(DEFAULT_)?REGION|PROFILE|EXECUTION_ENV|LAMBDA_\w+)"
    rf"|LAMBDA_(TASK_ROOT|RUNTIME_DIR)|PATH|{STORE_VARIABLE}"
)
_OF_THE_SYSTEM = ("LANG", "TZ", "PWD", "PYTHONPATH", "LD_LIBRARY_PATH", PACKAGES_VARIABLE)


def add_arguments(parser: ArgumentParser) -> None:
    add_directory_options(parser)
    running = "{}.{}".format(*sys.version_info)
    many: dict[str, Any] = {"action": "append", "default": []}
    add = parser.add_argument
    add("-o", "--output", metavar="PATH", help="the folder to write to (default: DIR/.ezai/build)")
    add(
        "--model",
        metavar="MODEL",
        help="a model such as bedrock:us.amazon.nova-pro-v1:0, in place of agent.yaml's",
    )
    add(
        "--python",
        choices=_PYTHONS,
        default=running if running in _PYTHONS else "3.13",
        help="the function's Python (default: %(default)s)",
    )
    add("--architecture", choices=MACHINES, default="arm64", help="its processor (default: %(default)s)")
    add(
        "--auth",
        choices=("iam", "token"),
        help="what guards its URL (default: iam, unless channels/http.yaml needs a token)",
    )
    add("--variable", metavar="NAME", help="a further variable that the function needs", **many)
    add("--include", metavar="PATH", help="a hidden file or a database in DIR that it needs", **many)
    add("--exclude", metavar="PATTERN", help="files to leave out, written as in .gitignore", **many)
    add("--allow-host", metavar="HOST", help="a host that remote skills may come from", **many)
    add("--cache-dir", metavar="PATH", help="the folder that caches remote skills")


def build(args: Namespace, terminal: Terminal) -> None:
    root = root_of(args.directory)
    output = Path(os.path.expanduser(args.output or os.path.join(args.directory, ".ezai", "build")))
    _check_output(output)
    for name in args.variable:
        if not _VARIABLE.fullmatch(name) or _RESERVED.fullmatch(name):
            shown = name.partition("=")[0][:80]  # what follows may be a secret
            raise UsageError(f"--variable takes a name alone, and not one that AWS sets; check {shown!r}")
    needs = Needs(root)
    with tempfile.TemporaryDirectory(prefix="ezai-build-") as scratch:
        stage = Path(scratch).resolve()
        _add_packages(stage, root, needs, args)
        home = _add_agent(stage, root, output, needs, args, terminal)
        needs.fetch_skills(str(stage / "skills"), args.allow_host or None, args.cache_dir)
        needs_token = _needs_token(needs, args)
        add_handler(
            stage, home.name, needs_token=needs_token, model=args.model, hosts=args.allow_host or None
        )
        if warning := precompile(stage, args.python):
            terminal.warn(warning)
        contents = _read(stage)
        loaded = _load(stage, home, root, args)
        with loaded.agent:
            sources = {path for code in _code_of(loaded) for path in code.files() if path}
            check_imports(sources, home, stage)
            _warn_of_what_will_not_work(loaded, _names(stage) - contents.keys(), terminal)
            function = _function(loaded, sources, needs, needs_token, args, terminal)
            template = template_of(function)
    _write(output, contents, template, is_default=not args.output)
    terminal.show(f"wrote {output / ZIP} ({(output / ZIP).stat().st_size / 1e6:.1f} MB)")
    terminal.show(f"wrote {output / TEMPLATE}")
    asked = ", ".join(sorted(function.variables)) or "no variable"
    terminal.note(
        f"The template asks for {asked}. Add any other that the code reads with --variable NAME.", "dim"
    )
    terminal.note(f"\nTo deploy: sam deploy --guided --template-file {shlex.quote(str(output / TEMPLATE))}")


def _check_output(output: Path) -> None:
    if output.suffix == ".zip" or output.is_file():
        raise UsageError(f"--output is a folder, which gets {ZIP} and {TEMPLATE}; {output} is none")
    template = output / TEMPLATE
    if template.exists() and not is_our_template(template):
        raise ConfigError(
            f"{template} was not written by build, which would replace it; give another --output"
        )


def _add_packages(stage: Path, root: str, needs: Needs, args: Namespace) -> None:
    requirements = []
    if os.path.isfile(os.path.join(root, "requirements.txt")):
        requirements += ["--requirement", "requirements.txt"]
    if needs.uses_postgres:
        requirements.append("psycopg[binary]")
    if requirements:
        install(requirements, stage, args.python, args.architecture, root)
    add_library(stage)
    split_bundle(stage / "certifi" / "cacert.pem")


def _add_agent(
    stage: Path, root: str, output: Path, needs: Needs, args: Namespace, terminal: Terminal
) -> Path:
    """The copy keeps the directory's name, which is the agent's unless agent.yaml gives another."""
    barred = [str(output), str(output / ZIP), str(output / TEMPLATE), *map(os.path.expanduser, args.env_file)]
    barred += needs.unused
    if needs.store and "://" not in needs.store:
        store = os.path.join(root, os.path.expanduser(needs.store))
        barred += [store + ending for ending in ("", "-wal", "-shm", "-journal", "-claims")]
        terminal.note(f"On Lambda, a DynamoDB table takes the place of the store {needs.store}.", "dim")
    files = AgentFiles(root, needs.named, args.include, barred, args.exclude)
    unasked = {name: data for name, data in files.contents.items() if not files.is_included(name)}
    for reason, names in doubtful_files(Path(root), unasked).items():
        shown = ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (
            len(names) > _MAX_NAMED
        )
        remedy = "leave them out with --exclude PATTERN, or confirm them with --include PATH"
        terminal.warn(f"the zip has files that {reason}: {shown}; {remedy}")
    for name in files.databases:
        terminal.warn(
            f"{name} is a database, and is left out; if tools read it, add --include {shlex.quote(name)}"
        )
    home = stage / "agent" / os.path.basename(root)
    home.mkdir(parents=True)
    write_folder(str(home), files.contents)
    return home


def _needs_token(needs: Needs, args: Namespace) -> bool:
    """A token and an IAM signature both travel in the Authorization header, so a URL can have only one."""
    wants_token = needs.has_token or needs.listens_to_others
    if wants_token and args.auth == "iam":
        raise ConfigError(
            "channels/http.yaml needs a token, which IAM's signature leaves no room for; drop --auth"
        )
    return wants_token or args.auth == "token"


def _load(stage: Path, home: Path, root: str, args: Namespace) -> Directory:
    options: dict[str, Any] = {"model": args.model, "allowed_hosts": args.allow_host or None, "offline": True}
    with redirect_stdout(sys.stderr):
        try:
            return load_directory(home, cache_dir=stage / "skills", **options)
        except ConfigError as error:
            load_directory(root, cache_dir=stage / "skills", **options).agent.close()  # raises its own faults
            faults = str(error).replace(str(home) + os.sep, "")
            raise ConfigError(
                f"{faults}\nThe directory loads, but its copy in the zip does not. "
                "Move what it needs into it, do not --exclude that, and name hidden files and databases "
                "with --include."
            ) from None


def _warn_of_what_will_not_work(loaded: Directory, written: set[str], terminal: Terminal) -> None:
    for name in sorted(written)[:1]:
        terminal.warn(
            f"loading the agent wrote {name.split('/', 2)[-1]}; on Lambda, only /tmp can be written"
        )
    for channel in loaded.channels:
        if not isinstance(channel, HttpChannel):
            terminal.warn(f"the channel {channel.name!r} needs a process that stays up, and is not served")


def _function(
    loaded: Directory, sources: set[str], needs: Needs, needs_token: bool, args: Namespace, terminal: Terminal
) -> Function:
    variables = dict.fromkeys(_names_in_env_files(args), False)
    bedrock_models = []
    for model, has_own_settings in models_of(loaded.agent):
        if model.provider == "bedrock":
            bedrock_models.append(model.id)
        elif model.provider in VENDORS:
            variables.update(dict.fromkeys(variables_for(model.provider), not has_own_settings))
    if not (loaded.agent.model or loaded.agent.provider):
        terminal.warn("agent.yaml names no model, so the key that you deploy with chooses one; set 'model'")
        variables.update((KEY_VARIABLES[vendor], False) for vendor in ("openai", "anthropic", "gemini"))
    read = [each for each in variables_read(sources) if _is_a_setting(each[0])]
    for name, is_required in [*needs.variables.items(), *read]:
        variables[name] = is_required or variables.get(name, False)
    variables.update(dict.fromkeys(args.variable, True))
    variables.pop(TOKEN_VARIABLE, None)
    if needs_token and (not needs.has_token or TOKEN_VARIABLE in needs.variables):
        variables[TOKEN_VARIABLE] = True
    table = needs.store.removeprefix("dynamodb://") if needs.store.startswith("dynamodb://") else ""
    return Function(
        code=ZIP,
        python=args.python,
        architecture=args.architecture,
        needs_token=needs_token,
        variables={name: variables[name] for name in variables if not _RESERVED.fullmatch(name)},
        table=None if needs.uses_postgres else table,
        bedrock_models=bedrock_models,
        schedules=loaded.schedules,
    )


def _is_a_setting(name: str) -> bool:
    """Whether a variable that code reads is for the deployer to give, and not the system's."""
    return bool(_VARIABLE.fullmatch(name)) and not name.startswith("AWS_") and name not in _OF_THE_SYSTEM


def _names_in_env_files(args: Namespace) -> Iterator[str]:
    """These are what the agent's tools are likely to read."""
    for path in map(os.path.expanduser, args.env_file or [os.path.join(args.directory, ".env")]):
        if os.path.isfile(path):
            try:
                yield from filter(_VARIABLE.fullmatch, read_env(path, lambda problem: None))
            except ConfigError:  # the command has warned of it already
                continue


def _code_of(loaded: Directory) -> list[Code]:
    return [each for agent in team_of(loaded.agent) for each in agent.resources if isinstance(each, Code)]


def _names(stage: Path) -> set[str]:
    return {path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()}


def _read(stage: Path) -> dict[str, bytes]:
    names = _names(stage)
    size = sum((stage / name).stat().st_size for name in names)
    if size > MAX_BYTES:
        raise ConfigError(
            f"the function has {size / 2**20:.0f} MB, and Lambda takes 250; list fewer packages"
        )
    return {name: (stage / name).read_bytes() for name in names}


def _write(output: Path, contents: dict[str, bytes], template: str, *, is_default: bool) -> None:
    """A build that fails leaves the last one as it was."""
    output.mkdir(parents=True, exist_ok=True)
    if is_default:
        (output / ".gitignore").write_bytes(b"*\n")
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=output) as draft:
        write_zip(os.path.join(draft, ZIP), contents)
        write_folder(draft, {TEMPLATE: template.encode()})
        for name in ZIP, TEMPLATE:
            os.replace(os.path.join(draft, name), output / name)
