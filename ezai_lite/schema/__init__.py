"""Python types to JSON Schema, and JSON values to those types and back."""

from .describe import shape_of
from .shape import Mismatch, Shape, parse_json
from .values import to_json

__all__ = ["Mismatch", "Shape", "parse_json", "shape_of", "to_json"]
