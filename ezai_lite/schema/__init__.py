"""Python types to JSON Schema, and JSON values to those types and back."""

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports
from .describe import shape_of as shape_of
from .shape import Mismatch
from .shape import Shape as Shape

if TYPE_CHECKING:
    from .strict import parse_json as parse_json
    from .values import to_json as to_json
else:
    __getattr__ = lazy_exports(__name__, {".strict": "parse_json", ".values": "to_json"})

__all__ = ["Mismatch"]
