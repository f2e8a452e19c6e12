"""A run that has happened, as the text of a case for a person to edit."""

from __future__ import annotations

import itertools
import os
import re
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.messages import encodable
from ..core.yaml_text import parse_yaml
from ..journal.result import Result, state_of
from ..tracing import plain
from .patterns import attempted_calls

if TYPE_CHECKING:
    from ..store.store import Store

_HEADER = "# Made from a run. Change the expectations to what should have happened.\n"
_BARE = re.compile(r"[A-Za-z][\w ,.?!-]*", re.ASCII)  # text that needs no quotes


def draft_case(result: Result, store: Store | None = None) -> str:
    """The YAML of a case that says what this run said, and expects its calls and its answer.

    With `store`, the earlier turns of the run's session come first. The case approves no call.
    """
    state = state_of(result)
    if not state.has_started:
        raise ConfigError("this run never started, so it has no input to make a case of")
    turns = [turn for turn in _turns(result, store) if turn.strip()]
    if not turns:
        raise ConfigError("this run's input has no text, and a case file cannot attach files")
    case: dict[str, Any] = {"input": turns if len(turns) > 1 else turns[0]}
    if result.user_id is not None:
        case["user_id"] = result.user_id

    calls: list[Any] = []
    for call in attempted_calls(result):
        # A delegate's task is worded anew each time.
        expected = {call.name: call.args} if call.args and list(call.args) != ["task"] else call.name
        if expected not in calls:
            calls.append(expected)
    if calls:
        case["calls"] = calls
    if result.status == "done" and state.output not in (result.text, {}, None):
        case["output"] = state.output
    elif result.status == "done" and result.text.strip():
        case["judge"] = f"The answer says the same, in substance, as this one:\n{result.text.strip()}"
    elif not calls:
        case["judge"] = "The answer does what the user asked."

    text = _HEADER
    if state.start["message"].files:
        text += "# The run also had files, which are left out.\n"
    return text + _as_yaml(case)


def _turns(result: Result, store: Store | None) -> list[str]:
    if store is not None and result.session_id is not None:
        newest_first = store.runs(session_id=result.session_id, user_id=result.user_id)
        up_to_this = itertools.dropwhile(lambda run: run.run_id != result.run_id, newest_first)
        return [run.input for run in up_to_this][::-1] or [result.input]
    state = state_of(result)
    earlier = [each.text for each in state.given_history if each.role == "user" and not each.summary]
    if "fork" in state.start:  # its history has its input already
        return earlier
    return [*earlier, result.input]


def _as_yaml(case: dict[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """So that our way of writing text stays out of other users of PyYAML."""

    def represent_text(dumper: Dumper, text: str) -> yaml.ScalarNode:
        text = plain(encodable(text))  # a case file's reader takes a control character for a slip
        style: str | None = "'"
        if "\n" in text:
            style = "|"
        elif _BARE.fullmatch(text):
            style = None  # PyYAML still quotes the likes of `null`
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, represent_text)
    return yaml.dump(case, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1000)


def save_case(directory: str | os.PathLike[str], text: str, name: str = "") -> str:
    """Write a new file in the directory's `evals/`, and return its path. Nothing is ever overwritten.

    `name` may be any text, such as the input; only its letters and digits reach the file's name.
    """
    parse_yaml(text, "the case")
    stem = "-".join(re.findall("[a-z0-9]+", name.lower()))[:40].strip("-") or "case"
    try:
        existing = [each for each in os.listdir(directory) if each.lower() == "evals"]
        folder = os.path.join(directory, existing[0] if existing else "evals")
        os.makedirs(folder, exist_ok=True)
        path, count = os.path.join(folder, f"{stem}.yaml"), 1
        while not _create(path, text):
            count += 1
            path = os.path.join(folder, f"{stem}-{count}.yaml")
    except OSError as error:
        raise ConfigError(f"the case cannot be saved in {os.fspath(directory)}: {error.strerror}") from None
    return path


def _create(path: str, text: str) -> bool:
    try:
        with open(path, "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
