"""The library's errors speak of Python keywords. Here they get the flag or YAML key that does the same."""

from __future__ import annotations

import re

_MODEL_MAP = "write model in agent.yaml as a map with"
_WORDS = [
    (r", or pass media_type=", ""),
    (r"\bFile\(('[^']*'|\"[^\"]*\")\)", r"\1"),
    (r" or pass api_key=", " in the environment or in .env"),
    (r" or api_key=", ", or api_key under 'provider' in agent.yaml"),
    (r"allowed_hosts= or ", ""),
    (r"set Compaction\(at_tokens=\)", "set at_tokens under 'compaction' in agent.yaml"),
    (r"pass a Model with", _MODEL_MAP),
    (r"\bSettings\.(\w+)", r"agent.yaml's \1"),
    (r"\bPostgresStore\b(?!\()", "the PostgreSQL store"),
    (r'headers=\{"Authorization": "Bearer \.\.\."\}', "headers: {Authorization: Bearer ...}"),
    (r"\btool\(function, name=\.\.\.\)", "@tool(name=...)"),
    (r"\b(sandbox|shell|network)=True", r"'\1: true'"),
    (r"pass region=, such as 'us-east-1', or ", ""),
    (r"use retry, deny or results", "use --retry, --deny or --result"),
    (r"use results or deny", "use --result or --deny"),
    (r"use approve or deny", "use --approve or --deny"),
    (
        r"\b(protocol|base_url|region|project|location|api_version)=(?=[ ,;)]|$)",
        r"'\1'",
    ),
]


def reword(message: str) -> str:
    """`message` for someone who has a directory and a command line, and no Python to pass anything in."""
    for pattern, replacement in _WORDS:
        message = re.sub(pattern, replacement, message)
    return message
