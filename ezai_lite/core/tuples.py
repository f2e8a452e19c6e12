"""`typing.NamedTuple`, but quicker to define.

That one compiles each field's annotation, which took an eighth of the time to import the package. This one
keeps them as text, which is all that `get_type_hints` needs.
"""

from collections import namedtuple
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import NamedTuple as NamedTuple
else:

    class _Maker(type):
        def __new__(cls, name, bases, body):
            fields = body["__annotations__"]
            made = namedtuple(name, fields, defaults=[body[each] for each in fields if each in body])
            made.__new__.__annotations__ = fields
            for key, value in body.items():
                if key not in fields:
                    setattr(made, key, value)
            return made

    NamedTuple = type.__new__(_Maker, "NamedTuple", (), {})
