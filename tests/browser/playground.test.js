import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { chat, message } from "./spans.js";
import { assertAccessible, assertFits, Project, startServer, useApp } from "./support.js";

const ANSWER = "It is in Bergen now.";
const REPLIES = {
  "/v1/chat/completions": { choices: [{ message: { content: ANSWER } }], usage: { prompt_tokens: 1000, completion_tokens: 100 } },
  "/v1/responses": { output: [{ type: "message", content: [{ type: "output_text", text: ANSWER }] }], usage: { input_tokens: 1000, output_tokens: 100 } },
  "/v1/messages": { content: [{ type: "text", text: ANSWER }], usage: { input_tokens: 1000, output_tokens: 100 } },
};

const requests = [];
const provider = createServer(async (request, response) => {
  const body = await text(request);
  requests.push({ path: request.url, body });
  const isKnown = JSON.parse(body).model !== "nothing";
  response.writeHead(isKnown ? 200 : 404).end(JSON.stringify(isKnown ? REPLIES[request.url] : { error: { message: "No such model" } }));
}).listen(0, "127.0.0.1");
await once(provider, "listening");

const folder = mkdtempSync(join(tmpdir(), "spanledger-playground-"));
const endpoint = (api, model) => `[evals.endpoints.${api}]\napi = "${api}"\nmodel = "${model}"\nurl = "http://127.0.0.1:${provider.address().port}/v1"\n`;
writeFileSync(join(folder, "config.toml"), endpoint("openai", "gpt-4o") + endpoint("responses", "gpt-4o-mini") + endpoint("anthropic", "claude-sonnet-4-5"));
const app = useApp(["--config", join(folder, "config.toml")]);
after(() => {
  provider.close();
  rmSync(folder, { recursive: true });
});

async function openPlayground(t, project) {
  const prompt = [message("system", "You track parcels."), message("user", "Where is it?"), message("assistant", "Which?"), message("user", "Mine")];
  const attributes = { "gen_ai.tool.definitions": [{ type: "function", name: "track", parameters: { type: "object" } }], "gen_ai.request.temperature": 0.2 };
  await project.send([chat(1, 1, { session: "parcel", prompt, reply: "It is in Oslo now.", attributes })]);
  const page = await project.open(t, "/sessions/parcel", { refusals: [400, 502] });
  await page.getByRole("link", { name: "Edit and run again" }).click();
  await page.locator("#recorded").getByText("It is in Oslo now.").waitFor();
  return page;
}

test("an edited call runs on each kind of endpoint, beside the recorded one", async (t) => {
  const page = await openPlayground(t, app.project());
  await page.getByRole("textbox", { name: "System", exact: true }).fill("You are brief.");
  await page.getByLabel("Leave out").last().check();
  await page.getByText("Add a message").click();
  await page.getByLabel("Text of the new message").fill("Order 7");
  await page.locator("summary", { hasText: "Tools" }).click();
  await page.getByLabel("Tools, as a JSON array").fill('[{"name": "locate", "parameters": {"maximum": 23456789012345678901}}]');

  const runs = [["openai", "/v1/chat/completions", "$0.0035"], ["responses", "/v1/responses", "$0.00021"], ["anthropic", "/v1/messages", "$0.0045"]];
  for (const [name, path, cost] of runs) {
    await page.getByLabel("Endpoint").selectOption(name);
    await page.getByRole("button", { name: "Run" }).dblclick();
    await page.locator("#rerun").getByText(cost).waitFor();
    const [request, ...others] = requests.splice(0);
    assert.deepEqual([request.path, others], [path, []]);
    for (const part of ["You are brief.", "Where is it?", "Order 7", '"locate"', ":23456789012345678901}", '"temperature":0.2']) {
      assert.ok(request.body.includes(part), `${part} is not in ${request.body}`);
    }
    assert.doesNotMatch(request.body, /Mine|track/);
  }
  await page.reload();
  await page.locator("#difference").waitFor();
  assert.deepEqual(await page.locator("#difference :is(del, ins)").allTextContents().then((words) => words.map((word) => word.trim())), ["Oslo", "Bergen"]);
  assert.equal(await page.locator("#difference .cost").textContent(), "$0.0042 more");
  assert.equal(await page.getByRole("textbox", { name: "System", exact: true }).inputValue(), "You are brief.");
  await assertFits(page);
  await assertAccessible(page);
});

test("a version of the registry runs with its variables filled in", async (t) => {
  const project = app.project();
  const prompt = [{ role: "system", content: "You serve {{shop}}." }, { placeholder: "history" }, { role: "user", content: "{{question}}" }];
  await project.post("/api/v1/prompt-registry", { name: "a/b", prompt, config: { model: "gpt-4o", temperature: 0.3 } });
  const page = await project.open(t, "/prompts/registry/a%2Fb");
  await page.getByRole("link", { name: "Playground" }).click();
  await page.getByLabel("Endpoint").selectOption("openai");
  await page.getByLabel("shop", { exact: true }).fill("Fernway");
  await page.getByLabel("question", { exact: true }).fill("Where is {{shop}}?");
  await page.getByRole("button", { name: "Run" }).click();
  await page.locator("#rerun").getByText(ANSWER).waitFor();
  const sent = JSON.parse(requests.splice(0)[0].body);
  assert.deepEqual([sent.temperature, sent.messages.map(({ content }) => content)], [0.3, ["You serve Fernway.", "Where is {{shop}}?"]]);
});

test("a mistake, or the provider's refusal, shows in the form", async (t) => {
  const page = await openPlayground(t, app.project());
  await page.getByLabel("Model").fill("nothing");
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByRole("alert").getByText("No such model").waitFor();
  await page.locator("summary", { hasText: "Settings" }).click();
  await page.getByLabel("Settings, as a JSON object").fill("{temperature: 1}");
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByRole("alert").getByText("The settings must be a JSON object").waitFor();
});

test("a tool call is not sent without its result", async (t) => {
  const project = app.project();
  const call = { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "track", arguments: {} }] };
  const result = { role: "tool", parts: [{ type: "tool_call_response", id: "c1", response: "Oslo" }] };
  await project.send([chat(1, 1, { session: "tool", prompt: [message("user", "Where is it?"), call, result], reply: "In Oslo" })]);
  const page = await project.open(t, "/sessions/tool", { refusals: [400] });
  await page.getByRole("link", { name: "Edit and run again" }).click();
  await page.getByLabel("Leave out").last().check();
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByRole("alert").getByText("go together").waitFor();
});

test("with no endpoint, it says how to add one", async (t) => {
  const server = await startServer();
  t.after(server.stop);
  const page = await openPlayground(t, new Project(server.url, app.project().browser, "bare"));
  await page.getByText("[evals.endpoints.openai]").waitFor();
  assert.equal(await page.getByRole("button", { name: "Run" }).count(), 0);
});

test("a dataset runs against two variants, from the playground and from a prompt's page", async (t) => {
  const project = app.project();
  await project.post("/api/v1/datasets/parcels/cases", { cases: [{ input: "Where?", expected: ANSWER }, { input: "When?", expected: "Today" }] });
  const page = await openPlayground(t, project);
  await page.getByLabel("Model").fill("gpt-4o-mini");
  await page.getByText("Run a dataset").click();
  await page.getByLabel("Budget").fill("");
  await page.getByRole("button", { name: "Start the experiment" }).click();
  await page.getByText("The budget must be above $0.").waitFor();
  await page.getByLabel("Budget").fill("0.5");
  await page.getByRole("button", { name: "Start the experiment" }).dblclick();
  const row = (name) => page.locator("tbody tr", { hasText: name }).innerText();
  assert.match(await row("Cost of a trial"), /2 shared cases\s+\$0\.0035.*\$0\.00021.*Lower/s);
  assert.match(await row("Pass rate"), /50%.*50%.*Can't tell/s);
  assert.deepEqual(JSON.parse(requests.at(-1).body).messages.map(({ content }) => content), ["You track parcels.", "When?"]);
  await assertAccessible(page);
  await assertFits(page);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "Export CSV" }).click()]);
  assert.match(await text(await download.createReadStream()), /"pass_rate","share","2"/);

  for (const prompt of ["Track {{parcel}}", "Find {{parcel}}"]) await project.post("/api/v1/prompt-registry", { name: "tracker", prompt });
  await page.goto(project.url("/prompts"));
  await page.getByRole("link", { name: "tracker" }).first().click();
  await page.getByRole("link", { name: "Run a dataset" }).click();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Start" }).click();
  await page.getByRole("columnheader", { name: "Baseline: tracker v1 · gpt-4o" }).waitFor();
  assert.deepEqual(requests.slice(-2).map(({ body }) => JSON.parse(body).messages[0].content).sort(), ["Find When?", "Track When?"]);

  await page.getByRole("link", { name: "Runs", exact: true }).click();
  assert.equal(await page.locator(".score-chart circle").count(), 4);
  await assertAccessible(page);
  await page.locator("tbody").getByRole("link", { name: "tracker v2" }).click();
  await page.getByRole("button", { name: "Pin as the baseline" }).click();
  await page.getByText("Pinned", { exact: true }).waitFor();
});
