"""Times what-ifs over the agent workload, in sessions of one turn. Usage: what_if.py BINARY [CALLS]"""

import contextlib
import http.client
import json
import sys
import threading
import time
from typing import Any

from harness import Server, children, expect, memory_mb, running, send
from workload import CALLS_PER_TURN, SECOND, agent_requests

SESSIONS_AT_A_TIME = 500
CHANGES = [{}, {"model": "claude-sonnet-4-5", "max_tool_result_tokens": 300, "compact_at_tokens": 6000}]


def ask(server: Server, changes: object) -> Any:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        if changes is None:
            connection.request("GET", "/api/v1/what-if/ranking")
        else:
            connection.request("POST", "/api/v1/what-if", json.dumps(changes), {"Content-Type": "application/json"})
        response = connection.getresponse()
        expect(response.status == 200, f"{changes} got {response.status}")
        return json.load(response)


def measure(server: Server, changes: object) -> None:
    processes = [server.process.pid, *children(server.process.pid)]
    memory, answers, began = [sum(map(memory_mb, processes))], [], time.monotonic()
    asking = threading.Thread(target=lambda: answers.append(ask(server, changes)))
    asking.start()
    while asking.is_alive():
        memory.append(sum(map(memory_mb, processes)))
        asking.join(0.02)
    facts = {key: answers[0].get(key) for key in ("calls", "calls_left_out", "saving_usd", "sample")}
    name = "ranking" if changes is None else f"{changes}, {facts}"
    print(f"{time.monotonic() - began:.1f} s, {memory[0]:.0f} to {max(memory):.0f} MB: {name}")


def main(binary: str, calls: int) -> None:
    sessions = calls // CALLS_PER_TURN
    start = time.time_ns() - (sessions + 100) * 10 * SECOND
    with running(binary) as server:
        for first in range(0, sessions, SESSIONS_AT_A_TIME):
            count = min(SESSIONS_AT_A_TIME, sessions - first)
            send(server.port, agent_requests("flat", count, 1, start + first * 10 * SECOND, first + 1), 4)
        server.wait_until_settled()
        time.sleep(20)
        for changes in [*CHANGES, None] * 3:
            measure(server, changes)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 100_000)
