"""The route that gives a waiting call its result. The callback id is the sender's only credential.

So nothing that we write may show that id. The sender learns nothing of the run, and has no say in its deps.
"""

from __future__ import annotations

import re
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError, EzaiError, RunConflict
from ..core.log import log
from .exchange import Rejected, Request, Response
from .jobs import store_of
from .policy import Policy

if TYPE_CHECKING:
    from ..agent import Agent

PATH = "/callbacks"

# Whatever follows the route's name, and an id that was sent to some other address by mistake.
_SECRETS = re.compile(r"(?<=/callbacks/)[^\s'\"]+|[0-9a-f]{32}-[\w-]+")


def hide_ids(text: str) -> str:
    return _SECRETS.sub("[hidden]", text)


def deliver(agent: Agent, policy: Policy, request: Request, value: Any, held: ExitStack) -> Response:
    """Store the result and answer at once, as webhooks expect. The run goes on meanwhile, keeping `held`."""
    callback_id = request.path[len(PATH) + 1 :] or request.bearer
    store_of(agent, 404, "no call can wait")
    try:
        agent.deliver(callback_id, value, resume=False)
    except ConfigError:  # its words may name another agent's run
        raise Rejected(404, "there is no such callback id") from None
    except RunConflict:
        raise Rejected(409, "the call has another result already, or nobody waits for it any more") from None
    stop = held.enter_context(request.activity.track())
    controls = {"cancel": stop, **request.controls} if request.behind_gateway else {"cancel": stop}
    kept = held.pop_all()

    def go_on() -> None:
        with kept:
            try:
                agent.deliver(callback_id, value, deps_for=policy.deps_for, **controls)
            except Exception as error:
                is_ours = isinstance(error, EzaiError)
                log.error("a delivery is stored, but its run did not finish: %s", error, exc_info=not is_ours)

    if request.behind_gateway:  # a serverless function is frozen once it has answered
        go_on()
    else:
        from .relay import in_thread

        in_thread(go_on)
    return Response({"status": "accepted"}, 202)


def read_value(request: Request) -> Any:
    """JSON if the body is that or says so, and otherwise its text."""
    try:
        return request.json_value()
    except Rejected as rejected:
        if rejected.status != 400 or "json" in request.header("Content-Type").lower():
            raise
    try:
        return request.body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Rejected(400, "the body is neither JSON nor text in UTF-8") from None
