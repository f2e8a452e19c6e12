"""What a tool, or a function that writes instructions, may know of its run."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .errors import ConfigError
from .stop import Stop

if TYPE_CHECKING:
    import typing_extensions  # checkers bring their own copy; it is never imported when the program runs

    Deps = typing_extensions.TypeVar("Deps", default=Any, covariant=True)
else:
    Deps = TypeVar("Deps", covariant=True)


class RunContext(Generic[Deps]):
    """Annotate a tool's parameter with this class to receive it; the model never sees that parameter.

    `RunContext[YourDeps]` tells a type checker what `deps` is. `idempotency_key` names one call and stays
    the same across resumes. `memory` is the user's memory, or `None` without a store and a `user_id`. Every
    field is optional, so a test can make one directly.
    """

    def __init__(
        self,
        *,
        deps: Any = None,
        run_id: str = "",
        parent_run_id: str | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        trigger: str = "user",
        agent: str = "",
        call_id: str = "",
        idempotency_key: str = "",
        memory: MutableMapping[str, Any] | None = None,
        stop: Stop | None = None,
        callback_id: str | Callable[[], str] | None = None,
    ) -> None:
        self.deps: Deps = deps
        self.run_id = run_id
        self.parent_run_id = parent_run_id
        self.session_id = session_id
        self.user_id = user_id
        self.trigger = trigger
        self.agent = agent
        self.call_id = call_id
        self.idempotency_key = idempotency_key
        self.memory = memory
        self.stop = stop or Stop()
        self._callback_id = callback_id

    @property
    def callback_id(self) -> str:
        """A secret that lets its holder give this call its result, through `agent.deliver`.

        It needs a store.
        """
        if self._callback_id is None:
            raise ConfigError("callback_id needs a tool call in a stored run; give the agent a store")
        if not isinstance(self._callback_id, str):
            self._callback_id = self._callback_id()  # made on first use, as that costs a commit
        return self._callback_id

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for this call any more. A slow tool should look now and then."""
        return self.stop.due

    @property
    def remaining_s(self) -> float | None:
        """Seconds until the nearer of the tool's and the run's time limits, or `None`."""
        return self.stop.remaining_s

    def __repr__(self) -> str:
        return f"RunContext(run_id={self.run_id!r}, agent={self.agent!r}, call_id={self.call_id!r})"
