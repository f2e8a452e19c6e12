"""What runs in the measured process. It is copied out, so it imports nothing from `tests`.

On a cold start's path it imports only modules built into the interpreter: anything more would be a head start
for the drivers that need it too.
"""

import sys

from . import workloads
from .meter import Meter, peak_bytes


def main():
    name, workload, size, mode, url = sys.argv[1:]
    driver, meter = _module(f"drivers.{name.replace('-', '_')}"), Meter(mode)
    # Each is imported only if needed: peers cannot import the last three, nor the first release the last two.
    modules = map(_module, ("workloads", "history", "growth", "batches"))
    job = next(module.WORKLOADS[workload] for module in modules if workload in module.WORKLOADS)
    figures = job(workloads.Client(driver, url), meter, *[int(size)] if size else [])
    meter.print_profile()
    print(f"\n{ {**figures, 'peak_bytes': peak_bytes()} }")


def _module(name):
    return __import__(name, globals(), fromlist=["__name__"], level=1)
