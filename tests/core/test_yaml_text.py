import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite import ConfigError
from ezai_lite.core.yaml_text import MAX_YAML_CHARS, parse_yaml


def read(text):
    return parse_yaml(text, "a.yaml")


def plain(node):
    if node.kind == "map":
        return {key.text: plain(value) for key, value in node.value}
    return [plain(item) for item in node.value] if node.kind == "list" else node.value


def test_every_key_and_value_has_its_line_and_repeats_are_kept():
    root = read("# note\nname: a\ntools:\n  - x\n  - y\nname: b\n")
    assert [(key.text, key.line) for key, _ in root.value] == [("name", 2), ("tools", 3), ("name", 6)]
    assert [(item.value, item.line) for item in root.value[1][1].value] == [("x", 4), ("y", 5)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0123456", 123456),
        ("1_000", 1000),
        ("1e-3", 0.001),
        ("0.70", 0.7),
        ("No", False),
        ("~", None),
        ("12:30", "12:30"),
        ("2026-13-45", "2026-13-45"),
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_scalar_has_its_meaning_and_its_spelling(text, value):
    node = read(f"key: {text}").value[0][1]
    assert (node.value, type(node.value), node.text) == (value, type(value), text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        ("---\na: '1'\nb: !!str 2\n---\n", {"a": "1", "b": "2"}),
        ("\ufeffon: 1\r\nb: |\r\n  x\r\n", {"on": 1, "b": "x\n"}),
    ],
)
def test_documents_as_people_save_them(text, value):
    assert plain(read(text)) == value


def test_merged_keys_give_way_and_are_no_repeats():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    root = read(text)
    assert plain(root) == yaml.safe_load(text)
    assert len(root.value[2][1].value) == 3


def chain(template, links):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template.replace('@', f'*a{n}')}\n" for n in range(links)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (MAX_YAML_CHARS + 1), "limit of 250,000"),
        (chain("[@, @, @, @, @, @, @, @, @]", 12), "aliases written out"),
        (chain("{<<: [@, @, @, @, @, @, @, @]}", 12), "aliases written out"),
        (f"a: &a {'x' * 100_000}\nb: [*a, *a]", "aliases written out"),
        (chain("[@]", 100), "limit of 64 levels"),
        ("[" * 100_000, "limit of 64 levels"),
        ("- " * 100_000, "limit of 64 levels"),
        ("a: &a [*a]", "a.yaml:1: .*no finished anchor"),
        ("a: 1\nb: !!python/name:builtins.len", "a.yaml:2: the tag .* not allowed"),
        ("a: 1\n---\nb: 2", "a.yaml:3: a second YAML document"),
        ("a:\n\tb: 1", "a.yaml:2: .*tab"),
        ("a: 1\nb: 'open\nc: 2\n", "a.yaml:2: "),
        ("a: 1\nb: x: y", "a.yaml:2: .*quotes"),
        ('a: "C:\\data"', "single quotes"),
        ('a: "\\UFFFFFFFF"', "out of range"),
        ("a: 1\nb: \x00", r"a.yaml:2: .*U\+0000"),
        ("a: {{name}}", "a key must be text"),
        ("<<: 1", "takes a map"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_refusal_names_the_cause(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_an_error_does_not_quote_the_line():
    with pytest.raises(ConfigError) as caught:
        read("key: sk-secret: x")
    assert "sk-secret" not in str(caught.value)
    assert caught.value.__context__ is None


def test_missing_pyyaml_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ConfigError, match="pip install pyyaml"):
        read("a: 1")


words = st.text("abc :#-'\"\né", max_size=8)
data = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
)


@given(data, st.booleans())
def test_what_pyyaml_writes_is_read_back(value, flow):
    assert plain(read(yaml.safe_dump(value, default_flow_style=flow))) == value


PIECES = [*"[]{},'\"\n\t\\|>?#%!\x00", ": ", "- ", "  ", "a", "1", "&a ", "*a", "<<", "---", "!!str ", "\\U"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_data_or_a_config_error(text):
    try:
        plain(read(text))
    except ConfigError as error:
        assert str(error).startswith("a.yaml:")
