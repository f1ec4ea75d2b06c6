// An app written for Langfuse, with the package `langfuse` 3, which sends its traces as events. It prints what the SDK
// gave it, as JSON.

import { Langfuse } from "langfuse";

import { CAPITALS, IMAGE, PICTURE, QUESTION, SCORES, answerPrompt, mediaReference } from "./story.js";

// A request for each event, so that they race.
const langfuse = new Langfuse({ flushAt: 1 });
const seen = { authenticated: (await langfuse.api.projectsGet()).data.length === 1 };

await langfuse.createPrompt({ name: "greeting", prompt: "Hello, {{name}}!", labels: ["production"], tags: ["shop"] });
await langfuse.createPrompt(answerPrompt("briefly", ["production"]));
await langfuse.createPrompt(answerPrompt("kindly", []));
await langfuse.updatePrompt({ name: "support/answer", version: 2, newLabels: ["production"] });
const prompt = await langfuse.getPrompt("support/answer", undefined, { type: "chat" });
seen.greeting = (await langfuse.getPrompt("greeting")).compile({ name: "Ada" });
seen.messages = prompt.compile(...QUESTION);
seen.versions = [prompt.version, (await langfuse.getPrompt("support/answer", 1)).version];
seen.fallback = (await langfuse.getPrompt("absent", undefined, { fallback: "Sorry.", maxRetries: 0 })).prompt;

const trace = langfuse.trace({ id: "order 17/answer", name: "answer", sessionId: "chat-1" });
const call = trace.generation({ name: "chat", model: prompt.config.model, input: [...seen.messages, PICTURE], prompt });
call.end({ output: "A dot.", usage: { promptTokens: 1200, completionTokens: 40 } });
trace.update({ userId: "user-42" });
for (const score of SCORES) trace.score(score);
langfuse.score({ name: "stars", value: 4, sessionId: "chat-1" });
seen.trace_url = trace.getTraceUrl();

await langfuse.createDataset({ name: "quiz/capitals", description: "Capitals", metadata: { owner: "geo" } });
for (const [country, expectedOutput] of Object.entries(CAPITALS)) {
  await langfuse.createDatasetItem({ datasetName: "quiz/capitals", id: country, input: { country }, expectedOutput });
}
const dataset = await langfuse.getDataset("quiz/capitals", { fetchItemsPageSize: 2 });
seen.items = Object.fromEntries(dataset.items.map((item) => [item.id, [item.input, item.expectedOutput]]));

async function experiment(name, answers) {
  let id;
  for (const item of dataset.items) {
    const output = answers[item.input.country];
    const trial = langfuse.trace({ input: item.input, output });
    trial.generation({ name: "ask", model: "gpt-4o-mini" }).end({ usage: { input: 1000, output: 100 } });
    trial.score({ name: "exact", value: Number(output === item.expectedOutput), comment: `Got ${output}.` });
    trial.score({ name: "length", value: output.length });
    id = (await item.link(trial, name)).datasetRunId;
  }
  langfuse.score({ name: "answered", value: dataset.items.length, datasetRunId: id });
  return { id };
}
seen.runs = [await experiment("before", CAPITALS), await experiment("after", { ...CAPITALS, Peru: "Cusco" })];

await langfuse.shutdownAsync();
const resolved = await langfuse.resolveMediaReferences({ obj: [mediaReference(IMAGE)], resolveWith: "base64DataUri" });
seen.image = resolved[0];
seen.not_served = await langfuse.api.observationsGetMany({}).catch((response) => response.error.message);
console.log(JSON.stringify(seen));
