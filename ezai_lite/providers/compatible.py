"""Vendors and local servers that copy OpenAI's Chat Completions. Their quirks are rows in `rules`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.errors import ConfigError
from .base import HTTPProvider
from .chat import Chat
from .codec import Codec
from .environment import variable

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import Options

# The address, the key's variable, and the default model.
_VENDORS = {
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    "deepseek": ("https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-small-latest"),
    "together": ("https://api.together.xyz/v1", "TOGETHER_API_KEY", "openai/gpt-oss-120b"),
    "fireworks": (
        "https://api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        "accounts/fireworks/models/gpt-oss-120b",
    ),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "gpt-oss-120b"),
    "huggingface": ("https://router.huggingface.co/v1", "HF_TOKEN", "openai/gpt-oss-120b"),
    "vllm": ("http://localhost:8000/v1", "VLLM_API_KEY", ""),
    "lmstudio": ("http://localhost:1234/v1", "LM_STUDIO_API_KEY", ""),
}
_LOCAL_ADDRESSES = {"vllm": "VLLM_BASE_URL", "lmstudio": "LM_STUDIO_API_BASE"}


def variable_for(name: str) -> str:
    """What must be set to reach this vendor from another machine: its key, or a local server's address."""
    return _LOCAL_ADDRESSES.get(name) or _VENDORS[name][1]


class Compatible(HTTPProvider):
    """The provider behind a prefix such as `groq:`, for when you need its options: `Compatible("groq", ...)`.

    The names are groq, deepseek, mistral, together, fireworks, cerebras, huggingface, vllm and lmstudio.
    """

    def __init__(self, name: str, **options: Unpack[Options]) -> None:
        if name not in _VENDORS:
            raise ConfigError(
                f"Compatible takes one of {', '.join(_VENDORS)}, not {name!r}; "
                "for another server, use OpenAI(base_url=..., api_key=...)"
            )
        self.name = name
        self.home, key_variable, self.default_model = _VENDORS[name]
        self.key_variables = (key_variable,)
        super().__init__(**options)

    def _address(self) -> str:
        return variable(_LOCAL_ADDRESSES.get(self.name, "")) or super()._address()

    def _is_official(self) -> bool:
        return self.name not in _LOCAL_ADDRESSES and super()._is_official()

    def _codec_class(self) -> type[Codec]:
        return Chat

    def __repr__(self) -> str:
        return f"Compatible({self.name!r}, base_url={self._transport.host!r})"
