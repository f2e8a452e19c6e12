"""A folder that an agent works in: its files, and a shell if the user asks for one."""

from .workspace import Workspace

__all__ = ["Workspace"]
