"""The text of a skill file: YAML front matter, then Markdown.

Only the keys in `_READ` are read. People type them as prose, which YAML often rejects; such a value is
taken as typed, and a slip in a key that we do not read costs nothing.
"""

from __future__ import annotations

import re

from ..core.errors import ConfigError
from ..core.log import log
from ..core.text_file import MAX_TEXT_BYTES
from ..core.yaml_text import Node, YamlSyntaxError, parse_yaml
from .skill import Skill

SKILL_FILE = "skill.md"  # in any letter case

_DISABLE = "disable-model-invocation"
_READ = ("name", "description", _DISABLE)
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "": False}
_OPENING = re.compile(r"\s*---+[^\S\n]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[^\S\n]*$", re.M)
_KEY = re.compile(r"(\w[\w.-]*)[^\S\n]*:(?!//)")
_HASH_IN_PROSE = re.compile(r"""^description:\s+[^\s"'|>#&*](?:[^\n#]|\n )*[ \t]#\S""", re.I | re.M)
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}


def parse_skill(text: str, origin: str) -> Skill:
    """`origin`, a path or an address, begins every error, and names a skill that has no `name`."""
    if len(text) > MAX_TEXT_BYTES:
        raise ConfigError(f"{origin}: over the limit of {MAX_TEXT_BYTES:,} bytes")
    text = re.sub(r"\r{1,2}\n|\r", "\n", text.lstrip("\ufeff"))
    opening = _OPENING.match(text)
    if not opening:
        raise ConfigError(f"{origin}: no front matter; begin with the lines '---', 'description: ...', '---'")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise ConfigError(f"{origin}: the front matter never ends; close it with a line '---'")
    front = text[opening.end() : closing.start()].replace("\xa0", " ")  # as pasted from a web page
    fields = _fields(front, origin, opening[0].count("\n") + 1)
    folder, file = ["", *re.split(r"[/\\]", origin)][-2:]
    in_folder = file.lower() == SKILL_FILE
    name = fields.get("name") or (folder if in_folder else file.rpartition(".")[0] or file)
    disabled = _SWITCH.get(fields.get(_DISABLE, "").lower())
    if disabled is None:
        raise ConfigError(f"{origin}: {_DISABLE} is true or false, not {fields[_DISABLE]!r:.80}")
    body = text[closing.end() :].lstrip("\n").rstrip()
    try:
        skill = Skill(name, fields.get("description", ""), body, offered=not disabled)
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from None
    if len(name) > 64:
        log.warning("%s: the name is longer than the 64 characters that other programs accept", origin)
    return skill


def _fields(front: str, origin: str, first_line: int) -> dict[str, str]:
    fields: dict[str, str] = {}
    pairs = _pairs(front, origin, first_line)
    as_defined = {key.text for key, _ in pairs}
    for key, value in pairs:
        field = _field(key)
        if field != key.text and field in as_defined:
            continue  # beside the format's own `name`, `Name` is some other program's key
        if field in fields:
            raise ConfigError(f"{origin}:{key.line}: {field!r} is given twice; keep one")
        if field in _READ:
            if value.kind != "scalar":
                raise ConfigError(f"{origin}:{key.line}: {field!r} is a {value.kind}; put it in quotes")
            fields[field] = "" if value.value is None else value.text.strip()
    return fields


def _field(key: Node) -> str:
    return key.text.lower().replace("_", "-")


def _pairs(front: str, origin: str, first_line: int) -> list[tuple[Node, Node]]:
    try:
        root = parse_yaml(front, origin, first_line)
    except YamlSyntaxError:
        recovered = _recover(front, origin, first_line)
        if recovered is None:
            raise
        return recovered
    pairs = root.value if root.kind == "map" else []
    # Prose can also be valid YAML that means something else: a comment at "ticket #12", a map at "For: x".
    as_map = any(_field(key) in _READ and value.kind == "map" for key, value in pairs)
    if not pairs or as_map or _HASH_IN_PROSE.search(front):
        return _recover(front, origin, first_line) or pairs
    return pairs


def _recover(front: str, origin: str, first_line: int) -> list[tuple[Node, Node]] | None:
    """The keys that we read, each taken alone; None if a line belongs to no key or a value is unclear."""
    entries: list[tuple[Node, list[str]]] = []
    for number, line in enumerate(front.split("\n"), first_line):
        if key := _KEY.match(line):
            entries.append((Node("scalar", key[1], number, key[1]), [line[key.end() :]]))
        elif entries and (not line[:1].strip() or line.startswith("- ")):
            entries[-1][1].append(line)
        elif line.strip() and not line.startswith("#"):
            return None
    pairs = []
    for name, lines in entries:
        if _field(name) in _READ:
            text = _as_typed([line.strip() for line in lines], origin)
            if text is None:
                return None
            pairs.append((name, Node("scalar", text, name.line, text)))
    return pairs


def _as_typed(lines: list[str], origin: str) -> str | None:
    text = " ".join(filter(None, lines))
    if re.match(r"[|>][-+0-9]{0,2}(?: +#|$)", lines[0]):
        return ("\n" if text[0] == "|" else " ").join(lines[1:])
    if text.startswith(("'", '"')):
        try:
            return parse_yaml(f"- {text}", origin).value[0].text or None
        except YamlSyntaxError:
            # Quotes around the whole of 'the user's files' and "C:\data", but not of "this" or "that".
            if len(text) > 1 and text[0] == text[-1] and text[text.index(text[0], 1) + 1 :][:1] != " ":
                return text[1:-1]
    if _CLOSERS.get(text[:1], "") not in text[1:]:
        return None
    return re.split(r"(?:^|\s)#(?:\s|$)", text)[0]
