"""JSON values that often hit the names and edges that the tests' types care about."""

from hypothesis import strategies as st

names = st.sampled_from(["a", "b", "x", "id", "name", "parts", "left", "op", "home", "1", "self", "\ud800"])
scalars = st.one_of(
    st.sampled_from(
        [None, True, False, 0, 1, 1.0, 2.5, "", "5", "[1]", "{}", "1e400", "2026-01-02", 10**400]
    ),
    st.integers(-3, 3),
    st.floats(),
    st.text(max_size=4),
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=6,
    )


json_values = nested(scalars)
