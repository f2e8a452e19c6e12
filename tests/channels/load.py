"""A hundred conversations at once with a served agent."""

import threading
from concurrent.futures import ThreadPoolExecutor

from ezai_lite import Agent, SQLiteStore
from ezai_lite.providers import OpenAI
from tests.channels.served import Client, events, served
from tests.server import Server, chat


def converse_at_once(tmp_path, turns):
    """Check every reply, whole and streamed in turn, and give each stored session's length."""

    def count(request):
        """Answer with the last message, and with how many of its session's came before, all in order."""
        texts = [message["content"] for message in request.json["messages"] if message["role"] == "user"]
        session = texts[-1].split()[0]
        whole = texts == [f"{session} {turn}" for turn in range(len(texts))]
        model.requests.clear()
        return chat(f"{texts[-1]} of {len(texts)}" if whole else "damaged")

    def converse(session):
        with Client(server.url) as client:
            together.wait(60)
            for turn in range(turns):
                response = client.chat(f"{session} {turn}", session_id=session, stream=bool(turn % 2))
                reply = events(response)[-1] if turn % 2 else response.json()
                assert reply.get("output") == f"{session} {turn} of {turn + 1}", reply

    sessions, together = [f"s{number}" for number in range(100)], threading.Barrier(100)
    with Server(then=count) as model, SQLiteStore(tmp_path / "store.db") as store:
        agent = Agent(model="m", provider=OpenAI(base_url=model.url), store=store)
        with served(agent) as server, ThreadPoolExecutor(100) as pool:
            list(pool.map(converse, sessions))
        return [len(store.session(session).messages) for session in sessions]
