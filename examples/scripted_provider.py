"""Stands in for OpenAI's Chat Completions and Anthropic's Messages, so that the recipes run without a key.

Usage: python scripted_provider.py [PORT]. It prints its address. The token counts are fixed, not measured:
a plain answer misses the prompt cache, and a streamed one hits it. The models of scripted_triage.py answer by its
script, and count four characters as a token.
"""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import scripted_triage

Json = dict[str, Any]

PIECES = ["Yes, ", "you get a full refund ", "within five working days."]


def chat_body(streamed: bool) -> Json:
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 0,
        "model": "gpt-4o-mini-2024-07-18",
    }


def chat_usage(prompt: int, cached: int, completion: int) -> Json:
    return {
        "prompt_tokens": prompt,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
    }


def chat_response() -> Json:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "".join(PIECES)}}
    return chat_body(streamed=False) | {"choices": [choice], "usage": chat_usage(1200, 0, 40)}


def triage_response(request: Json) -> Json:
    texts = [str(message["content"]) for message in request["messages"]]
    replies = [scripted_triage.reply(request["model"], texts, index) for index in range(request.get("n") or 1)]
    choices = [
        {"index": index, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
        for index, reply in enumerate(replies)
    ]
    usage = chat_usage(len("".join(texts)) // 4, 0, len("".join(replies)) // 4)
    return chat_body(streamed=False) | {"model": request["model"], "choices": choices, "usage": usage}


def chat_events() -> list[Json]:
    body = chat_body(streamed=True)
    choices: list[Json] = [{"delta": {"role": "assistant"}}]
    choices += [{"delta": {"content": piece}} for piece in PIECES]
    choices += [{"delta": {}, "finish_reason": "stop"}]
    events = [body | {"choices": [choice | {"index": 0}]} for choice in choices]
    return [*events, body | {"choices": [], "usage": chat_usage(1300, 1152, 20)}]


def message_body(uncached: int, read: int, written: int, output: int) -> Json:
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5-20251001",
        "content": [],
        "usage": {
            "input_tokens": uncached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        },
    }


def message_response() -> Json:
    content = [{"type": "text", "text": "".join(PIECES)}]
    return message_body(100, 0, 5000, 40) | {"content": content, "stop_reason": "end_turn"}


def message_events() -> list[Json]:
    deltas = [{"type": "text_delta", "text": piece} for piece in PIECES]
    return [
        {"type": "message_start", "message": message_body(200, 5000, 0, 1)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


ROUTES = {"/v1/chat/completions": (chat_response, chat_events), "/v1/messages": (message_response, message_events)}


def server_sent(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path not in ROUTES:
            self.send_error(404, explain=f"The routes are {' and '.join(ROUTES)}")
            return
        response, events = ROUTES[self.path]
        streamed = request.get("stream")
        if request.get("model") in (scripted_triage.SORTER, scripted_triage.WRITER):
            streamed, body = False, json.dumps(triage_response(request))
        else:
            body = "".join(map(server_sent, events())) if streamed else json.dumps(response())
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Leaves only errors in the log."""


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
