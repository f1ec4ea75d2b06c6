"""Measures reads during ingest, as the store grows. Usage: queries.py BINARY [MILLIONS_OF_SPANS...]"""

import contextlib
import json
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import (
    Server,
    disk_mb,
    expect,
    get,
    memory_mb,
    percentile,
    running,
    seconds,
    send,
    stolen_seconds,
    wait_until,
)
from workload import MONTH, SECOND, Request, agent_requests, small_requests

AGENT_SESSIONS = 208
SAMPLES = 40
STEP = "replay step"
DASHBOARDS = [path.stem for path in sorted((Path(__file__).parent.parent / "dashboards").glob("*.toml"))]


def live_traffic(stop: threading.Event, seed: int) -> Iterator[Request]:
    """About 1,000 spans a second."""
    for request in small_requests(1_000_000, time.time_ns(), 1000 * SECOND, seed):
        if stop.wait(0.5):
            return
        yield request


def replay_step(server: Server, session: str) -> str:
    call = random.choice(server.api(f"sessions/{session}")["calls"])
    return f"/sessions/{session}?span={call['call_id']}"


def paths(server: Server, trace_ids: list[str]) -> dict[str, Callable[[], str]]:
    def session() -> str:
        return f"agent1x{random.randrange(AGENT_SESSIONS)}"

    reads: dict[str, Callable[[], str]] = {
        "session list": lambda: "/api/v1/sessions",
        "trace list": lambda: "/api/v1/traces",
        "span list": lambda: "/api/v1/spans",
        "session list page": lambda: "/sessions",
        "a trace": lambda: f"/api/v1/traces/{random.choice(trace_ids)}",
        "a session": lambda: f"/api/v1/sessions/{session()}",
        "replay page": lambda: replay_step(server, session()),
        STEP: lambda: replay_step(server, session()),
        "rare-word search": lambda: f"/api/v1/traces?q={session()}",
        "common-word search": lambda: "/api/v1/traces?q=import",
        "prefix search": lambda: f"/api/v1/traces?q={session()}*",
    }
    for name in DASHBOARDS:
        reads[f"30-day {name} dashboard"] = partial("/dashboards/{}?range=30d".format, name)
    return reads


@contextlib.contextmanager
def during_ingest(server: Server, seed: int) -> Iterator[None]:
    stop = threading.Event()
    ingest = threading.Thread(target=send, args=(server.port, live_traffic(stop, seed), 1))
    ingest.start()
    try:
        time.sleep(10)
        yield
    finally:
        stop.set()
        ingest.join()


def measure(server: Server, reads: dict[str, Callable[[], str]]) -> None:
    for name, path in reads.items():
        # A step asks for the inspector alone, as the page does.
        headers = {"x-panels": "inspector"} if name == STEP else None
        began, stolen = time.monotonic(), stolen_seconds()
        samples = [seconds(partial(server.read, path(), headers)) * 1000 for _ in range(SAMPLES)]
        print(
            f"  {name}: p50 {percentile(samples, 0.5):.0f} ms, p95 {percentile(samples, 0.94):.0f} ms; "
            f"the host took {(stolen_seconds() - stolen) / (time.monotonic() - began):.2f} cores",
            flush=True,
        )


def erase(server: Server, user: str) -> None:
    began = time.monotonic()
    status, answer = get(server.port, f"/api/v1/users/{user}", method="DELETE")
    hidden = time.monotonic() - began
    expect(status == 200, f"the erasure got {status}: {answer!r}")
    expect(not server.api(f"traces?q=user:{user}")["items"], "an erased trace is listed")
    wait_until("the erasure", lambda: server.metric("spanledger_erasures_unfinished") == 0, 0.5)
    traces = json.loads(answer)["erased_traces"]
    print(f"  erasing a user's {traces} traces: {hidden:.2f} s; off the disk after {time.monotonic() - began:.0f} s")


def main(binary: str, sizes: list[float]) -> None:
    with running(binary) as server:
        with_content = agent_requests("flat", AGENT_SESSIONS, 3, time.time_ns() - MONTH // 2)
        send(server.port, with_content, 8)
        trace_ids, stored = [trace_id for request in with_content for trace_id in request.trace_ids], 0
        for seed, spans in enumerate(int(millions * 1e6) for millions in sizes):
            began = time.monotonic()
            send(server.port, small_requests(spans - stored, time.time_ns() - MONTH, MONTH, seed), 8)
            server.wait_until_settled()
            print(f"{spans} spans, loaded at {(spans - stored) / (time.monotonic() - began):.0f} a second", flush=True)
            stored = spans
            with during_ingest(server, 100 + seed):
                measure(server, paths(server, trace_ids))
                # Live traffic reaches this user only after the benchmark has ended.
                erase(server, f"user{4990 - seed}")
            print(
                f"  disk {disk_mb(server.folder):.0f} MB; peak memory {memory_mb(server.process.pid, 'VmHWM'):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1], [float(size) for size in sys.argv[2:]] or [1, 10])
