"""Runs a steady mixed load, and checks that the server keeps up within its memory. Usage: soak.py BINARY [MINUTES]"""

import itertools
import random
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from harness import MEMORY_LIMIT_MB, Server, expect, get, memory_mb, percentile, running, send
from ingest import deliver
from queries import AGENT_SESSIONS, paths
from workload import MONTH, SECOND, Request, agent_requests, small_requests

LIVE_RATE, AGENT_RATE, BACKFILL_RATE = 1000, 200, 3000
REPORTS = 6
SLOWEST_READS_SHOWN = 5
SECONDS_BETWEEN_READS = 0.5
MAX_LAG_SECONDS = 30


class Soak:
    def __init__(self, server: Server, seconds: int) -> None:
        self.server, self.seconds, self.began = server, seconds, time.monotonic()
        self.stop = threading.Event()
        self.samples: defaultdict[str, list[float]] = defaultdict(list)
        self.peaks: defaultdict[str, float] = defaultdict(float)

    def note(self, name: str, value: float) -> None:
        self.samples[name].append(value)
        self.peaks[name] = max(self.peaks[name], value)

    def send_at(self, rate: int, requests: Iterable[Request], connections: int) -> None:
        def paced() -> Iterator[Request]:
            spans = 0
            for request in requests:
                if self.stop.wait(self.began + spans / rate - time.monotonic()):
                    return
                spans += request.spans
                self.note("spans", request.spans)
                yield request

        self.note("refusals", send(self.server.port, paced(), connections)[503])

    def read(self, trace_ids: list[str]) -> None:
        reads = list(paths(self.server, trace_ids).items())
        while not self.stop.wait(SECONDS_BETWEEN_READS):
            name, next_path = random.choice(reads)
            path, began = next_path(), time.monotonic()
            self.server.read(path)
            milliseconds = (time.monotonic() - began) * 1000
            self.note("read", milliseconds)
            self.note(f"read {name}", milliseconds)

    def erase(self) -> None:
        for user in itertools.count():
            if self.stop.wait(self.seconds / REPORTS * (1 if user else 0.5)):
                return
            began = time.monotonic()
            status, answer = get(self.server.port, f"/api/v1/users/user{user}?project=erasing", method="DELETE")
            expect(status == 200, f"an erasure got {status}: {answer!r}")
            self.note("erasure", time.monotonic() - began)

    def watch(self) -> None:
        for tick in itertools.takewhile(lambda _: not self.stop.wait(0.2), itertools.count()):
            self.note("memory", memory_mb(self.server.process.pid))
            if tick % 25 == 0:
                self.note("lag", self.server.metric("spanledger_settle_lag_seconds"))
                self.note("parts", int(self.server.ask_engine("SELECT count() FROM system.parts WHERE active")))

    def report(self) -> None:
        interval = self.seconds / REPORTS
        for number in range(1, REPORTS + 1):
            cpu_before = self.server.cpu_seconds()
            if self.stop.wait(self.began + number * interval - time.monotonic()):
                return
            samples, self.samples = self.samples, defaultdict(list)
            cores = (self.server.cpu_seconds() - cpu_before) / interval
            print(
                f"minute {number * interval / 60:g}: {sum(samples['spans']) / interval:.0f} spans/s on "
                f"{cores:.2f} cores; lag at most {max(samples['lag']):.1f} s; "
                f"parts at most {max(samples['parts']):.0f}; memory p50 {percentile(samples['memory'], 0.5):.0f} MB, "
                f"at most {max(samples['memory']):.0f}; reads p50 {percentile(samples['read'], 0.5):.0f} ms, "
                f"p95 {percentile(samples['read'], 0.95):.0f}; erasure {max(samples['erasure'], default=0):.1f} s",
                flush=True,
            )
            medians = {name: percentile(times, 0.5) for name, times in samples.items() if name.startswith("read ")}
            for name in sorted(medians, key=medians.__getitem__, reverse=True)[:SLOWEST_READS_SHOWN]:
                print(f"  {name}: p50 {medians[name]:.0f} ms", flush=True)


def agent_traffic() -> Iterator[Request]:
    for seed in itertools.count(2):
        yield from agent_requests("flat", 2, 3, time.time_ns() - 60 * SECOND, seed)


def main(binary: str, seconds: int) -> None:
    with running(binary) as server, ThreadPoolExecutor(7) as pool:
        with_content = agent_requests("flat", AGENT_SESSIONS, 3, time.time_ns() - MONTH // 2)
        to_erase = small_requests(20_000, time.time_ns() - MONTH, MONTH)
        deliver(server, [*with_content, *(replace(request, project="erasing") for request in to_erase)])
        soak, now = Soak(server, seconds), time.time_ns()
        live = small_requests(LIVE_RATE * seconds, now - 20 * SECOND, seconds * SECOND, 1, 48)
        backfill = small_requests(BACKFILL_RATE * seconds, now - MONTH, MONTH, 2)
        tasks = [
            pool.submit(soak.send_at, LIVE_RATE, live, 20),
            pool.submit(soak.send_at, AGENT_RATE, agent_traffic(), 2),
            pool.submit(soak.send_at, BACKFILL_RATE, backfill, 4),
            pool.submit(soak.read, [trace_id for request in with_content for trace_id in request.trace_ids]),
            pool.submit(soak.erase),
            pool.submit(soak.watch),
        ]
        for task in tasks:
            task.add_done_callback(lambda ended: soak.stop.set() if ended.exception() else None)
        try:
            soak.report()
        finally:
            soak.stop.set()
        for task in tasks:
            task.result()
        print(f"requests that were told to come back: {sum(soak.samples['refusals']):.0f}")
        expect(soak.peaks["memory"] <= MEMORY_LIMIT_MB, f"memory reached {soak.peaks['memory']:.0f} MB")
        expect(soak.peaks["lag"] <= MAX_LAG_SECONDS, f"settling fell {soak.peaks['lag']:.0f} s behind")


if __name__ == "__main__":
    main(sys.argv[1], 60 * int(sys.argv[2]) if sys.argv[2:] else 3600)
