"""What a deployment must set in its environment to use a provider by its prefix."""

from __future__ import annotations

from .by_name import KEY_VARIABLES
from .compatible import variable_for

_CLOUDS = {
    "bedrock": ["AWS_BEARER_TOKEN_BEDROCK"],
    "azure": ["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"],
    "vertex": ["GOOGLE_API_KEY"],
}


def variables_for(name: str) -> list[str]:
    """The names of the variables, for one of the built-in providers."""
    return _CLOUDS.get(name) or [KEY_VARIABLES.get(name) or variable_for(name)]
