"""Times, profiles or weighs one piece of work. Checking its outcome is no part of the figure."""

import sys
import time


class Meter:
    """`mode` is `time`, `profile` or `memory`."""

    def __init__(self, mode):
        self.mode = mode
        # By CPU, as the figures are: waiting for the model or for a core would drown all else.
        self.profiler = __import__("cProfile").Profile(time.process_time) if mode == "profile" else None

    def once(self, job):
        """A job has `run()`, and `check(outcome)`, which raises if that is wrong."""
        if self.mode == "memory":
            import tracemalloc

            tracemalloc.start()
            outcome = job.run()
            figures = {"heap_bytes": tracemalloc.get_traced_memory()[1]}
            tracemalloc.stop()
        else:
            cpu, wall = time.process_time(), time.perf_counter()
            outcome = self.profiler.runcall(job.run) if self.profiler else job.run()
            figures = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
        job.check(outcome)
        return figures

    def median(self, job, most, *, per=1, within_s=1.0):
        """The medians of up to `most` repeats, or of as many as begin in time, divided by `per`."""
        deadline = time.perf_counter() + within_s
        samples = [self.once(job)]
        while len(samples) < most and time.perf_counter() < deadline:
            samples.append(self.once(job))
        return {key: value / per for key, value in medians(samples).items()}

    def print_profile(self):
        if self.profiler:
            import pstats

            pstats.Stats(self.profiler, stream=sys.stderr).sort_stats("tottime").print_stats(30)


def medians(samples):
    return {key: sorted(sample[key] for sample in samples)[len(samples) // 2] for key in samples[0]}


def peak_bytes():
    """The most resident memory that this process has had."""
    if sys.platform == "linux":  # where getrusage would report our parent's peak, if that was higher
        with open("/proc/self/status") as status:
            return 1024 * int(status.read().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
