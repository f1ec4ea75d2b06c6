// Exports the Anthropic client's own spans, and adds a session, a user, segment labels and scores.
// Usage: npm start [SESSION_ID]. The ANTHROPIC_* and OTEL_* variables say where requests and spans go.

import { randomUUID } from "node:crypto";

import Anthropic from "@anthropic-ai/sdk";
import { ROOT_CONTEXT, SpanStatusCode, context, propagation, trace } from "@opentelemetry/api";
import { OTLPTraceExporter as GrpcExporter } from "@opentelemetry/exporter-trace-otlp-grpc";
import { OTLPTraceExporter as HttpExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { detectResources, envDetector } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const MODEL = "claude-haiku-4-5";
const PROFILE = "This customer prefers short answers.";
const POLICY = "Damaged goods are refunded in full within five working days.";

/** W3C headers that name a span. Store them with the answer, for later scores. */
type Reference = Record<string, string>;

const exporter = process.env.OTEL_EXPORTER_OTLP_PROTOCOL === "grpc" ? new GrpcExporter() : new HttpExporter();
const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [envDetector] }),
  spanProcessors: [new BatchSpanProcessor(exporter)],
});
provider.register();
const tracer = trace.getTracer("support-bot");

// The client traces itself once a provider is registered, but leaves out the messages unless asked.
const client = new Anthropic({ openTelemetry: { traces: { contentMode: "content" } } });

async function askModel(question: string): Promise<string> {
  const request = { model: MODEL, max_tokens: 512, system: `You are a shop's support agent.\n${PROFILE}` };
  const messages: Anthropic.MessageParam[] = [{ role: "user", content: `${POLICY}\n\n${question}` }];
  const draft = await client.messages.create({ ...request, messages });
  messages.push({ role: "assistant", content: draft.content }, { role: "user", content: "Say that in one sentence." });
  return client.messages.stream({ ...request, messages }).finalText();
}

function answer(sessionId: string, question: string): Promise<{ text: string; reference: Reference }> {
  // These hold for every model call beneath this span.
  const attributes = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": "support",
    "session.id": sessionId,
    "user.id": "user-42",
    "spanledger.segments": JSON.stringify([
      { kind: "memory", label: "profile", text: PROFILE },
      { kind: "retrieved", label: "refunds.md", text: POLICY },
    ]),
  };
  return tracer.startActiveSpan("invoke_agent support", { attributes }, async (turn) => {
    try {
      const text = await askModel(question);
      turn.addEvent("gen_ai.evaluation.result", {
        "gen_ai.evaluation.name": "brief",
        "gen_ai.evaluation.score.value": Number(text.length < 200),
      });
      const reference: Reference = {};
      propagation.inject(context.active(), reference);
      return { text, reference };
    } catch (error) {
      turn.setStatus({ code: SpanStatusCode.ERROR, message: String(error) });
      throw error;
    } finally {
      turn.end();
    }
  });
}

/** Scores a finished turn, from any process, at any time. */
function sendFeedback(reference: Reference, value: number): void {
  const now = new Date();
  tracer
    .startSpan("score user_feedback", { startTime: now }, propagation.extract(ROOT_CONTEXT, reference))
    .addEvent("gen_ai.evaluation.result", {
      "gen_ai.evaluation.name": "user_feedback",
      "gen_ai.evaluation.score.value": value,
      "spanledger.score.source": "user",
    })
    .end(now);
}

const sessionId = process.argv[2] ?? randomUUID();
try {
  const { text, reference } = await answer(sessionId, "My order came broken. Can I have my money back?");
  sendFeedback(reference, 1);
  console.log(`${text}\nSession: ${sessionId}`);
} finally {
  await provider.shutdown();
}
