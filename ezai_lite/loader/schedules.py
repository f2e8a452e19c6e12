"""The files in `schedules/`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from . import keys
from .faults import Faults
from .folder import YAML, Folder, stem
from .forms import Entry, expand, lacks, read_form
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..schedules import Schedule


def read_schedules(folder: Folder, toolbox: Toolbox, *, deliveries: bool) -> list[Schedule]:
    """A file holds one schedule, named after the file by default, or a list of them.

    Without `deliveries`, a `deliver` URL is left out, so that its variable need not be set.
    """
    faults = folder.faults
    schedules = []
    places: dict[str, str] = {}
    for path in folder.files(YAML):
        from ..schedules import Schedule

        for entry in read_form(path, keys.SCHEDULES, faults).value:
            given, before = {"name": stem(path), **entry.plain()}, len(faults.found)
            if (first := places.setdefault(given["name"], entry.where)) is not entry.where:
                faults.add(entry.where, f"{first} has a schedule {given['name']!r:.80} too; rename one")
            _check_times(entry, faults)
            if "deliver" in given:
                given["deliver"] = _destination(entry.value["deliver"], toolbox, deliveries)
            if not lacks(entry, "cron input", faults) and len(faults.found) == before:
                with faults.at(entry.where):
                    schedules.append(Schedule(**given))
    return schedules


def _check_times(entry: Entry, faults: Faults) -> None:
    """The cron and the zone are tried apart, so that each fault has its own line."""
    from ..schedules import Cron

    if cron := entry.value.get("cron"):
        with faults.at(cron.where):
            Cron(cron.value)
    if zone := entry.value.get("timezone"):
        with faults.at(zone.where):
            Cron("@daily", zone.value)
            if zone.value in ("EST", "MST"):
                problem = "has no summer time; for a place's clock, use a name such as 'America/New_York'"
                faults.warn(zone.where, f"the zone {zone.value} {problem}")


def _destination(entry: Entry, toolbox: Toolbox, deliveries: bool) -> Any:
    from ..schedules.delivery import check_destination

    if re.fullmatch(r"[\w-]+\.\w+", entry.value.strip()):
        return toolbox.find(entry)
    url = expand(entry.value, entry.where, toolbox.faults) if deliveries else None
    if url is not None:
        with toolbox.faults.at(entry.where):
            return check_destination(url)
    return None
