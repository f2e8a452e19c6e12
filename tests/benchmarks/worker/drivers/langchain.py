from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def _graph(url, model, tools, turns):
    chat = ChatOpenAI(model=model, api_key="none", base_url=url, use_responses_api=False)
    return create_agent(model=chat, tools=tools).with_config(recursion_limit=2 * turns)  # two nodes a turn


def build(*script):
    graph = _graph(*script)
    return lambda prompt: graph.invoke({"messages": prompt})["messages"][-1].content


def build_stream(*script):
    graph = _graph(*script)
    return lambda prompt: (
        piece.content for piece, _ in graph.stream({"messages": prompt}, stream_mode="messages")
    )
