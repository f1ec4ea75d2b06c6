"""Seeded traffic: a coding agent that resends its whole history, and small spans without content."""

import functools
import json
import math
import random
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import otlp

Shape = Literal["flat", "json", "repeated"]
SHAPES: tuple[Shape, ...] = ("flat", "json", "repeated")
SECOND = 1_000_000_000
MONTH = 30 * 86_400 * SECOND
CALLS_PER_TURN = 8
SPANS_PER_TRACE = 2 * CALLS_PER_TURN
MODEL = "gpt-4.1"
TOOL_NAMES = (
    "read_file write_file edit_file list_dir search_code run_tests run_shell git_diff git_log lint format fetch_docs"
)

Message = dict[str, Any]


@dataclass
class Request:
    body: bytes
    spans: int
    input_tokens: int
    trace_ids: list[str] = field(default_factory=list)
    project: str = "default"


@functools.cache
def _source_code() -> str:
    library = Path(sysconfig.get_paths()["stdlib"])
    files = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    return "".join(path.read_text(errors="replace") for path in files[:2500])


def _excerpt(rng: random.Random, length: int) -> str:
    start = rng.randrange(len(_source_code()) - length)
    return _source_code()[start : start + length]


@functools.cache
def _fixed_prompt() -> tuple[str, list[Message]]:
    rng = random.Random(0)
    tools = []
    for name in TOOL_NAMES.split():
        properties = {key: {"type": "string", "description": _excerpt(rng, 40)} for key in ("path", "query", "note")}
        schema = {"type": "object", "properties": properties}
        tools.append(
            {"type": "function", "function": {"name": name, "description": _excerpt(rng, 160), "parameters": schema}}
        )
    return "You are a coding agent.\n" + _excerpt(rng, 6000), tools


def _flat(prefix: str, message: Message) -> dict[str, str]:
    flat = {f"{prefix}.role": message["role"], f"{prefix}.content": message["content"]}
    if "tool_call_id" in message:
        flat[f"{prefix}.tool_call_id"] = message["tool_call_id"]
    for call in message.get("tool_calls", []):
        base = f"{prefix}.tool_calls.0.tool_call"
        flat |= {
            f"{base}.id": call["id"],
            **{f"{base}.function.{key}": value for key, value in call["function"].items()},
        }
    return flat


def _in_parts(message: Message) -> Message:
    if message["role"] == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}],
        }
    calls = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", [])]
    return {"role": message["role"], "parts": [{"type": "text", "content": message["content"]}, *calls]}


class _Conversation:
    """Keeps each message in its encoded forms, so that making a session is not quadratic in Python."""

    def __init__(self, shape: Shape) -> None:
        system, tools = _fixed_prompt()
        self.shape = shape
        self.flat = [
            otlp.span_attributes({f"llm.tools.{n}.tool.json_schema": json.dumps(tool) for n, tool in enumerate(tools)})
        ]
        self.in_parts: list[str] = []
        self.as_sent: list[str] = []
        self.definitions = json.dumps([{"type": "function", **tool["function"]} for tool in tools])
        self.tokens = len(self.definitions) // 4
        self.add({"role": "system", "content": system})

    def add(self, message: Message) -> None:
        self.flat.append(otlp.span_attributes(_flat(f"llm.input_messages.{len(self.as_sent)}.message", message)))
        self.in_parts.append(json.dumps(_in_parts(message)))
        self.as_sent.append(json.dumps(message))
        self.tokens += len(self.as_sent[-1]) // 4

    def call(self, reply: Message, cached: int) -> bytes:
        output_tokens = len(reply["content"]) // 4
        if self.shape == "json":
            return otlp.span_attributes({
                "gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": MODEL,
                "gen_ai.usage.input_tokens": self.tokens, "gen_ai.usage.output_tokens": output_tokens,
                "gen_ai.usage.cache_read.input_tokens": cached, "gen_ai.tool.definitions": self.definitions,
                "gen_ai.input.messages": f"[{', '.join(self.in_parts)}]",
                "gen_ai.output.messages": json.dumps([_in_parts(reply)]),
            })  # fmt: skip
        attributes: dict[str, str | int] = {
            "openinference.span.kind": "LLM", "llm.provider": "openai", "llm.model_name": MODEL,
            "llm.token_count.prompt": self.tokens, "llm.token_count.completion": output_tokens,
            "llm.token_count.prompt_details.cache_read": cached, **_flat("llm.output_messages.0.message", reply),
        }  # fmt: skip
        if self.shape == "repeated":
            attributes["input.value"] = f'{{"model": "{MODEL}", "messages": [{", ".join(self.as_sent)}]}}'
        return otlp.span_attributes(attributes) + b"".join(self.flat)


def _session(
    rng: random.Random, name: str, shape: Shape, turns: int, clock: int
) -> Iterator[tuple[list[bytes], int, str]]:
    """Yields each turn's spans, its input tokens and its trace id."""
    conversation, cached = _Conversation(shape), 0
    for _ in range(turns):
        trace_id, root_id, began = rng.randbytes(16), rng.randbytes(8), clock
        question = f"{name}: why does this fail?\n{_excerpt(rng, 200)}"
        conversation.add({"role": "user", "content": question})
        spans, input_tokens = [], 0
        for step in range(1, CALLS_PER_TURN + 1):
            tool = rng.choice(TOOL_NAMES.split())
            function = {"name": tool, "arguments": json.dumps({"path": f"src/module_{rng.randrange(10**5)}.py"})}
            call = {"id": f"call_{rng.randbytes(12).hex()}", "function": function}
            reply: Message = {
                "role": "assistant",
                "content": _excerpt(rng, 380),
                "tool_calls": [call] * (step < CALLS_PER_TURN),
            }
            spans.append(
                otlp.span(
                    trace_id,
                    rng.randbytes(8),
                    root_id,
                    "chat",
                    (clock, clock + SECOND),
                    conversation.call(reply, cached),
                )
            )
            input_tokens, cached = input_tokens + conversation.tokens, conversation.tokens // 128 * 128
            conversation.add(reply)
            if reply["tool_calls"]:
                result = _excerpt(rng, min(int(rng.lognormvariate(math.log(1500), 0.8)) + 20, 60_000))
                conversation.add({"role": "tool", "tool_call_id": call["id"], "content": result})
                used = {
                    "openinference.span.kind": "TOOL",
                    "tool.name": tool,
                    "input.value": function["arguments"],
                    "output.value": result,
                }
                times = (clock + SECOND, clock + 2 * SECOND)
                spans.append(otlp.span(trace_id, rng.randbytes(8), root_id, tool, times, otlp.span_attributes(used)))
            clock += 2 * SECOND + rng.randrange(SECOND // 10)
        root = {
            "openinference.span.kind": "AGENT",
            "session.id": name,
            "input.value": question,
            "output.value": reply["content"],
        }
        yield (
            [*spans, otlp.span(trace_id, root_id, b"", "agent", (began, clock), otlp.span_attributes(root))],
            input_tokens,
            trace_id.hex(),
        )


def agent_requests(
    shape: Shape, sessions: int, turns: int, start: int, seed: int = 1, traces_per_request: int = 6
) -> list[Request]:
    """A session begins every ten seconds from `start`."""
    rng = random.Random(seed)
    traces = [
        trace
        for n in range(sessions)
        for trace in _session(rng, f"agent{seed}x{n}", shape, turns, start + n * 10 * SECOND)
    ]
    requests = []
    for first in range(0, len(traces), traces_per_request):
        batch = traces[first : first + traces_per_request]
        body = otlp.request(span for spans, _, _ in batch for span in spans)
        requests.append(
            Request(body, len(batch) * SPANS_PER_TRACE, sum(trace[1] for trace in batch), [trace[2] for trace in batch])
        )
    return requests


def small_requests(spans: int, start: int, duration: int, seed: int = 1, batch: int = 512) -> Iterator[Request]:
    """The agent's traces without content, three to a session, `batch` spans to a request."""
    rng = random.Random(seed)
    models = [("openai", "gpt-4.1"), ("openai", "gpt-4o-mini"), ("anthropic", "claude-sonnet-4-5")]
    calls = []
    for _ in range(4096):
        (provider, model), tokens = rng.choice(models), rng.randrange(500, 30_000)
        attributes: otlp.Attributes = {
            "gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": rng.randrange(20, 900),
            "gen_ai.usage.cache_read.input_tokens": tokens * 3 // 4,
        }  # fmt: skip
        calls.append((otlp.span_attributes(attributes), tokens))
    tools = [
        otlp.span_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name})
        for name in TOOL_NAMES.split()
    ]
    # Ids and times have fixed widths, so each kind of span is encoded once. The generator shares the server's cores.
    chats = [(otlp.span_template("chat", attributes), tokens) for attributes, tokens in calls]
    tool_calls = [(otlp.span_template("tool", attributes), 0) for attributes in tools]
    traces, per_request = spans // SPANS_PER_TRACE, batch // SPANS_PER_TRACE
    for first in range(0, traces, per_request):
        encoded, request = [], Request(b"", 0, 0)
        for number in range(first, min(first + per_request, traces)):
            trace_id, root_id, clock = rng.randbytes(16), rng.randbytes(8), start + duration * number // traces
            root = {
                "gen_ai.operation.name": "invoke_agent",
                "session.id": f"small{seed}x{number // 3}",
                "user.id": f"user{number // 3 % 5000}",
            }
            times = (clock, clock + SPANS_PER_TRACE * SECOND)
            encoded.append(otlp.span(trace_id, root_id, b"", "agent", times, otlp.span_attributes(root)))
            for step in range(SPANS_PER_TRACE - 1):
                kinds = tool_calls if step % 2 else chats
                (head, tail), tokens = kinds[rng.getrandbits(16) % len(kinds)]
                began = clock + step * SECOND
                ended = began + rng.getrandbits(40) % SECOND
                encoded.append(head + otlp.ids_and_times(trace_id, rng.getrandbits(64), root_id, began, ended) + tail)
                request.input_tokens += tokens
            request.trace_ids.append(trace_id.hex())
        request.body, request.spans = otlp.request(encoded), len(encoded)
        yield request


def calls_request(project: str, calls: Iterable[tuple[int, int, int]], prompt_bytes: int = 0) -> Request:
    """A model call for each trace number, span number and start, all beneath the span 1 of their trace."""
    request, spans = Request(b"", 0, 0, project=project), []
    for trace, number, start in calls:
        tokens = 2000 + number
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL, "session.id": f"session{trace}",
            "gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 10,
            "gen_ai.usage.cache_read.input_tokens": 0,
        }  # fmt: skip
        if prompt_bytes:
            question = _excerpt(random.Random(trace << 32 | number), prompt_bytes // 4)
            system = f"Time: {start}\n{_excerpt(random.Random(0), prompt_bytes * 3 // 4)}"
            messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
            attributes["gen_ai.input.messages"] = json.dumps([_in_parts(message) for message in messages])
        ids = trace.to_bytes(16), (number + 2).to_bytes(8), (1).to_bytes(8)
        spans.append(otlp.span(*ids, "chat", (start, start + SECOND // 200), otlp.span_attributes(attributes)))
        request.input_tokens += tokens
    request.body, request.spans = otlp.request(spans), len(spans)
    return request
