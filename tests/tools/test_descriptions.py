"""What the model is told comes from the docstring and the annotations."""

from dataclasses import dataclass
from typing import Annotated, Optional

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite.tools import as_tool, tool

STYLES = {
    "google": """Look up weather.

    Note: it is slow.

    Args:
        city (dict(a: b)): The city,
            as in: Lagos.
        days (int, optional):
            How far ahead.

    Returns:
        city: Not a parameter.
    """,
    "google, not indented": """
    Look up weather.

    Note: it is slow.

    Args:
    city: The city, as in: Lagos.
    days: How far ahead.
    """,
    "sphinx": """Look up weather.

    Note: it is slow.

    :param city: The city,
        as in: Lagos.
    :type city: str
    :param int days: How far ahead.
    :returns: Text.
    """,
    "numpy": """Look up weather.

    Note: it is slow.

    Parameters
    ----------
    city : str
        The city,
        as in: Lagos.

    days
        How far ahead.

    Returns
    -------
    city : str
        Not a parameter.
    """,
}


def described(docstring):
    def weather(city: str, days: int): ...

    weather.__doc__ = docstring
    made = as_tool(weather)
    return made.description, [each.get("description") for each in made.parameters["properties"].values()]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("old", "new"), [("", ""), ("\n", "\r\n"), ("    ", "\t")])
def test_each_style_gives_the_same_descriptions(style, old, new):
    assert described(STYLES[style].replace(old, new)) == (
        "Look up weather.\n\nNote: it is slow.",
        ["The city, as in: Lagos.", "How far ahead."],
    )


def test_prose_after_the_parameters_is_kept():
    assert described("Look.\n\nArgs:\n  city: Where.\n\nNever guess.") == (
        "Look.\n\nNever guess.",
        ["Where.", None],
    )


def test_a_docstring_may_start_with_its_parameters():
    assert described("Args:\n    city: Where.\n    days: When.\n") == ("", ["Where.", "When."])


def test_the_nearest_description_wins():
    @dataclass
    class Place:
        """Any place."""

    def weather(city: Annotated[str, "Annotated."], place: Place, other: Annotated[Optional[Place], 1]):
        """Args:
        city: Docstring.
        place: This place.
        other: That place.
        """

    found = [each["description"] for each in as_tool(weather).parameters["properties"].values()]
    assert found == ["Annotated.", "This place.", "That place."]


PIECES = [
    "Args:",
    "Parameters",
    "---",
    ":param",
    ":",
    "city",
    "(",
    "):",
    "\n",
    "\n",
    "  ",
    "\t",
    "\r",
    "*",
    "Returns:",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join))
def test_any_docstring_is_accepted_and_its_summary_kept(text):
    assert isinstance(described(text)[0], str)
    assert described("Summary.\n\n" + text)[0].startswith("Summary.")


NUMPY = "Look.\n\nParameters\n----------\ncity : str\n    Where.\n"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"{NUMPY}\nNever guess.", "Never guess."),
        (f"{NUMPY}Never guess.", "Never guess."),
        (f"{NUMPY}\nWarning: never guess.", "Warning: never guess."),
        (f"{NUMPY}\nKeep to these:\n    - never guess", "Keep to these:\n    - never guess"),
        (f"{NUMPY}\nReturns\n-------\nstr\n    The weather.\n\nNever guess.", "Never guess."),
        ("Look.\n\nArgs:\n    city: Where.\n\n    Never guess.", "Never guess."),
        ("Look.\n\nArgs:\n    city: Where.\n    Note: never guess.", "Note: never guess."),
    ],
)
def test_prose_in_or_after_a_section_is_kept(text, kept):
    assert described(text) == (f"Look.\n\n{kept}", ["Where.", None])


@pytest.mark.parametrize(
    "entry",
    [
        "city - A well-known one: Lagos.",
        "city -- A well-known one: Lagos.",
        "city (str) \u2013 A well-known one: Lagos.",
        "- `city`: A well-known one: Lagos.",
        "**city** - A well-known one: Lagos.",
        "city (dict(a: b)): A well-known one: Lagos.",
        "city: A\n    well-known one: Lagos.",
    ],
)
def test_an_entry_is_read_as_people_type_it(entry):
    assert described(f"Look.\n\nArgs:\n    {entry}") == ("Look.", ["A well-known one: Lagos.", None])


class Service:
    """Serves."""

    def weather(self, city):
        """Look.

        Args:
            city: Where.
        """

    __call__ = weather

    @classmethod
    def shared(cls, city):
        """Look.

        :param city: Where.
        """


class Middle(Service):
    pass


class Override(Middle):
    @tool(idempotent=True)
    def weather(self, city): ...

    def __call__(self, city): ...

    @classmethod
    def shared(cls, city): ...


@pytest.mark.parametrize(
    "function", [Override().weather, Override(), Override.shared, tool(Override().shared)]
)
def test_an_override_inherits_its_docstring(function):
    made = as_tool(function)
    assert (made.description, made.parameters["properties"]["city"]["description"]) == ("Look.", "Where.")


def test_pythons_own_docstrings_are_not_inherited():
    class Cache(dict):
        def get(self, key): ...

    assert as_tool(Cache().get).description == ""


def test_an_inherited_field_keeps_its_description():
    @dataclass
    class Place:
        """Attributes:
        city: Where.
        """

        city: str

    @dataclass
    class Stop(Place):
        days: int

    def visit(stop: Stop): ...

    assert as_tool(visit).parameters["properties"]["stop"]["properties"]["city"]["description"] == "Where."
