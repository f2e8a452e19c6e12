"""Large SQLite stores, written by real runs.

The runs journal into memory, and each log then goes to the file in one commit: the same rows as they would
have written there, without minutes of waiting for the disk. A file is made once and then copied.
"""

import contextlib
import fcntl
import os
from collections import defaultdict

from ezai_lite import Agent, Compaction, ContextBuilder, SQLiteStore, Store
from ezai_lite.testing import ScriptedProvider, call

RUN_MESSAGES = 20  # a question, a reply with 17 calls, their results and the answer
SUMMARY_EVERY = 5  # runs
SINCE_SUMMARY = SUMMARY_EVERY * RUN_MESSAGES  # the last summary takes the place of its run's question


class Counting(SQLiteStore):
    commits = 0

    def append(self, *arguments):
        self.commits += 1
        super().append(*arguments)

    def put(self, *arguments):
        self.commits += 1
        super().put(*arguments)


def flush(file):
    """As far as the store's commits go, which on macOS is further than fsync."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        fcntl.fcntl(file, fcntl.F_FULLFSYNC)
    else:
        os.fsync(file)


class Draft(Store):
    erase = put = None  # these runs need none

    def __init__(self):
        self.logs, self.puts = defaultdict(list), defaultdict(dict)

    def claim(self, name):
        return contextlib.nullcontext()

    def append(self, log, position, records, puts=()):
        self.logs[log] += records
        self.puts[log].update({put[:2]: put for put in puts})

    def read(self, log, start=0, stop=None):
        return self.logs[log][start:stop]

    def items(self, space, prefix=""):
        return []  # a run asks only whether a value is there, and writes it again if not

    def size(self, log):
        return len(self.logs[log])


def many_sessions(messages):
    return _filled(f"sessions-{messages}.db", messages, lambda index: (f"chat-{index}", False))


def one_session(messages):
    return _filled(f"session-{messages}.db", messages, lambda index: ("chat", index % SUMMARY_EVERY == 0))


def _filled(path, messages, plan):
    """`plan` gives each run's session, and whether the run compacts it."""
    if os.path.exists(path):
        return path
    draft = Draft()
    plain = Agent(provider=ScriptedProvider(_reply), tools=[note], parallel_tools=False, store=draft)
    compacting = plain.replace(context=ContextBuilder(compaction=Compaction(at_tokens=1)))
    for session_id, compacts in map(plan, range(messages // RUN_MESSAGES)):
        (compacting if compacts else plain).run("Take these notes.", session_id=session_id)
        plain.provider.requests.clear()
    with SQLiteStore(path) as store:
        for log, records in draft.logs.items():
            store.append(log, 0, records, list(draft.puts[log].values()))
    return path


def note(number: int) -> str:
    """Take one note."""
    return f"Note {number} was taken, and it will be kept for as long as this conversation is."


def _reply(request):
    if request.tools and request.messages[-1].role == "user":
        return [call("note", number=number) for number in range(RUN_MESSAGES - 3)]
    return "The notes were taken."
