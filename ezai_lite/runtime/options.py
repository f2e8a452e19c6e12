"""What the caller says about one invocation, as opposed to the agent."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.stop import Flag
from ..journal.state import RunState
from .definition import Hook, checked, checked_budgets, functions
from .limits import Limits

if TYPE_CHECKING:
    from ..store.budgets import Budget


class Caller:
    """Who a run is for. It is stored with the run's start, and its delegates share it."""

    def __init__(self, session_id: str | None, user_id: str | None, trigger: str) -> None:
        self.session_id = to_id("session_id", session_id)
        self.user_id = to_id("user_id", user_id)
        self.trigger = to_id("trigger", trigger)


class Options:
    """The keywords that `run`, `stream` and `resume` share. `nested` streams the delegates' events too."""

    def __init__(
        self,
        deps: Any = None,
        limits: Limits | None = None,
        budgets: Iterable[Budget] = (),
        hooks: Iterable[Hook] = (),
        cancel: Flag | None = None,
        *,
        streaming: bool = False,
        nested: bool = False,
    ) -> None:
        if cancel is not None and not hasattr(cancel, "is_set"):
            raise ConfigError(f"cancel takes a threading.Event, not {type(cancel).__name__}")
        self.deps = deps
        self.limits: dict[str, Any] = {} if limits is None else checked("limits", limits, Limits).given
        self.budgets = checked_budgets(budgets)
        self.hooks = functions("hooks", hooks)
        self.cancel = cancel
        self.streaming = streaming
        self.nested = nested

    @property
    def lasting_limits(self) -> dict[str, Any]:
        """Those that stay with the run when it is resumed."""
        return {name: value for name, value in self.limits.items() if name != "timeout_s"}

    def with_deps(self, deps: Any) -> Options:
        return Options(deps, Limits(**self.limits), self.budgets, self.hooks, self.cancel)

    def under(self, state: RunState) -> Options:
        """With that stored run's own limits and budgets, for a new run that continues its work."""
        from ..store.budgets import Budget

        budgets = [Budget(**terms) for terms in state.budgets]
        return Options(self.deps, Limits(**{**state.limits, **self.limits}), budgets, self.hooks, self.cancel)
