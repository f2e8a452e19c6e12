"""Testing agents with no key: script the model, or replay traffic that was recorded from a real one."""

from typing import TYPE_CHECKING

from ..core.exports import lazy_exports
from .scripted import ScriptedProvider, call

if TYPE_CHECKING:
    from .recording import record, replay
    from .store_contract import StoreContract
else:
    __getattr__ = lazy_exports(__name__, {".recording": "record replay", ".store_contract": "StoreContract"})

__all__ = ["ScriptedProvider", "StoreContract", "call", "record", "replay"]
