"""Runs started by the clock."""

from .cron import Cron
from .schedule import Schedule
from .scheduler import Scheduler

__all__ = ["Cron", "Schedule", "Scheduler"]
