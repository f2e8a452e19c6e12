"""An agent that reads and writes one folder through the reference MCP filesystem server. Needs Node.js.

python examples/mcp_tools.py [FOLDER ["TASK"]]

npx fetches the server on first use. To use a copy that you have, put its command in FILESYSTEM_SERVER.
"""

import os
import shlex
import sys

from ezai_lite import Agent
from ezai_lite.mcp import Stdio, connect_all

SERVER = os.environ.get("FILESYSTEM_SERVER", "npx -y @modelcontextprotocol/server-filesystem@2026.8.31")


def main(folder: str = ".", task: str = "What is in this folder?") -> None:
    folder = os.path.abspath(folder)
    files = Stdio(
        name="files",
        command=[*shlex.split(SERVER), folder],
        tools=["list_directory", "read_text_file", "write_file"],
        needs_approval=["write_file"],
    )
    with connect_all([files]) as connection:
        agent = Agent(
            model=os.environ.get("MODEL"),
            instructions=f"You work in the folder {folder}. Look before you answer.",
            tools=connection.tools,
        )
        result = agent.run(task)
        while result.status == "paused":
            yes = [
                call.id for call in result.pending if input(f"Allow {call.name} {call.args}? [y/N] ") == "y"
            ]
            no = [call.id for call in result.pending if call.id not in yes]
            result = agent.resume(result, approve=yes, deny=no)
    print(f"[called {', '.join(call.name for call in result.calls) or 'nothing'}]")
    print(result.text)


if __name__ == "__main__":
    main(*sys.argv[1:3])
