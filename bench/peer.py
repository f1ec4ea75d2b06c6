"""Sends the agent workload to Arize Phoenix on loopback. Usage: peer.py PATH_OF_PHOENIX_COMMAND"""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import disk_mb, free_port, get, memory_mb, send, wait_until
from ingest import CONNECTIONS, an_hour_ago
from workload import agent_requests

QUIET = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def stored_spans(folder: Path) -> int:
    with contextlib.closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", uri=True)) as database:
        return int(database.execute("SELECT count(*) FROM spans").fetchone()[0])


def measure(command: str, folder: Path) -> None:
    requests, port = agent_requests("flat", 208, 3, an_hour_ago()), free_port()
    spans = sum(request.spans for request in requests)
    places = {"PHOENIX_PORT": str(port), "PHOENIX_GRPC_PORT": str(free_port()), "PHOENIX_WORKING_DIR": str(folder)}
    phoenix = subprocess.Popen([command, "serve"], env=os.environ | QUIET | places, stdout=subprocess.DEVNULL)
    try:
        wait_until("Phoenix", lambda: get(port, "/healthz")[0] == 200, 0.5)
        began = time.monotonic()
        send(port, requests, CONNECTIONS, 0.5)
        wait_until("Phoenix to store the spans", lambda: stored_spans(folder) == spans, 0.5)
        elapsed = time.monotonic() - began
        print(
            f"Phoenix: {spans} spans stored in {elapsed:.1f} s = {spans / elapsed:.0f} spans/s; "
            f"disk {disk_mb(folder):.0f} MB; peak memory {memory_mb(phoenix.pid, 'VmHWM'):.0f} MB"
        )
    finally:
        phoenix.terminate()
        phoenix.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(sys.argv[1], Path(scratch))
