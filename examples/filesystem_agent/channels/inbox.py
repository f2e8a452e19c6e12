"""A channel of one's own: each NAME.txt that is moved into `.ezai/inbox/` gets a NAME.reply."""

import threading
from pathlib import Path

from ezai_lite import Agent, EzaiError


class Inbox:
    name = "inbox"

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def serve(self, agent: Agent, stop: threading.Event) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        while not stop.wait(0.5):
            for letter in sorted(self.folder.glob("*.txt")):
                if not letter.with_suffix(".reply").exists():
                    letter.with_suffix(".reply").write_text(self.answer(agent, letter), "utf-8")

    def answer(self, agent: Agent, letter: Path) -> str:
        try:
            result = agent.run(letter.read_text("utf-8-sig"), trigger=self.name)
        except (EzaiError, UnicodeError) as error:
            return f"Not answered: {error}"
        return result.text or f"Run {result.run_id} waits for approval."


inbox = Inbox(Path(__file__).parent.parent / ".ezai" / "inbox")
