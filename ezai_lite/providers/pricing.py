"""What a reply cost: what the vendor billed, or else the price of the model that answered."""

from __future__ import annotations

from .. import models
from ..core.completion import Completion, Request, with_cost
from ..core.log import log
from ..core.messages import Message
from ..core.usage import Usage
from ..models import Model
from .reply import Reply


def priced_completion(
    message: Message, finish: str, reply: Reply, request: Request, model: Model
) -> Completion:
    usage, cap = reply.usage or Usage(), request.settings.max_tokens
    if cap and usage.output > max(cap, 16):  # OpenAI's least cap
        log.warning(
            "%s wrote %d tokens, over its cap of %d, so a budget may be passed", model.id, usage.output, cap
        )
    model = _answering(model, reply.model_id, usage)
    completion = with_cost(Completion(message, finish, usage, reply.billed_usd, model, reply.refusal), model)
    if (
        completion.cost is None
        or reply.billed_usd is not None
        or not (reply.searches or message.hosted_calls)
    ):
        return completion
    from .hosted import fees_of

    return completion._replace(cost=completion.cost + fees_of(reply, request, model))


def _answering(asked: Model, reply_id: str | None, usage: Usage) -> Model:
    """The model to price by. Vendors serve a retired id with another model, and say so only in the reply."""
    if not isinstance(reply_id, str) or reply_id == asked.id:
        return asked
    served = models.lookup(asked.provider, reply_id)
    if served is None or not served.priced or served.cost(usage) == asked.cost(usage):
        return asked
    return served if asked == models.get(f"{asked.provider}:{asked.id}") else asked
