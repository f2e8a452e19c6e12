"""What runs in the measured process. It is copied out, so it imports nothing from `tests`.

On a cold start's path it imports only modules built into the interpreter: anything more would be a head start
for the drivers that need it too.
"""

import sys

from . import workloads
from .meter import Meter, peak_bytes


def main():
    name, workload, size, mode, url = sys.argv[1:]
    driver = __import__(f"drivers.{name.replace('-', '_')}", globals(), fromlist=["build"], level=1)
    meter, jobs = Meter(mode), workloads.WORKLOADS
    if workload not in jobs:
        from .growth import WORKLOADS as jobs
    if workload not in jobs:  # only now, since the first release cannot import these
        from .batches import WORKLOADS as jobs
    figures = jobs[workload](workloads.Client(driver, url), meter, *[int(size)] if size else [])
    meter.print_profile()
    print(f"\n{ {**figures, 'peak_bytes': peak_bytes()} }")
