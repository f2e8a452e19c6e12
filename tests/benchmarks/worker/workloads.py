"""The workloads that every driver runs. An agent is built once, and each run is a new conversation."""

import time

PROMPT = "Fetch the entries, then report."
KILOBYTE = ("seven plain words make up this text. " * 28)[:1018]  # 1,024 with a result's marker


class Client:
    def __init__(self, driver, url):
        self.driver = driver
        self.url = url


class Errand:
    """A run of `replies` replies with `width` calls each, and an answer that is streamed if it has `chunks`.

    Each call blocks for `sleep_s`, and its result ends in `filler`. Other keywords go to the driver.
    """

    def __init__(self, client, replies=0, *, width=1, chunks=0, tools=1, filler="", **keywords):
        self.calls, self.sleep_s = [], 0
        self.wanted_calls = list(range(replies * width))
        pieces = [*(f"t{index} " for index in range(1, chunks)), f"found {replies * width}"]
        self.wanted = pieces if chunks else pieces[0]

        def lookup(number: int, why: str) -> str:
            """Fetch one entry by its number.

            Args:
                number: Which entry it is.
                why: The reason for fetching it.
            """
            self.calls.append(number)
            if self.sleep_s:
                time.sleep(self.sleep_s)
            return self.result(number, filler)

        build = client.driver.build_stream if chunks else client.driver.build
        model = f"script-{replies}-{width}-{len(pieces)}"
        self.ask = build(
            client.url, model, [lookup, *map(_idle_tool, range(1, tools))], replies + 1, **keywords
        )
        self.streamed = bool(chunks)

    def result(self, number, filler):
        return f"<{number}>{filler}"

    def run(self):
        return list(self.ask(PROMPT)) if self.streamed else self.ask(PROMPT)

    def check(self, answer):
        if self.streamed:
            answer = [piece for piece in answer if piece]
        if answer != self.wanted or sorted(self.calls) != self.wanted_calls:
            raise AssertionError(f"wrong answer {answer!r:.200}, or wrong calls {self.calls!r:.200}")
        self.calls.clear()

    def warm_up(self, times=1):
        for _ in range(times):
            self.check(self.run())
        return self


def _idle_tool(index):
    def search(words: str, count: int) -> str:
        """Search one archive for matching items.

        Args:
            words: What to search for.
            count: How many items to give at most.
        """
        raise AssertionError("the model never asks for this tool")

    search.__name__ = search.__qualname__ = f"search_{index:03}"
    return search


def cold(client, meter):
    """One tool, one call and the answer. The figure is the whole process, which its parent measures."""
    return meter.once(Errand(client, 1))


def short(client, meter):
    return meter.median(Errand(client, 9, tools=10).warm_up(2), 40, per=10)


def long(client, meter):
    Errand(client, 2, tools=10).warm_up()
    return meter.median(Errand(client, 199, tools=10, filler=KILOBYTE), 5, per=200)


def stream(client, meter):
    Errand(client, chunks=20).warm_up()
    return meter.median(Errand(client, chunks=5000), 9, per=5000)


def parallel(client, meter):
    errand = Errand(client, 1, width=32).warm_up()
    errand.sleep_s = 0.1
    return meter.median(errand, 5, within_s=0.5)


WORKLOADS = {
    "cold": cold,
    "cold-source": cold,
    "short": short,
    "long": long,
    "stream": stream,
    "parallel": parallel,
}
