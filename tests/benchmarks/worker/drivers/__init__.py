"""Each driver imports what its own quick start does, and keeps its defaults but for the turn limit.

`build(url, model, tools, turns)` gives a function from a prompt to the answer of a new conversation.
`build_stream` is the same, for the pieces of the answer.
"""
