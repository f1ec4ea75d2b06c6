"""Measures ingest: throughput, disk, memory and latency. Usage: ingest.py BINARY [MEASURE...]"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import otlp
from harness import (
    MEGABYTE,
    Server,
    children,
    cpu_seconds,
    disk_mb,
    get,
    memory_mb,
    percentile,
    running,
    seconds,
    send,
    wait_until,
)
from workload import MONTH, SECOND, SHAPES, SPANS_PER_TRACE, Request, agent_requests, small_requests

CONNECTIONS = 8
# Parts that were merged away linger for a few seconds.
SECONDS_UNTIL_TIDY = 20
TABLE_SIZES = """SELECT table, round(sum(bytes_on_disk) / 1e6, 1) AS size FROM system.parts WHERE active
    GROUP BY table HAVING size > 0 ORDER BY size DESC"""


def an_hour_ago() -> int:
    return time.time_ns() - 3600 * SECOND


def deliver(server: Server, requests: list[Request], connections: int = CONNECTIONS) -> None:
    send(server.port, requests, connections)
    server.wait_until_settled()


def load(binary: str, name: str, requests: list[Request]) -> float:
    """Returns the megabytes on disk."""
    with running(binary) as server:
        empty = disk_mb(server.folder)
        elapsed = seconds(partial(deliver, server, requests))
        server_cpu, engine_cpu = cpu_seconds(server.process.pid), cpu_seconds(children(server.process.pid)[0])
        server.check_totals(requests)
        time.sleep(SECONDS_UNTIL_TIDY)
        spans, sent = (
            sum(request.spans for request in requests),
            sum(len(request.body) for request in requests) / MEGABYTE,
        )
        stored = disk_mb(server.folder) - empty
        peak, after, code = (memory_mb(server.process.pid, measure) for measure in ("VmHWM", "VmRSS", "RssFile"))
        tables = server.ask_engine(TABLE_SIZES).replace("\t", " ").replace("\n", ", ")
        print(
            f"{name}: {spans} spans, {sent:.0f} MB, settled in {elapsed:.2f} s = {spans / elapsed:.0f} spans/s; "
            f"CPU {server_cpu:.1f} s server, {engine_cpu:.1f} s engine; disk {stored:.2f} MB = 1/{sent / stored:.1f}; "
            f"memory {peak:.0f} MB at peak, {after:.0f} MB after, of which {code:.0f} MB is code\n  MB: {tables}"
        )
        return stored


def agent(binary: str) -> None:
    for shape in SHAPES:
        load(binary, f"agent, {shape}", agent_requests(shape, 208, 3, an_hour_ago()))


def long_sessions(binary: str) -> None:
    short, long = (
        load(binary, f"{turns} turns", agent_requests("flat", 20, turns, an_hour_ago(), traces_per_request=1))
        for turns in (3, 30)
    )
    print(f"sessions 10 times as long take {long / short:.1f} times the disk")


def small(binary: str) -> None:
    load(binary, "small", list(small_requests(500_000, an_hour_ago(), 3000 * SECOND)))


def backfill(binary: str) -> None:
    """Small spans over 30 days, into a store that has as many there already."""
    first, second = (list(small_requests(500_000, time.time_ns() - MONTH, MONTH, seed)) for seed in (1, 2))
    with running(binary) as server:
        deliver(server, first)
        time.sleep(SECONDS_UNTIL_TIDY)
        cpu_before, spans = server.cpu_seconds(), sum(request.spans for request in second)
        elapsed = seconds(partial(deliver, server, second))
        print(f"backfill: {spans / elapsed:.0f} spans/s; CPU {server.cpu_seconds() - cpu_before:.1f} s")
        server.check_totals(first + second)


def senders(binary: str) -> None:
    """Each sends a trace of 16 small spans every second, on a connection of its own."""
    count, rounds = 200, 30
    requests = list(
        small_requests(count * rounds * SPANS_PER_TRACE, time.time_ns(), rounds * SECOND, 1, SPANS_PER_TRACE)
    )
    with running(binary) as server, ThreadPoolExecutor(count) as pool:
        cpu_before, began = server.cpu_seconds(), time.monotonic()
        waits: list[float] = []

        def paced(sender: int) -> Iterator[Request]:
            for position in range(sender, len(requests), count):
                time.sleep(max(0.0, began + position / count - time.monotonic()))
                sent = time.monotonic()
                yield requests[position]
                waits.append((time.monotonic() - sent) * 1000)

        list(pool.map(lambda sender: send(server.port, paced(sender), 1), range(count)))
        cores = (server.cpu_seconds() - cpu_before) / (time.monotonic() - began)
        print(
            f"{count} senders: {cores:.2f} cores; acknowledgement p50 {percentile(waits, 0.5):.0f} ms, "
            f"p95 {percentile(waits, 0.95):.0f} ms"
        )
        server.check_totals(requests)


def idle(binary: str) -> None:
    began = time.monotonic()
    with running(binary) as server:
        print(f"start to ready, with a new folder: {time.monotonic() - began:.2f} s")
        time.sleep(5)
        processes = [server.process.pid, *children(server.process.pid)]
        before = sum(map(cpu_seconds, processes))
        time.sleep(20)
        share = (sum(map(cpu_seconds, processes)) - before) / 20
        print(f"idle: {memory_mb(server.process.pid):.0f} MB, {share:.1%} of a core")


def is_found(server: Server, path: str) -> bool:
    return get(server.port, path)[0] == 200


def latency(binary: str) -> None:
    with running(binary) as server, ThreadPoolExecutor(16) as pool:
        attributes = otlp.span_attributes({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"})
        acknowledged = []
        for number in range(1, 301):
            span = otlp.span(
                number.to_bytes(16), number.to_bytes(8), b"", "chat", (time.time_ns(), time.time_ns()), attributes
            )
            acknowledged.append(seconds(partial(send, server.port, [Request(otlp.request([span]), 1, 0)], 1)))
        print(
            f"acknowledgement of one span: p50 {percentile(acknowledged, 0.5) * 1000:.0f} ms, "
            f"p95 {percentile(acknowledged, 0.95) * 1000:.0f} ms"
        )

        requests, waits = agent_requests("flat", 208, 3, an_hour_ago()), []
        for first in range(0, len(requests), 2):
            began = time.monotonic()
            send(server.port, requests[first : first + 2], 2)
            # Asking for the status would hurry the ledger.
            path = f"/api/v1/traces/{requests[first].trace_ids[0]}"
            waits.append(pool.submit(seconds, partial(wait_until, "a trace", partial(is_found, server, path), 0.1)))
            time.sleep(max(0.0, 0.4 - (time.monotonic() - began)))
        visible = [wait.result() for wait in waits]
        print(f"acknowledged to visible, at up to 480 agent spans/s: p95 {percentile(visible, 0.95) * 1000:.0f} ms")


MEASURES: dict[str, Callable[[str], None]] = {
    measure.__name__: measure for measure in (agent, long_sessions, small, backfill, senders, idle, latency)
}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or MEASURES:
        MEASURES[chosen](sys.argv[1])
