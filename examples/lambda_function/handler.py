"""An agent on AWS Lambda. docs/serverless.md says how to make its zip.

It reads OPENAI_API_KEY. AGENT_TOKEN guards HTTP requests, and DATABASE_URL keeps runs in PostgreSQL.
"""

import os
from datetime import date

from ezai_lite import Agent, Limits, PostgresStore, tool
from ezai_lite.channels import lambda_handler


@tool(idempotent=True)  # if a deadline cuts it off, the next invocation may simply run it again
def days_between(start: date, end: date) -> int:
    """The number of days from one date to another."""
    return (end - start).days


# Made once for each instance, so that warm invocations reuse its connections.
agent = Agent(
    name="calendar",
    model="openai:gpt-6-luna",
    instructions="Answer questions about dates. Use the tool rather than counting.",
    tools=[days_between],
    limits=Limits(max_usd=0.10),
    store=PostgresStore(os.environ["DATABASE_URL"]) if "DATABASE_URL" in os.environ else None,
)
handler = lambda_handler(agent, token=os.environ.get("AGENT_TOKEN"))
