"""Traces the `openai` client with OpenInference, and adds a session, a user, segment labels and scores.

Usage: python app.py [SESSION_ID]. The OPENAI_* and OTEL_* variables say where requests and spans go.
"""

import json
import os
import sys
import time
import uuid

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "gpt-4o-mini"
PROFILE = "This customer prefers short answers."
POLICY = "Damaged goods are refunded in full within five working days."

tracer = trace.get_tracer("support-bot")


def set_up_tracing() -> TracerProvider:
    # OpenInference writes several attributes a message, so a long prompt outgrows the default of 128.
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=10_000))
    use_grpc = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc"
    provider.add_span_processor(BatchSpanProcessor(GrpcExporter() if use_grpc else HttpExporter()))
    trace.set_tracer_provider(provider)
    OpenAIInstrumentor().instrument()  # type: ignore[no-untyped-call]
    return provider


def answer(client: OpenAI, session_id: str, question: str) -> tuple[str, dict[str, str]]:
    """Returns the answer, and a reference to store with it for later scores."""
    segments = [
        {"kind": "memory", "label": "profile", "text": PROFILE},
        {"kind": "retrieved", "label": "refunds.md", "text": POLICY},
    ]
    # These hold for every model call beneath this span.
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "session.id": session_id,
        "user.id": "user-42",
        "spanledger.segments": json.dumps(segments),
    }
    with tracer.start_as_current_span("invoke_agent support", attributes=attributes) as turn:
        messages: list[ChatCompletionMessageParam] = [
            {"role": "system", "content": f"You are a shop's support agent.\n{PROFILE}"},
            {"role": "user", "content": f"{POLICY}\n\n{question}"},
        ]
        draft = client.chat.completions.create(model=MODEL, messages=messages)
        messages.append({"role": "assistant", "content": draft.choices[0].message.content})
        messages.append({"role": "user", "content": "Say that in one sentence."})
        # Without include_usage a stream reports no tokens.
        stream = client.chat.completions.create(
            model=MODEL, messages=messages, stream=True, stream_options={"include_usage": True}
        )
        text = "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)

        turn.add_event(
            "gen_ai.evaluation.result",
            {"gen_ai.evaluation.name": "brief", "gen_ai.evaluation.score.value": float(len(text) < 200)},
        )
        reference: dict[str, str] = {}
        propagate.inject(reference)
        return text, reference


def send_feedback(reference: dict[str, str], value: float) -> None:
    """Scores a finished turn, from any process, at any time."""
    now = time.time_ns()
    span = tracer.start_span("score user_feedback", context=propagate.extract(reference), start_time=now)
    span.add_event(
        "gen_ai.evaluation.result",
        {
            "gen_ai.evaluation.name": "user_feedback",
            "gen_ai.evaluation.score.value": value,
            "spanledger.score.source": "user",
        },
    )
    span.end(end_time=now)


def main() -> None:
    provider = set_up_tracing()
    session_id = sys.argv[1] if len(sys.argv) > 1 else str(uuid.uuid4())
    text, reference = answer(OpenAI(), session_id, "My order came broken. Can I have my money back?")
    send_feedback(reference, 1.0)
    provider.shutdown()
    print(f"{text}\nSession: {session_id}")


if __name__ == "__main__":
    main()
