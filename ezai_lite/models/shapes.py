"""What a bare id says, by its shape, of the provider that it belongs to."""

from __future__ import annotations

_BEDROCK_GEOS = ("us", "eu", "apac", "jp", "au", "ca", "in", "us-gov", "global")
_BEDROCK_MAKERS = (
    "ai21 amazon anthropic cohere deepseek google meta minimax mistral moonshot moonshotai nvidia openai "
    "qwen twelvelabs writer xai zai"
)
_FAMILIES = {
    "ollama": ("gpt-oss", "hf.co/"),
    "openai": ("gpt-", "chatgpt-", "o1", "o3", "o4", "ft:", "text-embedding-"),
    "anthropic": ("claude-",),
    "gemini": ("gemini-", "models/gemini-"),
    "xai": ("grok-",),
}


def family(id: str) -> str:
    """The provider whose ids begin like this one, if any."""
    return next((provider for provider, starts in _FAMILIES.items() if id.startswith(starts)), "")


def implied(id: str) -> str:
    """The provider that an id belongs to by its shape, if any."""
    if is_bedrock_id(id):
        return "bedrock"
    return family(id) or ("openrouter" if "/" in id else "ollama" if ":" in id else "")


def is_bedrock_id(id: str) -> bool:
    maker, _, name = without_geo(id).partition(".")
    return (maker in _BEDROCK_MAKERS.split() and name[:1].isalpha()) or (
        id.startswith("arn:") and ":bedrock:" in id
    )


def without_geo(id: str) -> str:
    """The model behind a Bedrock inference profile such as `us.amazon.nova-lite-v1:0`."""
    geo, _, rest = id.partition(".")
    return rest if geo in _BEDROCK_GEOS else id
