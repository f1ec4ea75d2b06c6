"""Measures ingest: throughput, disk, memory and latency. Usage: ingest.py BINARY [MEASURE...]"""

import sys
import time
from collections.abc import Callable
from functools import partial

import otlp
from harness import MEGABYTE, Server, children, cpu_seconds, disk_mb, memory_mb, percentile, running, seconds, send
from workload import SECOND, SHAPES, Request, agent_requests, small_requests

CONNECTIONS = 8
# Parts that were merged away linger for a few seconds.
SECONDS_UNTIL_TIDY = 20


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
        peak, after = memory_mb(server.process.pid, "VmHWM"), memory_mb(server.process.pid)
        print(
            f"{name}: {spans} spans, {sent:.0f} MB, settled in {elapsed:.2f} s = {spans / elapsed:.0f} spans/s; "
            f"CPU {server_cpu:.1f} s server, {engine_cpu:.1f} s engine; disk {stored:.2f} MB = 1/{sent / stored:.1f}; "
            f"memory {peak:.0f} MB at peak, {after:.0f} MB after"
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


def latency(binary: str) -> None:
    with running(binary) as server:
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

        requests, visible = agent_requests("flat", 208, 3, an_hour_ago()), []
        for first in range(0, len(requests), 2):
            began = time.monotonic()
            send(server.port, requests[first : first + 2], 2)
            visible.append(seconds(server.wait_until_settled))
            time.sleep(max(0.0, 0.4 - (time.monotonic() - began)))
        print(f"acknowledged to visible, at up to 480 agent spans/s: p95 {percentile(visible, 0.95) * 1000:.0f} ms")


MEASURES: dict[str, Callable[[str], None]] = {
    measure.__name__: measure for measure in (agent, long_sessions, small, idle, latency)
}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or MEASURES:
        MEASURES[chosen](sys.argv[1])
