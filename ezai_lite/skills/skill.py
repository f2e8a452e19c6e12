"""A skill, wherever it came from."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError

if TYPE_CHECKING:
    from ..tools.workspace import Workspace


class Skill:
    """The model always sees `name` and `description`; it asks for `body`, and for files in `folder`.

    With `scripts`, a Workspace, the model can run the folder's scripts there, under its approval and sandbox.
    With `offered=False` the model is never told of the skill, and cannot load it.
    """

    __slots__ = ("body", "description", "folder", "name", "offered", "scripts")

    def __init__(
        self,
        name: str,
        description: str,
        body: str,
        folder: str | os.PathLike[str] | None = None,
        *,
        scripts: Workspace | None = None,
        offered: bool = True,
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
        self.offered = offered
        self.scripts = scripts
        if scripts is not None:
            from ..tools.workspace import Workspace

            if not isinstance(scripts, Workspace):
                raise ConfigError(f"scripts takes the Workspace to run them in, not {scripts!r:.80}")
            scripts.check_commands()
            if self.folder:
                scripts.protect(self.folder)  # or the model could rewrite a script that needs no approval

    def replace(self, **changes: Any) -> Skill:
        """A copy with some of the constructor's arguments changed."""
        return Skill(**{**{field: getattr(self, field) for field in self.__slots__}, **changes})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skill) and all(getattr(self, k) == getattr(other, k) for k in self.__slots__)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Skill({self.name!r})"
