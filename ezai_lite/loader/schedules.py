"""The files in `schedules/`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import keys
from .folder import YAML, Folder, stem
from .forms import lacks, read_form

if TYPE_CHECKING:
    from ..schedules import Schedule


def read_schedules(folder: Folder) -> list[Schedule]:
    """A file holds one schedule, named after the file by default, or a list of them."""
    faults = folder.faults
    schedules = []
    places: dict[str, str] = {}
    for path in folder.files(YAML):
        from ..schedules import Cron, Schedule

        for entry in read_form(path, keys.SCHEDULES, faults).value:
            given, before = {"name": stem(path), **entry.plain()}, len(faults.found)
            if (first := places.setdefault(given["name"], entry.where)) is not entry.where:
                faults.add(entry.where, f"{first} has a schedule {given['name']!r:.80} too; rename one")
            for key, arguments in (
                ("cron", [given.get("cron")]),
                ("timezone", ["@daily", given.get("timezone")]),
            ):
                if key in entry.value:  # tried one by one, so that each fault has its own line
                    with faults.at(entry.value[key].where):
                        Cron(*arguments)
            if not lacks(entry, "cron input", faults) and len(faults.found) == before:
                with faults.at(entry.where):
                    schedules.append(Schedule(**given))
    return schedules
