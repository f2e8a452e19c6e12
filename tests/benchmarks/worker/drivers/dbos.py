"""The hand-written loop as a DBOS workflow on SQLite. Each request and each call is a step."""

from dbos import DBOS

from .by_hand import Loop


def build(*script):
    """DBOS is one to a process, so this can be called only once."""
    DBOS(config={"name": "errand", "system_database_url": "sqlite:///dbos.db", "enable_otlp": False})
    loop = Loop(*script)

    @DBOS.step()
    def ask(messages):
        return loop.post(messages).json()["choices"][0]["message"]

    @DBOS.step()
    def call(asked):
        result = {"role": "tool", "tool_call_id": asked["id"]}
        loop.call(asked, result)
        return result

    @DBOS.workflow()
    def answer(prompt):
        messages = [{"role": "user", "content": prompt}]
        while "tool_calls" in (reply := ask(messages)):
            messages += [reply, *map(call, reply["tool_calls"])]
        return reply["content"]

    DBOS.launch()
    return answer
