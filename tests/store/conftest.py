import pytest

from ezai_lite import SQLiteStore


@pytest.fixture
def memory():
    """A store for what does not depend on the back end."""
    return SQLiteStore(":memory:")
