"""Tools that the model's vendor runs, in the middle of a reply. Nothing of them runs in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import ConfigError, ToolError
from ..core.run_context import RunContext
from .definition import Tool


def _at_the_vendor() -> None:
    raise ToolError("This tool runs only at the model's vendor, and this one does not run it.")


class _Hosted(Tool):
    def __init__(
        self,
        name: str,
        description: str,
        options: dict[str, Any],
        when: Callable[[RunContext], object] | None,
    ) -> None:
        self._fixed_name = name
        super().__init__(
            function=_at_the_vendor, name=name, description=description, idempotent=True, when=when
        )
        self.hosted = options

    def _settle(self) -> None:
        if self.name != self._fixed_name or self.needs_approval is not False or self.timeout_s is not None:
            raise ConfigError(
                f"tool {self._fixed_name!r} runs at the vendor, so it cannot be renamed, wait for approval "
                "or time out"
            )
        super()._settle()

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in (self.hosted or {}).items())
        return f"{type(self).__name__}({options})"


class WebSearch(_Hosted):
    """Lets the model search the web, on OpenAI, Anthropic and Gemini. Its sources are in `result.citations`.

    `max_uses` is the most searches in one reply, and a budget sets their price aside; Gemini may use more.
    `allowed_domains`, such as `["python.org"]`, keeps it to those sites. `when` is as for any tool.
    """

    def __init__(
        self,
        *,
        max_uses: int = 5,
        allowed_domains: Sequence[str] | None = None,
        when: Callable[[RunContext], object] | None = None,
    ) -> None:
        if type(max_uses) is not int or max_uses < 1:
            raise ConfigError(f"max_uses is a whole number from 1 up, not {max_uses!r:.80}")
        options: dict[str, Any] = {"max_uses": max_uses}
        if allowed_domains is not None:
            options["allowed_domains"] = _domains(allowed_domains)
        super().__init__("web_search", "Search the web.", options, when)


class CodeExecution(_Hosted):
    """Lets the model run code in the vendor's sandbox, on OpenAI, Anthropic and Gemini."""

    def __init__(self, *, when: Callable[[RunContext], object] | None = None) -> None:
        super().__init__("code_execution", "Run code in a sandbox.", {}, when)


def _domains(given: object) -> list[str]:
    """An empty list is refused: the vendors would take it for no limit at all."""
    if (
        isinstance(given, (list, tuple))
        and given
        and all(isinstance(each, str) and each.strip() for each in given)
    ):
        return [each.strip().removeprefix("https://").removeprefix("http://").rstrip("/") for each in given]
    raise ConfigError(
        f"allowed_domains is a list of one or more sites, as in ['python.org'], not {given!r:.80}"
    )
