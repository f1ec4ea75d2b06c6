"""Measures searches during ingest, among the texts of many agent workloads. Usage: search.py BINARY [WORKLOADS]"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from urllib.parse import quote

from harness import expect, running, send
from queries import AGENT_SESSIONS, during_ingest, measure
from workload import MONTH, Request, agent_requests


def month_of_agents(workloads: int) -> Iterator[Request]:
    began = time.time_ns() - MONTH
    for seed in range(workloads):
        yield from agent_requests("flat", AGENT_SESSIONS, 3, began + MONTH * seed // workloads, seed)


def main(binary: str, workloads: int) -> None:
    def session() -> str:
        return f"agent{random.randrange(workloads)}x{random.randrange(AGENT_SESSIONS)}"

    def path(search: str) -> str:
        return f"/api/v1/traces?q={quote(search)}"

    searches: dict[str, Callable[[], str]] = {
        "rare word": lambda: path(session()),
        "common word": lambda: path("import"),
        "rare prefix": lambda: path(f"{session()}*"),
        "common prefix": lambda: path("impor*"),
        "phrase of common words": lambda: path('"import os"'),
    }
    with running(binary) as server:
        send(server.port, month_of_agents(workloads), 8)
        server.wait_until_settled()
        print(f"{server.ask_engine('SELECT count() FROM spanledger.contents')} texts", flush=True)
        for name, search in searches.items():
            expect(bool(server.api(search().removeprefix("/api/v1/"))["items"]), f"the {name} was not found")
        with during_ingest(server, 100):
            measure(server, searches)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 60)
