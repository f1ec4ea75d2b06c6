"""Breaks a server under load, and checks that all it acknowledged is there, whole, once.

Usage: faults.py BINARY [--short] [FAULT...]

The short forms check results. The full forms also check the targets for time and CPU, so they need a release build.
"""

import contextlib
import errno
import itertools
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cluster_faults
import settling_faults
from harness import (
    MEMORY_LIMIT_MB,
    Server,
    children,
    expect,
    get,
    memory_mb,
    percentile,
    running,
    seconds,
    send,
    wait_until,
)
from workload import SECOND, Request, agent_requests

rng = random.Random(9)


def check_whole(server: Server, requests: list[Request]) -> None:
    """The totals are right, and every call of some traces still has the text of its prompt."""
    server.check_totals(requests)
    for request in rng.sample(requests, min(len(requests), 40)):
        trace_id = request.trace_ids[0]
        call = server.api(f"traces/{trace_id}")["calls"][-1]
        blocks = server.api(f"traces/{trace_id}/calls/{call['call_id']}")["prompt"]
        expect(
            len(blocks) > 20 and all(block["content"]["text"] for block in blocks),
            f"a prompt of {trace_id} is not whole",
        )


@contextlib.contextmanager
def under_load(server: Server) -> Iterator[Counter[int]]:
    """Sends new sessions until the block ends, and then checks them. The counts of statuses are filled in by then."""
    # The first session takes seconds to make and to store, and a short fault would be over by then.
    sent = agent_requests("flat", 1, 3, time.time_ns(), 0)
    send(server.port, sent, 1)
    stop, statuses = threading.Event(), Counter[int]()

    def traffic() -> Iterator[Request]:
        for seed in itertools.takewhile(lambda _: not stop.wait(0.1), itertools.count(1)):
            sent.extend(requests := agent_requests("flat", 1, 3, time.time_ns(), seed, traces_per_request=1))
            yield from requests

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send, server.port, traffic(), 4)
        try:
            yield statuses
        finally:
            stop.set()
        statuses.update(sending.result())
    check_whole(server, sent)
    print(f"  {sum(request.spans for request in sent)} spans whole; statuses {dict(statuses)}")


def kill(server: Server, victims: str) -> None:
    if victims != "server":
        server.signal_engine(signal.SIGKILL)
    if victims != "engine":
        server.process.kill()
        server.process.wait()
        server.launch()


def kills(binary: str, short: bool) -> None:
    with running(binary) as server, under_load(server):
        for victims in itertools.islice(itertools.cycle(["server", "engine", "both"]), 3 if short else 100):
            time.sleep(rng.uniform(0.1, 1.0))
            kill(server, victims)
            server.wait_until_ready()


def kills_during_migration(binary: str, short: bool) -> None:
    """Each kill comes just after the engine has begun to write a chosen table's definition."""
    for tables in [4] if short else range(1, 11):
        with tempfile.TemporaryDirectory() as folder:
            server = Server(binary, Path(folder))
            try:
                while len(list(Path(folder).glob("clickhouse/store/*/*/*.sql*"))) < tables:
                    expect(server.process.poll() is None, "the server exited")
                kill(server, "both")
                server.wait_until_ready()
                with under_load(server):
                    time.sleep(0.3)
            finally:
                server.stop()


def frozen_engine(binary: str, short: bool) -> None:
    with running(binary) as server:
        with under_load(server) as statuses:
            time.sleep(1)
            server.signal_engine(signal.SIGSTOP)
            time.sleep(12 if short else 60)
            expect(get(server.port, "/healthz")[0] == 200, "the server stopped answering")
            server.signal_engine(signal.SIGCONT)
        expect(statuses[503] > 0, "no request was refused")


def failed_writes(binary: str, short: bool) -> None:
    """Writes fail although the disk seems to have room, as when another program fills it in the middle of a merge."""
    with running(binary) as server:
        with under_load(server) as statuses:
            for _ in range(2 if short else 30):
                time.sleep(rng.uniform(0.1, 1.0))
                largest_file = (rng.randrange(2000), resource.RLIM_INFINITY)
                for engine in children(server.process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        resource.prlimit(engine, resource.RLIMIT_FSIZE, largest_file)
                time.sleep(2)
                kill(server, "engine")
                server.wait_until_ready()
        expect(statuses[503] > 0, "no request was refused")


@contextlib.contextmanager
def small_disk() -> Iterator[Path | None]:
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], capture_output=True).returncode:
            yield None
            return
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def full_disk(binary: str, short: bool) -> None:
    with small_disk() as disk:
        if disk is None:
            print("  skipped: mounting a small tmpfs needs root")
            return
        with running(binary, parent=disk) as server:
            with under_load(server) as statuses:
                time.sleep(2)
                # Merges free a little space, so the disk is filled again and again.
                for _ in range(25 if short else 150):
                    try:
                        with open("/dev/zero", "rb") as zeros, open(disk / "filler", "ab", buffering=0) as filler:
                            shutil.copyfileobj(zeros, filler)
                    except OSError as error:
                        expect(error.errno == errno.ENOSPC, str(error))
                    time.sleep(0.2)
                kill(server, "engine")
                wait_until("a read from the full disk", lambda: get(server.port, "/api/v1/traces")[0] == 200)
                (disk / "filler").unlink()
            expect(statuses[503] > 0, "no request was refused")


def overload(binary: str, short: bool) -> None:
    """200 connections send as fast as they are answered, and retry after a tenth of a second."""
    requests = agent_requests("flat", 100 if short else 1200, 3, time.time_ns() - 86_400 * SECOND)
    with running(binary) as server, ThreadPoolExecutor(1) as pool:
        sending, page_times = pool.submit(send, server.port, requests, 200), []
        while not sending.done():
            page_times.append(seconds(lambda: server.read("/sessions")))
            time.sleep(0.5)
        check_whole(server, requests)
        peak = memory_mb(server.process.pid, "VmHWM")
        print(
            f"  statuses {dict(sending.result())}; peak memory {peak:.0f} MB; "
            f"session list p95 {percentile(page_times, 0.95):.2f} s"
        )
        expect(peak < MEMORY_LIMIT_MB, "too much memory")


FAULTS: dict[str, Callable[[str, bool], None]] = {
    fault.__name__: fault
    for fault in (
        *(kills, kills_during_migration, frozen_engine, failed_writes, full_disk, overload),
        *settling_faults.FAULTS,
        *cluster_faults.FAULTS,
    )
}

if __name__ == "__main__":
    for chosen in [name for name in sys.argv[2:] if name != "--short"] or FAULTS:
        print(chosen, flush=True)
        began = time.monotonic()
        FAULTS[chosen](sys.argv[1], "--short" in sys.argv)
        print(f"  passed in {time.monotonic() - began:.0f} s", flush=True)
