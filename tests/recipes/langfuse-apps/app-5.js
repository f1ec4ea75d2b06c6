// An app written for Langfuse, with its JS SDK 5. It prints what the SDK gave it, as JSON.

import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { propagateAttributes, startActiveObservation, startObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

import { CAPITALS, IMAGE, PICTURE, QUESTION, SCORES, answerPrompt, mediaReference } from "./story.js";

const spans = new LangfuseSpanProcessor();
new NodeTracerProvider({ spanProcessors: [spans] }).register();
const langfuse = new LangfuseClient();
const seen = { authenticated: (await langfuse.api.projects.get()).data.length === 1 };

await langfuse.prompt.create({ name: "greeting", prompt: "Hello, {{name}}!", labels: ["production"], tags: ["shop"] });
await langfuse.prompt.create(answerPrompt("briefly", ["production"]));
await langfuse.prompt.create(answerPrompt("kindly", []));
await langfuse.prompt.update({ name: "support/answer", version: 2, newLabels: ["production"] });
await langfuse.prompt.create({ name: "draft", prompt: "Soon gone." });
await langfuse.prompt.delete("draft");
const prompt = await langfuse.prompt.get("support/answer", { type: "chat" });
seen.greeting = (await langfuse.prompt.get("greeting")).compile({ name: "Ada" });
seen.messages = prompt.compile(...QUESTION);
seen.versions = [prompt.version, (await langfuse.prompt.get("support/answer", { version: 1 })).version];
seen.fallback = (await langfuse.prompt.get("absent", { fallback: "Sorry.", maxRetries: 0 })).prompt;

await startActiveObservation("answer", async (root) => {
  propagateAttributes({ sessionId: "chat-1", userId: "user-42" }, () => {
    const call = { model: prompt.config.model, input: [...seen.messages, PICTURE], prompt };
    startObservation("chat", call, { asType: "generation" })
      .update({ output: "A dot.", usageDetails: { input: 1200, output: 40 } })
      .end();
  });
  seen.trace_id = root.traceId;
  seen.trace_url = await langfuse.getTraceUrl(root.traceId);
  for (const score of SCORES) langfuse.score.create({ traceId: root.traceId, ...score });
});
langfuse.score.create({ name: "stars", value: 4, sessionId: "chat-1" });
await Promise.all([spans.forceFlush(), langfuse.flush()]);
const resolved = await langfuse.resolveMediaReferences({ obj: [mediaReference(IMAGE)], resolveWith: "base64DataUri" });
seen.image = resolved[0];

await langfuse.api.datasets.create({ name: "quiz/capitals", description: "Capitals", metadata: { owner: "geo" } });
for (const [country, expectedOutput] of Object.entries(CAPITALS)) {
  await langfuse.dataset.createItem({ datasetName: "quiz/capitals", id: country, input: { country }, expectedOutput });
}
const dataset = await langfuse.dataset.get("quiz/capitals", { fetchItemsPageSize: 2 });
seen.items = Object.fromEntries(dataset.items.map((item) => [item.id, [item.input, item.expectedOutput]]));

async function experiment(name, answers) {
  const result = await dataset.runExperiment({
    name,
    runName: name,
    task: async ({ input }) => {
      const call = { model: "gpt-4o-mini", usageDetails: { input: 1000, output: 100 } };
      startObservation("ask", call, { asType: "generation" }).end();
      return answers[input.country];
    },
    evaluators: [
      async ({ output, expectedOutput }) => ({ name: "exact", value: Number(output === expectedOutput), comment: `Got ${output}.` }),
      async ({ output }) => ({ name: "length", value: output.length }),
    ],
    runEvaluators: [async ({ itemResults }) => ({ name: "answered", value: itemResults.length })],
  });
  return { id: result.datasetRunId, url: result.datasetRunUrl };
}
seen.runs = [await experiment("before", CAPITALS), await experiment("after", { ...CAPITALS, Peru: "Cusco" })];

seen.not_served = await langfuse.api.observations.getMany().catch((error) => error.message);
await Promise.all([spans.shutdown(), langfuse.shutdown()]);
console.log(JSON.stringify(seen));
