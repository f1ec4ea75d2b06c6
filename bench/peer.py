"""Sends the agent workload to Spanledger and to a peer in turn, on loopback, and compares them.

Usage: peer.py BINARY PATH_OF_MLFLOW_OR_PHOENIX [ROUNDS]
"""

import contextlib
import os
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import cpu_seconds, disk_mb, family, free_port, get, memory_mb, running, send, wait_until
from ingest import CONNECTIONS, SECONDS_UNTIL_TIDY, an_hour_ago, deliver
from workload import Request, agent_requests


@dataclass
class Peer:
    arguments: list[str]
    environment: dict[str, str]
    health_path: str
    database: Path
    headers: dict[str, str]


@dataclass
class Result:
    seconds: float
    cpu_seconds: float
    disk_mb: float
    peak_mb: float

    def describe(self, spans: int) -> str:
        return (
            f"{spans / self.seconds:.0f} spans/s, {self.seconds:.1f} s, CPU {self.cpu_seconds:.1f} s, "
            f"disk {self.disk_mb:.1f} MB, peak memory {self.peak_mb:.0f} MB"
        )


def mlflow(folder: Path, port: int) -> Peer:
    database = folder / "mlflow.db"
    arguments = ["server", "--host", "127.0.0.1", "--port", str(port), "--backend-store-uri", f"sqlite:///{database}"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    return Peer(arguments, quiet, "/health", database, {"x-mlflow-experiment-id": "0"})


def phoenix(folder: Path, port: int) -> Peer:
    environment = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    return Peer(["serve"], environment, "/healthz", folder / "phoenix.db", {})


PEERS = {"mlflow": mlflow, "phoenix": phoenix}


def stored_spans(path: Path) -> int:
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as database:
        return int(database.execute("SELECT count(*) FROM spans").fetchone()[0])


@contextlib.contextmanager
def started(command: Path, peer: Peer, folder: Path) -> Iterator[int]:
    environment = {"HOME": str(folder), "PATH": f"{command.parent}:{os.defpath}", **peer.environment}
    process = subprocess.Popen(
        [command, *peer.arguments],
        env=environment,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process.pid
    finally:
        for member in family(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, signal.SIGKILL)
        process.wait()


def wait_until_calm(process_id: int) -> None:
    def is_calm() -> bool:
        before = sum(map(cpu_seconds, family(process_id)))
        time.sleep(1)
        return sum(map(cpu_seconds, family(process_id))) - before < 0.3

    wait_until("the server to finish starting", is_calm)


def run_peer(command: Path, requests: list[Request]) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        folder, port, spans = Path(scratch), free_port(), sum(request.spans for request in requests)
        peer = PEERS[command.name](folder, port)
        with started(command, peer, folder) as process_id:
            wait_until(command.name, lambda: get(port, peer.health_path)[0] == 200, 0.5)
            wait_until_calm(process_id)
            began, cpu_before = time.monotonic(), sum(map(cpu_seconds, family(process_id)))
            send(port, requests, CONNECTIONS, 0.5, peer.headers)
            wait_until("the peer to store the spans", lambda: stored_spans(peer.database) == spans, 0.2)
            elapsed, cpu = time.monotonic() - began, sum(map(cpu_seconds, family(process_id))) - cpu_before
            return Result(elapsed, cpu, disk_mb(folder), memory_mb(process_id, "VmHWM"))


def run_spanledger(binary: str, requests: list[Request]) -> Result:
    with running(binary) as server:
        wait_until_calm(server.process.pid)
        empty, began, cpu_before = disk_mb(server.folder), time.monotonic(), server.cpu_seconds()
        deliver(server, requests)
        elapsed, cpu = time.monotonic() - began, server.cpu_seconds() - cpu_before
        server.check_totals(requests)
        time.sleep(SECONDS_UNTIL_TIDY)
        return Result(elapsed, cpu, disk_mb(server.folder) - empty, memory_mb(server.process.pid, "VmHWM"))


def main(binary: str, command: Path, rounds: int) -> None:
    requests = agent_requests("flat", 208, 3, an_hour_ago())
    spans, ratios, cpu_ratios = sum(request.spans for request in requests), [], []
    for _ in range(rounds):
        own, other = run_spanledger(binary, requests), run_peer(command, requests)
        print(f"spanledger: {own.describe(spans)}\n{command.name}: {other.describe(spans)}", flush=True)
        ratios.append(other.seconds / own.seconds)
        cpu_ratios.append(other.cpu_seconds / own.cpu_seconds)
    print(
        f"median of {rounds} rounds: {statistics.median(ratios):.1f} times as fast, "
        f"on 1/{statistics.median(cpu_ratios):.1f} of the CPU time"
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or Path(sys.argv[2]).name not in PEERS:
        raise SystemExit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]).absolute(), int(sys.argv[3]) if sys.argv[3:] else 3)
