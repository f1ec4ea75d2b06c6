"""Traffic that must not stall or spoil the ledger. faults.py runs these."""

import contextlib
import http.client
import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import Any

import otlp
from harness import Server, children, expect, export_headers, get, memory_mb, running, seconds, send, wait_until
from workload import MODEL, SECOND, Request, calls_request, small_requests

DAY = 86_400 * SECOND
STEP = SECOND // 100
DASHBOARDS = ("overview", "cost", "cache", "waste", "tools", "errors", "users")
PAGES = [f"/dashboards/{name}?range=30d" for name in DASHBOARDS] + ["/sessions?range=30d", "/traces?range=30d"]


@contextlib.contextmanager
def bystander(server: Server, short: bool) -> Iterator[None]:
    """Another project sends a span every half second, and must get no 503 and see each within two seconds."""
    stop, waits, statuses = threading.Event(), list[float](), Counter[int]()

    def send_and_see(trace: int) -> None:
        statuses.update(send(server.port, [calls_request("bystander", [(trace, 0, time.time_ns())])], 1))
        path = f"/api/v1/usage?project=bystander&q=session:session{trace}"
        wait_until("the bystander's trace", lambda: b'"model_calls":1' in get(server.port, path)[1], 0.1)

    def work() -> None:
        for trace in itertools.count(1):
            waits.append(seconds(partial(send_and_see, trace)))
            if stop.wait(0.5):
                return

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            stop.set()
        working.result()
    print(f"  another project saw each of {len(waits)} spans within {max(waits):.2f} s, median {median(waits):.2f} s")
    expect(set(statuses) == {200}, f"another project got {dict(statuses)}")
    expect(short or max(waits) < 2, "another project waited too long")


def one_trace(project: str, numbers: range, start: int, prompt_bytes: int = 0) -> list[Request]:
    batches = (numbers[first : first + 500] for first in range(0, len(numbers), 500))
    return [calls_request(project, ((1, n, start + n * STEP) for n in batch), prompt_bytes) for batch in batches]


def huge_trace(binary: str, short: bool) -> None:
    requests = one_trace("huge", range(1200 if short else 30_000), time.time_ns() - DAY, 8000)
    with running(binary) as server:
        engine = children(server.process.pid)
        with bystander(server, short):
            took = seconds(partial(send, server.port, requests, 2)) + seconds(server.wait_until_settled)
        server.check_totals(requests)
        print(f"  settled in {took:.1f} s; peak memory {memory_mb(server.process.pid, 'VmHWM'):.0f} MB")
        expect(children(server.process.pid) == engine, "the engine died")
        expect(server.metric("spanledger_settle_failures_total") == 0, "a pass failed")


def tool_spans(project: str, numbers: range, start: int) -> list[Request]:
    attributes = otlp.span_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"})

    def request(batch: range) -> Request:
        times = ((n, (start + n * STEP, start + n * STEP + 1)) for n in batch)
        spans = (
            otlp.span((1).to_bytes(16), (n + 2).to_bytes(8), (1).to_bytes(8), "read", at, attributes) for n, at in times
        )
        return Request(otlp.request(spans), len(batch), 0, project=project)

    return [request(numbers[first : first + 2000]) for first in range(0, len(numbers), 2000)]


def growing_trace(binary: str, short: bool) -> None:
    """The cost of one more span, as the mean of several. The short form counts the spans that each pass works on."""
    start, additions = time.time_ns() - DAY, 3 if short else 40
    with running(binary) as server:
        for make, size in ((one_trace, 2000 if short else 8000), (tool_spans, 3000 if short else 100_000)):
            cpu, loaded = {}, {}
            for length in (size,) if short else (100, size):
                project = f"{make.__name__}{length}"
                send(server.port, requests := make(project, range(length), start), 1)
                server.wait_until_settled()
                # Merges of the load would count as the cost of the next span.
                time.sleep(0 if short else 5)
                before = server.cpu_seconds(), server.metric("spanledger_settle_loaded_spans_total")
                for number in range(length, length + additions):
                    requests += make(project, range(number, number + 1), start)
                    send(server.port, requests[-1:], 1)
                    server.wait_until_settled()
                cpu[length] = (server.cpu_seconds() - before[0]) / additions
                loaded[length] = (server.metric("spanledger_settle_loaded_spans_total") - before[1]) / additions
                server.check_totals(requests)
                print(f"  {project}: {cpu[length] * 1000:.0f} ms of CPU, and {loaded[length]:.0f} spans worked on")
            expect(0 < loaded[size] < 1000, "one more span settles too much of its trace again")
            expect(short or cpu[size] <= 2 * cpu[100], "one more span costs over twice what it does in a trace of 100")


def many_projects(binary: str, short: bool) -> None:
    count, cpu = 40 if short else 500, []
    for projects in (count,) if short else (1, count):
        requests = [calls_request(f"p{n % projects}", [(n + 1, n, time.time_ns())]) for n in range(count)]
        with running(binary) as server:
            before = server.cpu_seconds()
            send(server.port, requests, 8)
            server.wait_until_settled()
            cpu.append(server.cpu_seconds() - before)
            passes = server.metric("spanledger_settle_pass_seconds_count")
            print(f"  {count} requests in {projects} projects: {cpu[-1]:.1f} s of CPU, in {passes:.0f} passes")
            expect(passes < count / 2, "projects do not share their passes")
            server.check_totals(requests)
    expect(cpu[-1] <= 3 * cpu[0], "many projects cost over three times what one does")


def many_days(binary: str, short: bool) -> None:
    def daily(days: int) -> Request:
        return calls_request("backfill", ((day, day, time.time_ns() - day * DAY) for day in range(1, days + 1)))

    with running(binary) as server, bystander(server, short):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            too_wide, began = daily(3000), time.monotonic()
            connection.request("POST", "/v1/traces", too_wide.body, export_headers(too_wide))
            status = connection.getresponse().status
        print(f"  3,000 days: {status} after {time.monotonic() - began:.2f} s")
        expect(status == 413, "it was not refused")
        backfill = daily(40 if short else 365)
        took = seconds(partial(send, server.port, [backfill], 1)) + seconds(server.wait_until_settled)
        server.check_totals([backfill])
        print(f"  {backfill.spans} days: settled in {took:.1f} s")


def without_money(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_money(field) for name, field in value.items() if not name.endswith("_usd")}
    return [without_money(item) for item in value] if isinstance(value, list) else value


def price_after_expiry(binary: str, short: bool) -> None:
    """With a restart in the middle of the update, and a trace that is large enough to be settled in parts."""
    start, retention = time.time_ns() - 10 * DAY, "[retention]\ncontent_days = 7\n"
    small = [
        (trace, n, start + (trace * 10 + n) * SECOND) for trace in range(2, 5 if short else 2000) for n in range(4)
    ]
    requests = [calls_request("default", small[n : n + 500], 8000) for n in range(0, len(small), 500)]
    requests += [] if short else one_trace("default", range(1500), start - DAY, 8000)

    def config(price: int) -> str:
        return f'[[prices.models]]\nname = "{MODEL}"\ninput = {price}\noutput = 0\ncache_read = 0\n'

    def answers() -> list[Any]:
        pending = ("spanledger_history_remaining_items", "spanledger_settle_backlog_traces")
        wait_until("history", lambda: not any(map(server.metric, pending)), 0.2)
        server.wait_until_settled()
        sessions = [server.api(f"sessions/session{trace}") for trace in range(1 + short, 5)]
        return [server.api("usage"), server.api("usage?group_by=segment"), server.api("prompts"), *sessions]

    with running(binary) as server:
        server.restart_with(config(10))
        send(server.port, requests, 1)
        before = answers()
        server.restart_with(retention + config(10))
        wait_until("the texts to expire", lambda: not server.api("traces?q=Time")["items"], 0.2)
        server.restart_with(retention + config(20))
        server.restart_with(retention + config(20))
        after = answers()
    costs = [answer[0]["totals"]["cost_usd"] for answer in (before, after)]
    print(f"  the cost went from ${costs[0]} to ${costs[1]}")
    expect(costs[1] == 2 * costs[0], "the new price was not applied to all")
    expect(without_money(before) == without_money(after), "more than the money changed")


def ten_viewers(binary: str, short: bool) -> None:
    with running(binary) as server:
        days, sent = 3 if short else 29, list[Request]()

        def counted(requests: Iterator[Request]) -> Iterator[Request]:
            for request in requests:
                sent.append(Request(b"", request.spans, request.input_tokens))
                yield request

        send(
            server.port,
            counted(small_requests(2048 if short else 6_000_000, time.time_ns() - days * DAY, days * DAY)),
            4,
        )
        server.wait_until_settled()
        engine, stop = children(server.process.pid), threading.Event()
        live = itertools.takewhile(
            lambda _: not stop.wait(0.5), small_requests(10**7, time.time_ns(), 3600 * SECOND, 2)
        )

        # A dashboard answers 200 also when a panel has failed.
        failed_queries = partial(server.metric, "spanledger_database_errors_total")
        failed_before = failed_queries()

        def view(viewer: int) -> list[float]:
            pages = (PAGES[viewer:] + PAGES[:viewer])[: 1 if short else None]
            return [seconds(partial(server.read, page)) for page in pages]

        with ThreadPoolExecutor(11) as pool:
            ingest = pool.submit(send, server.port, counted(live), 1)
            try:
                times = [took for viewer in pool.map(view, range(10)) for took in viewer]
            finally:
                stop.set()
        print(f"  {len(times)} pages, the slowest in {max(times):.1f} s; ingest got {dict(ingest.result())}")
        expect(failed_queries() == failed_before, "a query failed")
        expect(set(ingest.result()) <= {200}, "ingest was refused")
        expect(children(server.process.pid) == engine, "the engine died")
        server.check_totals(sent)


FAULTS = (huge_trace, growing_trace, many_projects, many_days, price_after_expiry, ten_viewers)
