"""An Executor whose threads never hold up the process's exit, as ThreadPoolExecutor's would."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonExecutor(Executor):
    """One daemon thread for each call, in a copy of the submitter's context variables.

    `submit` raises RuntimeError where no thread can be started.
    """

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(
            target=contextvars.copy_context().run, args=(work,), name="ezai-tool", daemon=True
        ).start()
        return future
