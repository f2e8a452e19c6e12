"""The loop that one would write on a default `requests.Session`: no validation, retries or events."""

import json
import threading

import requests

JSON_TYPES = {str: "string", int: "integer"}


class Loop:
    def __init__(self, url, model, tools, turns):
        self.session = requests.Session()
        self.url = f"{url}/chat/completions"
        self.model, self.turns = model, turns
        self.tools = {tool.__name__: tool for tool in tools}
        self.schemas = [{"type": "function", "function": describe(tool)} for tool in tools]

    def post(self, messages, **options):
        body = json.dumps({"model": self.model, "messages": messages, "tools": self.schemas, **options})
        headers = {"Content-Type": "application/json", "Authorization": "Bearer none"}
        response = self.session.post(self.url, body.encode(), headers=headers, timeout=60, **options)
        response.raise_for_status()
        return response

    def answer(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        for _ in range(self.turns):
            reply = json.loads(self.post(messages).content)["choices"][0]["message"]
            if "tool_calls" not in reply:
                return reply["content"]
            messages += [reply, *self.call_all(reply["tool_calls"])]
        raise RuntimeError("out of turns")

    def call_all(self, calls):
        results = [{"role": "tool", "tool_call_id": call["id"]} for call in calls]
        if len(calls) == 1:
            self.call(calls[0], results[0])
            return results
        threads = [threading.Thread(target=self.call, args=pair) for pair in zip(calls, results)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        return results

    def call(self, call, result):
        function = call["function"]
        result["content"] = self.tools[function["name"]](**json.loads(function["arguments"]))

    def pieces(self, prompt):
        for line in self.post([{"role": "user", "content": prompt}], stream=True).iter_lines():
            if line and line != b"data: [DONE]" and (choices := json.loads(line[6:].decode())["choices"]):
                yield choices[0]["delta"].get("content")


def describe(tool):
    types = {name: kind for name, kind in tool.__annotations__.items() if name != "return"}
    properties = {name: {"type": JSON_TYPES[kind]} for name, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}


def build(*script):
    return Loop(*script).answer


def build_stream(*script):
    return Loop(*script).pieces
