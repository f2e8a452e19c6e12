import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import ConfigError
from ezai_lite.skills import Skill, parse_skill

CLEAN = "---\nname: refunds\ndescription: Use for refunds.\n---\n\n# Steps\n\n---\nAsk först.\n"


def parse(front):
    return parse_skill(f"---\n{front}\n---\nBody", "skills/refunds.md")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n \n" + CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("name: ", "Name:\t").replace("description", "Description"),
        CLEAN.replace(": ", ":"),
        CLEAN.replace(" ", "\u00a0", 4),
        CLEAN.replace("description: ", "description:"),
        CLEAN.replace("name: refunds\n", ""),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_skill(text):
    assert parse_skill(text, "refunds.md") == Skill(
        "refunds", "Use for refunds.", "# Steps\n\n---\nAsk först."
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Use for refunds: full or partial", None),
        ("Use when:", None),
        ("[beta] Refunds", None),
        ('"Refund" or "return": both', None),
        ("**Always** use this", None),
        ('"Refund" or "return"', None),
        ("`refund` requests", None),
        ("Use for ticket #12 and later", None),
        ("1.10", None),
        ("yes", None),
        ("Refunds # a comment", "Refunds"),
        ("Refunds: all # a comment", "Refunds: all"),
        ("'The user's refunds'", "The user's refunds"),
        ("Use for: refunds\n  and: returns", "Use for: refunds and: returns"),
        ("Refunds\n  for ticket #12 too", "Refunds for ticket #12 too"),
        ("\n  Use for: refunds", "Use for: refunds"),
        ('"Say \\"hi\\": now"', 'Say "hi": now'),
        ("|\n  One: two\n  Three", "One: two\nThree"),
        (">-\n  One\n  two", "One two"),
    ],
)
@pytest.mark.parametrize("other", ["", "\nargument-hint: [id] then a reason", "\nmetadata:\n\tby: a: b"])
def test_a_description_is_whole_however_it_is_typed(typed, meant, other):
    skill = parse(f"name: refunds\ndescription: {typed}{other}")
    assert (skill.name, skill.description, skill.body) == ("refunds", meant or typed, "Body")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Only Markdown", "no front matter"),
        ("", "no front matter"),
        ("---\nname: a\nBody", "never ends"),
        ("---\n---\n", "needs a description"),
        ("---\nname: a\ndescription:\n---\n", "needs a description"),
        ("---\ndescription: a\ndescription: b\n---\n", ":3: 'description' is given twice"),
        ("---\nname: [open\ndescription: b\n---\n", ":2: not valid YAML"),
        ("---\ndescription: one\nand a stray line\n---\n", ":3: not valid YAML"),
        ("---\ndescription: !!python/name:builtins.len\n---\n", "not allowed"),
        ('---\nname: "a\\e[2J"\ndescription: b\n---\n', "one line of text"),
        ("---\ndescription: a\x00\n---\n", ":2: it holds the control character"),
        ("---\nx: " + "[" * 500 + "\n---\n", "limit of 64"),
        (CLEAN + "x" * 1_000_000, "limit of 1,000,000"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_file_beyond_recovery_is_named_with_the_cause(text, message):
    with pytest.raises(ConfigError, match=f"^skills/a.md.*{message}"):
        parse_skill(text, "skills/a.md")


@pytest.mark.parametrize("origin", ["a/refunds.md", "a\\refunds\\SKILL.md", "https://h/refunds/skill.md"])
def test_a_skill_without_a_name_takes_its_files_or_folders(origin):
    assert parse_skill("---\ndescription: d\n---\n", origin).name == "refunds"


def test_an_overlong_name_loads_with_a_warning(caplog):
    assert parse(f"name: {'n' * 65}\ndescription: d").name == "n" * 65
    assert "64 characters" in caplog.text


PIECES = [*"[]{}'\"\n\r\t\\|>#&*!\x00\u2028", "\nname: ", "\ndescription: ", ": ", "\n  ", "- ", "a", "---"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), st.booleans())
def test_any_front_matter_is_a_skill_or_a_config_error(front, described):
    try:
        skill = parse("description: " * described + front)
    except ConfigError as error:
        assert str(error).startswith("skills/refunds.md")
    else:
        assert skill.name.isprintable() and skill.description.strip()


@pytest.mark.parametrize(
    "front",
    [
        "Name: Refund Helper\nname: refunds\ndescription: Use it.",
        "name: refunds\nNAME: [a, b]\ndescription: Use it.",
        "name: refunds\nDescription: For people: a title\ndescription: Use it.",
    ],
)
def test_the_key_that_the_format_defines_wins_over_another_spelling(front):
    skill = parse_skill(f"---\n{front}\n---\n", "a.md")
    assert (skill.name, skill.description) == ("refunds", "Use it.")
