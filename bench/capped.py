"""Sends ten times the agent workload to a server whose memory the kernel limits. Usage, as root: capped.py BINARY"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import MEGABYTE, MEMORY_LIMIT_MB, Server, children, expect, memory_mb, running, seconds, send
from ingest import CONNECTIONS
from workload import MONTH, agent_requests

SESSIONS = 2080
STRETCHES = 4
CGROUPS = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def memory_cgroup(limit_bytes: int) -> Iterator[Path]:
    """A new one below this process's own."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    is_version_1 = "memory" in own
    parent = f"memory{own['memory']}" if is_version_1 else own[""].lstrip("/")
    cgroup = CGROUPS / parent / f"spanledger-bench-{os.getpid()}"
    with contextlib.ExitStack() as cleanup:
        try:
            cgroup.mkdir()
            cleanup.callback(cgroup.rmdir)
            (cgroup / ("memory.limit_in_bytes" if is_version_1 else "memory.max")).write_text(str(limit_bytes))
        except OSError as error:
            raise SystemExit(f"cannot limit memory: {error}. Run as root, in a cgroup that delegates memory") from error
        yield cgroup


def longest_lag(server: Server, stop: threading.Event) -> float:
    longest = 0.0
    while not stop.wait(0.5):
        longest = max(longest, server.metric("spanledger_settle_lag_seconds"))
    return longest


def main(binary: str) -> None:
    requests = agent_requests("flat", SESSIONS, 3, time.time_ns() - MONTH // 2)
    with (
        memory_cgroup(MEMORY_LIMIT_MB * MEGABYTE) as cgroup,
        running(binary, launcher=["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        engine, length = children(server.process.pid), len(requests) // STRETCHES
        for first in range(0, len(requests), length):
            stretch, stop = requests[first : first + length], threading.Event()
            lag = pool.submit(longest_lag, server, stop)
            try:
                elapsed = seconds(partial(send, server.port, stretch, CONNECTIONS))
            finally:
                stop.set()
            spans = sum(request.spans for request in stretch)
            print(f"{spans} spans at {spans / elapsed:.0f} a second; lag at most {lag.result():.1f} s", flush=True)
        print(f"settled {seconds(server.wait_until_settled):.1f} s later")
        server.check_totals(requests)
        expect(children(server.process.pid) == engine, "the engine was killed")
        failures = server.metric("spanledger_settle_failures_total")
        expect(failures == 0, f"settling failed {failures:.0f} times")
        print(f"peak memory {memory_mb(server.process.pid, 'VmHWM'):.0f} MB, under a cap of {MEMORY_LIMIT_MB} MB")


if __name__ == "__main__":
    main(sys.argv[1])
