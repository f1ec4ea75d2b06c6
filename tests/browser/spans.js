/** Builds spans in OTLP/JSON, for `Project.send`. */

const EPOCH_MS = Date.parse("2026-03-01T23:30:00Z");

export const traceId = (number) => number.toString(16).padStart(32, "0");
export const spanId = (number) => number.toString(16).padStart(16, "0");

function attribute([key, value]) {
  if (typeof value === "number") return { key, value: Number.isInteger(value) ? { intValue: value } : { doubleValue: value } };
  return { key, value: { stringValue: typeof value === "string" ? value : JSON.stringify(value) } };
}

/**
 * By default it begins `id` seconds after a fixed instant, and takes half a second.
 * @param {number} trace
 * @param {number} id
 * @param {{ name?: string, parent?: number, startMs?: number, durationMs?: number, error?: string, attributes?: object }} options
 */
export function span(trace, id, options = {}) {
  const { name = "work", parent, startMs = EPOCH_MS + id * 1000, durationMs = 500, error, attributes = {} } = options;
  return {
    traceId: traceId(trace),
    spanId: spanId(id),
    parentSpanId: parent === undefined ? "" : spanId(parent),
    name,
    startTimeUnixNano: `${startMs}000000`,
    endTimeUnixNano: `${startMs + durationMs}000000`,
    status: error ? { code: 2, message: error } : {},
    attributes: Object.entries(attributes).filter(([, value]) => value !== undefined).map(attribute),
  };
}

export const message = (role, content) => ({ role, parts: [{ type: "text", content }] });

/**
 * A model span in the GenAI conventions.
 * @param {number} trace
 * @param {number} id
 * @param {Parameters<typeof span>[2] & { session?: string, model?: string, input?: number, output?: number, prompt?: object[], reply?: string }} options
 */
export function chat(trace, id, options = {}) {
  const { session, model = "gpt-4o", input = 100, output = 10, prompt, reply } = options;
  const attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": model,
    "gen_ai.usage.input_tokens": input,
    "gen_ai.usage.output_tokens": output,
    "gen_ai.input.messages": prompt,
    "gen_ai.output.messages": reply && [message("assistant", reply)],
    "session.id": session,
    ...options.attributes,
  };
  return span(trace, id, { name: "chat", ...options, attributes });
}
