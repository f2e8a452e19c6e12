"""The Slack channel. It uses only the library's public names, and so is a pattern for a channel of your own.

events.py        checks a request's signature, and reads what it asks
threads.py       what the store keeps of a thread, so that nothing is lost or done twice
workers.py       chooses which threads to see to, and when
conversation.py  takes a thread's messages and clicks to the agent
posts.py         tells the thread how its runs stand
text.py, web.py  Slack's markup and its Web API
"""

from .channel import SlackChannel

__all__ = ["SlackChannel"]
