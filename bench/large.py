"""Measures the largest things that a user opens. Usage: large.py BINARY"""

import json
import sys
import time
from collections.abc import Iterable
from functools import partial

import otlp
from harness import MEGABYTE, Server, running, seconds, send
from ingest import an_hour_ago, deliver
from workload import SECOND, Request, agent_requests


def model_span(trace: int, number: int, parent: int, prompt: str = "") -> bytes:
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.usage.input_tokens": len(prompt) // 4 + 1,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "session.id": f"large{trace}",
    }
    if prompt:
        attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "content": prompt}])
    start, parent_id = an_hour_ago() + number * SECOND // 100, parent.to_bytes(8) if parent else b""
    times = (start, start + SECOND // 200)
    return otlp.span(trace.to_bytes(16), number.to_bytes(8), parent_id, "chat", times, otlp.span_attributes(attributes))


def one_request(spans: Iterable[bytes]) -> list[Request]:
    return [Request(otlp.request(spans), 0, 0)]


def measure(server: Server, name: str, requests: list[Request], page: str) -> None:
    settled = seconds(partial(deliver, server, requests, 1))
    print(f"{name}: settled in {settled:.2f} s; its page in {seconds(partial(server.read, page)):.2f} s", flush=True)


def main(binary: str) -> None:
    with running(binary) as server:
        send(server.port, agent_requests("flat", 1, 1, time.time_ns(), seed=2), 1)
        wide = (model_span(1, number, 10**9) for number in range(1, 25_001))
        measure(server, "a trace of 25,000 spans", one_request(wide), f"/traces/{1:032x}")
        deep = (model_span(2, number, number - 1) for number in range(1, 5001))
        measure(server, "a chain 5,000 deep", one_request(deep), f"/traces/{2:032x}")
        long = agent_requests("flat", 1, 125, an_hour_ago(), traces_per_request=1)
        measure(server, "a session of 1,000 calls", long, "/sessions/agent1x0")
        words = " ".join(f"word{number}" for number in range(MEGABYTE))[: 5 * MEGABYTE]
        measure(server, "a 5 MB message", one_request([model_span(3, 1, 0, words)]), "/sessions/large3?whole=true")
        repeated = (model_span(4, number, 0, "x" * MEGABYTE + str(number)) for number in (1, 2))
        changes = f"/sessions/large4?span={2:016x}&tab=changes"
        measure(server, "two prompts of a megabyte of one character", one_request(repeated), changes)


if __name__ == "__main__":
    main(sys.argv[1])
