"""OpenAI, and the choice between its two formats."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import models
from ..core.completion import Request
from ..core.errors import ConfigError
from ..models import Model
from .base import HTTPProvider
from .codec import Codec, hosted_in

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options


class OpenAI(HTTPProvider):
    """OpenAI, or with `base_url=` any server that copies it.

    `api` is `"responses"` or `"chat"`. The default is Responses at the vendor's own address, where the newer
    models refuse tools on Chat Completions, and Chat Completions anywhere else, until a server there
    says that a model needs Responses.
    """

    name = "openai"
    default_model = "gpt-6-luna"
    home = "https://api.openai.com/v1"
    key_variables: tuple[str, ...] = ("OPENAI_API_KEY",)

    def __init__(self, *, api: str | None = None, **options: Unpack[Options]) -> None:
        if api not in (None, "responses", "chat"):
            raise ConfigError(f"api is 'responses' or 'chat', not {api!r}")
        self.api = api
        self._api_given = api is not None
        super().__init__(**options)

    def _codec_class(self) -> type[Codec]:
        self.api = self.api or ("responses" if self.official else "chat")
        if self.api == "chat":
            from .chat import Chat

            return Chat
        from .responses import Responses

        return Responses

    def _codec_for(self, model: Model, api: str, request: Request) -> Codec:
        """Behind a gateway, a model may take tools only on Responses. An `api` that was given stands."""
        if hosted_in(request) and models.lookup("openai", model.id):
            api = "responses"
        if api != "responses" or self._api_given:
            return self._codec
        from .responses import Responses

        return self._made(Responses)
