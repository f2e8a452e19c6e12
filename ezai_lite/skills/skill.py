"""A skill, wherever it came from."""

from __future__ import annotations

import os

from ..core.errors import ConfigError


class Skill:
    """The model always sees `name` and `description`; it asks for `body`, and for files in `folder`."""

    __slots__ = ("body", "description", "folder", "name")

    def __init__(
        self, name: str, description: str, body: str, folder: str | os.PathLike[str] | None = None
    ) -> None:
        for field, value in ("name", name), ("description", description), ("body", body):
            if not isinstance(value, str):
                raise ConfigError(f"a skill's {field} is text, not {type(value).__name__}")
        if not name.strip() or not name.isprintable():
            raise ConfigError(f"a skill's name is one line of text, such as 'refunds', not {name!r:.80}")
        if not description.strip():
            raise ConfigError(f"skill {name!r} needs a description that tells the model when to use it")
        if folder is not None and not (isinstance(folder, (str, os.PathLike)) and os.path.isdir(folder)):
            raise ConfigError(f"skill {name!r}: there is no folder {str(folder)!r}")
        self.name = name.strip()
        self.description = description.strip()
        self.body = body
        self.folder = None if folder is None else os.path.abspath(folder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skill) and all(getattr(self, k) == getattr(other, k) for k in self.__slots__)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Skill({self.name!r})"
