"""Writing agent directories for tests."""

import textwrap

import pytest

from ezai_lite import ConfigError
from ezai_lite.loader import load_directory

REFUND = '''
    from ezai_lite import tool

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        return f"refunded {order}"
'''
SKILL = "---\nname: {0}\ndescription: About {0}.\n---\nHow to do {0}.\n"


def write(folder, files):
    """`files` maps relative paths to bytes, or to text that may be indented."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(data)
    return folder


def faults(folder, files, **options):
    """The lines of the error that loading these files raises, with `/` in paths."""
    with pytest.raises(ConfigError) as caught:
        load_directory(write(folder, files), **options)
    return str(caught.value).replace("\\", "/").splitlines()


def names(agent):
    return [tool.name for tool in agent.tools]


def tree(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
