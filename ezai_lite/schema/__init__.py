"""Python types to JSON Schema, and JSON values to those types and back."""

from .describe import shape_of as shape_of
from .shape import Mismatch
from .shape import Shape as Shape
from .shape import parse_json as parse_json
from .values import to_json as to_json

__all__ = ["Mismatch"]
