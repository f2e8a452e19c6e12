"""What an object of any class holds, as something that `to_json` can walk. No class is imported to know it.

A dict has room for one value under a key. Tables, rows and headers may have more, and keep them all here.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any


class Pairs:
    """Keys and values, where a key may repeat."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.pairs = pairs


def simplify(value: Any) -> Any:
    """Pairs, a mapping, an iterable, bytes or a scalar with the same content."""
    kind = type(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if hasattr(kind, "model_dump"):
        return _dump_model(value)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    if (whole := _with_repeats(value)) is not None:
        return whole
    if kind.__module__ == "numpy" and hasattr(kind, "dtype"):
        if value.dtype.kind in "mM":  # `tolist` gives nanoseconds as bare integers
            return value.astype(str).tolist() if value.ndim else str(value)
        if value.dtype.names:
            return {name: value[name] for name in value.dtype.names}
    for method in ("isoformat", "to_dict", "tolist", "to_pylist", "getvalue"):
        if hasattr(kind, method):
            return getattr(value, method)()
    if isinstance(value, Iterator) or (isinstance(value, Iterable) and isinstance(value, Sized)):
        return _row(value) if hasattr(kind, "keys") and not isinstance(value, Mapping) else value
    if isinstance(value, BaseException):
        return f"{kind.__name__}: {value}"
    text = str(value)
    if text == object.__repr__(value):  # an address tells the model nothing
        return _public_attributes(value) or kind.__name__
    return text


def _dump_model(model: Any) -> Any:
    if not hasattr(type(model), "__pydantic_serializer__"):
        return model.model_dump()
    try:
        return model.model_dump(mode="json", by_alias=True)
    except ValueError:  # one field has no JSON form, such as an image's bytes; the others must not go with it
        return model.model_dump(by_alias=True)


def _with_repeats(value: Any) -> Any:
    """The content of a class whose own way to a dict drops repeated keys; None for any other."""
    kind = type(value)
    if hasattr(kind, "iloc") and not all(axis.is_unique for axis in value.axes):  # pandas
        if len(value.axes) == 1:
            return {"index": value.index, "data": iter(value)}
        return {"columns": value.columns, "index": value.index, "data": value.itertuples(False, None)}
    if hasattr(kind, "_asdict"):
        return Pairs(zip(value._fields, value)) if hasattr(kind, "_fields") else value._asdict()
    for method in ("getlist", "getall"):  # a query string or a form
        if hasattr(kind, method) and isinstance(value, Mapping):
            keys = dict.fromkeys(value)
            return Pairs((key, item) for key in keys for item in getattr(value, method)(key) or [value[key]])
    return None


def _row(value: Any) -> Pairs:
    """A database's row, an email's headers, or another class with keys that is no Mapping."""
    if hasattr(value, "items"):
        return Pairs(value.items())
    keys = list(value.keys())
    if len({str(key).lower() for key in keys}) < len(keys) and list(value) != keys:
        return Pairs(zip(keys, value))  # by position: a join has given two columns one name
    return Pairs((key, value[key]) for key in keys)


def _public_attributes(value: Any) -> dict[str, Any]:
    names = list(getattr(value, "__dict__", ()))
    for base in type(value).__mro__:
        slots = vars(base).get("__slots__", ())
        names += [slots] if isinstance(slots, str) else slots
    return {name: getattr(value, name) for name in names if name[:1] != "_" and hasattr(value, name)}
