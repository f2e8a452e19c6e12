"""OpenRouter: Chat Completions, with many vendors' models behind it."""

from __future__ import annotations

from string import punctuation
from typing import TYPE_CHECKING
from urllib.parse import quote

from ..core.completion import Request
from ..core.errors import ConfigError
from ..models import Model
from .base import HTTPProvider
from .chat import Chat
from .codec import JSON, Codec, present
from .rules import Rules

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options


class OpenRouterChat(Chat):
    """One address, many vendors: state goes back only to the one that wrote it."""

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        body = super().options(request, model, rules, stream)
        body["reasoning"] = present(effort=body.pop("reasoning_effort"))
        if model.id.startswith("anthropic/"):
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def author(self, model: Model) -> str:
        return f"{self.origin} for {model.id.partition('/')[0]}"


class OpenRouter(HTTPProvider):
    """OpenRouter. `app` credits your application there: its title, its URL, or a pair of both."""

    name = "openrouter"
    default_model = "openai/gpt-6-luna"
    home = "https://openrouter.ai/api/v1"
    key_variables = ("OPENROUTER_API_KEY",)

    def __init__(self, *, app: str | tuple[str, str] | None = None, **options: Unpack[Options]) -> None:
        names = [app] if isinstance(app, str) else app or ()
        if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
            raise ConfigError(f"app is a title, a URL or a pair of both, not {app!r}")
        self._credit = {
            "HTTP-Referer" if "://" in name else "X-OpenRouter-Title": quote(name.strip(), punctuation + " ")
            for name in names
        }
        super().__init__(**options)

    def _headers(self, key: str) -> dict[str, str]:
        return {**super()._headers(key), **self._credit}

    def _codec_class(self) -> type[Codec]:
        return OpenRouterChat
