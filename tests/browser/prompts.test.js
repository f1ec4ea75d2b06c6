import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { chat, message, span, traceId } from "./spans.js";
import { assertAccessible, assertFits, useApp } from "./support.js";

const RULES = "Answer from the returns policy, and cite the paragraph that applies. ".repeat(8).trim();
const REGISTRY = "/api/v1/prompt-registry";
const app = useApp();
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Clicks a button that asks a question, and returns the question. */
async function accept(page, name) {
  const asked = page.waitForEvent("dialog").then((dialog) => dialog.accept().then(() => dialog.message()));
  await button(page, name).click();
  return asked;
}

test("a chat prompt is written, edited and promoted", async (t) => {
  const project = app.project();
  const page = await project.open(t, "/prompts", { refusals: [400, 428] });
  await page.getByRole("link", { name: "New chat prompt" }).click();
  await page.locator("[name=text-1]").fill(`<b>${RULES}</b>`);
  await page.locator("[name=text-3]").fill("{{question}}");
  await button(page, "Save").click();
  await page.getByRole("alert").getByText("name").waitFor();
  await page.getByLabel("Name").fill("support/answer");
  await assertAccessible(page);
  await button(page, "Save").dblclick();
  await page.getByText(`<b>${RULES}</b>`).waitFor();
  await button(page, "Put on this version").click();
  await page.getByText("Put on version 1").waitFor();

  await page.getByRole("link", { name: "Edit as a new version" }).click();
  await page.locator("[name=text-1]").fill(`Today is {{date}}.\n${RULES}`);
  await button(page, "Save").click();
  await page.getByText("stands ahead of").waitFor();
  await page.getByRole("heading", { name: "From version 1 to 2" }).waitFor();
  assert.match(await accept(page, "Put on this version"), /from version 1 to 2/);
  await page.getByText("Moved from version 1 to 2").waitFor();
  await page.reload();
  await assertFits(page);
  await assertAccessible(page);
  const fetched = await project.get(`${REGISTRY}/support%2Fanswer/fetch`);
  assert.deepEqual([fetched.version, fetched.prompt[0].content], [2, `Today is {{date}}.\n${RULES}`]);
});

test("a page that is out of date undoes nobody's change unasked", async (t) => {
  const project = app.project();
  await project.post(REGISTRY, { name: "p", prompt: "One" });
  const page = await project.open(t, "/prompts/registry/p", { refusals: [409, 428] });
  await project.post(REGISTRY, { name: "p", prompt: "One", version: 1, labels: ["production"] });
  await accept(page, "Delete");
  await page.getByRole("alert").getByText("The labels have changed").waitFor();

  await page.getByRole("link", { name: "Edit as a new version" }).click();
  await page.locator("[name=text]").fill("Mine");
  await project.post(REGISTRY, { name: "p", prompt: "Theirs" });
  assert.match(await accept(page, "Save"), /Version 2 was saved while you were editing/);
  await page.getByText("Saved as version 3").waitFor();
});

test("a prompt seen in traffic is saved, keeps its calls, and prices its next version", async (t) => {
  const project = app.project();
  const prompt = [message("system", RULES), message("user", "Can I return it?")];
  await project.send([1, 2].map((trace) => chat(trace, 1, { prompt, input: 120, startMs: Date.now() - trace * 60_000 })));
  const page = await project.open(t, "/prompts");
  await page.getByRole("link", { name: "Save…" }).click();
  await page.getByLabel("Name").fill("returns");
  await button(page, "Save").click();
  await page.locator("#forecast").getByText("About $0.0008").waitFor();
  await page.getByRole("row", { name: /Version 1/ }).getByRole("link", { name: "2", exact: true }).waitFor();

  await project.post(REGISTRY, { name: "returns", prompt: RULES, config: { model: "gpt-4o-mini" } });
  await page.goto(project.url("/prompts/registry/returns"));
  await page.locator("#forecast").getByText("About $0.000048").waitFor();
  await page.goto(project.url("/prompts"));
  await page.getByRole("link", { name: "Registry" }).waitFor();
  await assertFits(page);
  await assertAccessible(page);
});

test("an uploaded image shows in the replay, and a refused request on the overview", async (t) => {
  const project = app.project();
  const png = Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==", "base64");
  const sha256Hash = createHash("sha256").update(png).digest("base64");
  const { mediaId, uploadUrl } = await project.post("/api/public/media", { traceId: traceId(1), contentType: "image/png", contentLength: png.length, sha256Hash });
  await fetch(uploadUrl, { method: "PUT", body: png });
  const url = `@@@langfuseMedia:type=image/png|id=${mediaId}|source=base64_data_uri@@@`;
  const input = [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }];
  const attributes = { "langfuse.observation.type": "generation", "langfuse.observation.model.name": "gpt-4o", "langfuse.observation.input": input, "session.id": "s" };
  await project.send([span(1, 1, { attributes, startMs: Date.now() - 1000 })]);
  const page = await project.open(t, "/sessions/s");
  await page.waitForFunction(() => document.querySelector(".media img")?.naturalWidth === 1);

  await project.send([span(2, 1, { attributes: { "langfuse.observation.metadata.picture": url } })]);
  await project.post("/api/public/v2/datasets", { name: "d" });
  await project.post("/api/public/dataset-items", { datasetName: "d", input: { picture: url } });
  for (const path of [`/traces/${traceId(2)}`, "/evals/datasets/d"]) {
    await page.goto(project.url(path));
    await page.waitForFunction(() => document.querySelector(".media img")?.naturalWidth === 1);
  }

  await fetch(project.url("/api/public/annotation-queues"));
  await page.goto(project.url("/dashboards/overview"));
  await page.getByText("refused at GET /api/public/annotation-queues").waitFor();
});

test("a refused request shows in a project with no spans, and in one with only old spans", async (t) => {
  const project = app.project();
  await fetch(project.url("/api/public/v2/prompts/missing"));
  const page = await project.open(t, "/dashboards/overview");
  await page.getByText("This project has no spans yet").waitFor();
  const refusal = page.getByText("refused at GET /api/public/v2/prompts");
  await refusal.waitFor();

  const attributes = { "langfuse.observation.type": "generation", "langfuse.observation.model.name": "gpt-4o" };
  await project.send([span(1, 1, { attributes, startMs: Date.now() - 10 * 24 * 3600 * 1000 })]);
  for (const range of ["all", "24h"]) {
    await page.goto(project.url(`/dashboards/overview?range=${range}`));
    await refusal.waitFor();
  }
});

test("the page of a trace leads to its scores", async (t) => {
  const project = app.project();
  await project.send([span(1, 1, { attributes: { "session.id": "s" } })]);
  await project.post("/api/public/scores", { traceId: traceId(1), name: "tone", value: "polite" });
  const page = await project.open(t, `/traces/${traceId(1)}`);
  await page.getByRole("link", { name: "1 score" }).click();
  await page.locator(".score-panel .score").getByText("polite").waitFor();
});

test("an experiment shows its scores, and their change from a baseline", async (t) => {
  const project = app.project();
  for (const [trace, run, value] of [[1, "before", 0.5], [2, "after", 0.75]]) {
    const attributes = {
      "langfuse.experiment.id": run,
      "langfuse.experiment.name": run,
      "langfuse.experiment.item.id": "item",
      "langfuse.experiment.item.root_observation_id": "0000000000000001",
      "langfuse.observation.input": "Why?",
      "langfuse.observation.output": `Said ${run}.`,
    };
    await project.send([span(trace, 1, { attributes })]);
    await project.post("/api/public/scores", { traceId: traceId(trace), name: "closeness", value });
  }
  const page = await project.open(t, "/evals/runs");
  await page.getByRole("link", { name: "after" }).first().click();
  await page.getByRole("row", { name: /closeness The mean of 1 case 0.75/ }).waitFor();
  await page.goto(project.url("/evals/runs/after?baseline=before"));
  await page.getByRole("row", { name: /closeness 1 shared case 0.5 0.75 \+0.25 Too few cases/ }).waitFor();
  await assertFits(page);
  await assertAccessible(page);
});
