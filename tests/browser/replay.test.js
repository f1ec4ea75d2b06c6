import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, span, spanId, traceId } from "./spans.js";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();

const figure = (page, panel, label) => page.locator(`${panel} [data-figure="${label}"] dd`).innerText();
const inspecting = (page, key) => page.locator(`#inspector[data-selected="${key}"]:not([aria-busy])`).waitFor();
const sum = (calls, field) => calls.reduce((total, call) => total + call[field], 0);

/** The amount on screen is the expected one, rounded to the digits shown. */
function assertMoney(shown, expected) {
  const digits = shown.split(".")[1].length;
  assert.ok(Math.abs(Number(shown.slice(1)) - expected) <= 0.501 * 10 ** -digits, `${shown} is not ${expected}`);
}

for (const name of ["openinference-openai", "openinference-anthropic-solo", "js-vercel-ai7-anthropic", "otel-genai-openai"]) {
  test(`stepping through ${name} by keyboard shows what the provider billed`, async (t) => {
    const project = app.project();
    const { calls } = await project.sendRecording(name);
    const page = await project.open(t, `/sessions/${calls[0].trace_id}`);

    assert.equal(await figure(page, "#session-head", "Calls"), String(calls.length));
    assert.equal(await figure(page, "#session-head", "Input"), sum(calls, "input_tokens").toLocaleString("en"));
    assertMoney(await figure(page, "#session-head", "Cost"), sum(calls, "cost_usd"));
    await page.keyboard.press("Home");
    for (const [index, call] of calls.entries()) {
      await inspecting(page, `call-${index + 1}`);
      assert.equal(await figure(page, "#inspector", "Input"), call.input_tokens.toLocaleString("en"));
      assert.equal(await figure(page, "#inspector", "Output"), call.output_tokens.toLocaleString("en"));
      assertMoney(await figure(page, "#inspector", "Cost"), call.cost_usd);
      await page.keyboard.press("ArrowRight");
    }
    await page.reload();
    await inspecting(page, `call-${calls.length}`);
  });
}

test("each view and tab is accessible, and Back returns to the one before", async (t) => {
  const project = app.project();
  const expected = await project.sendRecording("openinference-anthropic-solo");
  const page = await project.open(t, `/sessions/${expected.session_id}?span=${expected.calls[1].span_ids[0]}&whole=true`);
  await assertAccessible(page);
  for (const [panel, tab] of [["inspector", "Changes"], ["pane", "Tool calls"], ["inspector", "Output"], ["pane", "Findings"], ["inspector", "Attributes"]]) {
    await page.locator(`#${panel} .tabs a`, { hasText: tab }).click();
    await page.locator(`#${panel} .tabs [aria-current]`, { hasText: tab }).waitFor();
    if (panel === "inspector") await assertAccessible(page);
  }
  await page.goBack();
  await page.locator("#inspector .tabs [aria-current]", { hasText: "Output" }).waitFor();
  await page.locator("#pane .tabs [aria-current]", { hasText: "Findings" }).waitFor();
  await inspecting(page, "call-2");
});

test("a call is copied as a request, and the player walks to the end", async (t) => {
  const project = app.project();
  const prompt = [message("system", "Be brief."), message("user", "Hello")];
  await project.send([1, 2, 3].map((id) => chat(id, id, { session: "s", prompt, reply: "Hi" })));
  const page = await project.open(t, "/sessions/s");
  await page.keyboard.press(" ");
  await inspecting(page, "call-3");

  await page.getByText("Copy request").click();
  await page.getByText("For OpenAI Chat").click();
  await page.getByText("Copied").waitFor();
  const request = JSON.parse(await page.evaluate(() => navigator.clipboard.readText()));
  assert.deepEqual(request, { model: "gpt-4o", messages: [{ role: "system", content: "Be brief." }, { role: "user", content: "Hello" }] });
});

test("each message stands once, and search tells when a text entered and left", async (t) => {
  const project = app.project();
  const [order, noted, yes, fine] = [message("user", "My order is 東京-42"), message("assistant", "Noted"), message("user", "yes"), message("assistant", "Fine")];
  const turns = [[[order], "Noted"], [[order, noted, yes], "Fine"], [[order, noted, yes, fine, yes], "Done"], [[message("user", "Start again")], "Ready"]];
  await project.send(turns.map(([prompt, reply], index) => chat(index + 1, index + 1, { session: "a/b c?", prompt: [...prompt], reply: String(reply) })));
  const page = await project.open(t, `/sessions/${encodeURIComponent("a/b c?")}`);
  const said = await page.locator("#transcript .passage").allInnerTexts();
  assert.deepEqual(said, ["My order is 東京-42", "Noted", "yes", "Fine", "yes", "Done", "Start again", "Ready"]);

  await page.keyboard.press("f");
  await page.keyboard.type("東京\n");
  await page.getByText("Yes, in 3 of 4 calls").waitFor();
  assert.deepEqual(await page.locator(".verdict dd").allInnerTexts(), ["call 1", "calls 1–3", "call 4"]);
  assert.equal(await page.locator("#chart .carries").count(), 3);
  await assertAccessible(page);

  await page.locator("#find").fill("ready");
  await page.keyboard.press("Enter");
  await page.getByText("No, the model never saw it").waitFor();
});

test("a changed system prompt is diagnosed, and its diff opens", async (t) => {
  const project = app.project();
  const rules = "Answer every question about invoices with care. ".repeat(250);
  const attributes = { "gen_ai.provider.name": "openai", "gen_ai.usage.cache_read.input_tokens": 0 };
  const call = (id, time) => chat(1, id, { session: "s", input: 2100, attributes, prompt: [message("system", `Time: ${time}\n${rules}`), message("user", "Hi")] });
  await project.send([call(1, "10:02:11"), call(9, "10:02:46")]);
  const page = await project.open(t, `/sessions/s?span=${spanId(9)}`);
  assert.match(await page.locator("#inspector .cache").innerText(), /the prefix changed[^]*Lost [\d,]+ tokens/);
  assert.equal(await page.locator("#chart .miss").count(), 1);
  await assertAccessible(page);
  await page.getByText("Open the changed prompt").click();
  assert.equal(await page.locator("#inspector del").innerText(), "10:02:11");
  assert.equal(await page.locator("#inspector ins").innerText(), "10:02:46");
});

test("a sub-agent folds into one line, and opens when its call is selected", async (t) => {
  const project = app.project();
  const agent = (name) => ({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "session.id": "s" });
  await project.send([
    span(1, 1, { durationMs: 9000, attributes: agent("lead") }),
    chat(1, 2, { parent: 1 }),
    span(1, 3, { parent: 1, durationMs: 3000, attributes: agent("researcher") }),
    ...[4, 5].map((id) => chat(1, id, { parent: 3, input: 1000, output: 0 })),
  ]);
  const page = await project.open(t, "/sessions/s");
  assert.match(await page.locator(".sub-agent > summary").innerText(), /researcher\s+sub-agent, 2 calls\s+\$0\.0050/);
  assert.equal(await page.locator('[data-step="call-2"]').isVisible(), false);
  await page.keyboard.press("ArrowRight");
  await page.locator('[data-step="call-2"][aria-current]').waitFor();
});

test("a running session is followed live", async (t) => {
  const project = app.project();
  await project.send([chat(1, 1, { parent: 99, reply: "First" })]);
  const page = await project.open(t, `/sessions/${traceId(1)}`);
  await page.getByText("Follow live").click();
  await page.locator('#follow[aria-pressed="true"]').waitFor();
  await project.send([chat(1, 2, { parent: 99, reply: "Second" })]);
  await inspecting(page, "call-2");
  await page.locator("#transcript").getByText("Second").waitFor();
  assert.equal(await figure(page, "#session-head", "Calls"), "2");
});

test("what is unknown is not shown as zero", async (t) => {
  const project = app.project();
  await project.send([chat(1, 1, { session: "s", model: "our-own-model" }), chat(1, 2, { session: "s", input: 1000, output: 0 })]);
  const page = await project.open(t, "/sessions/s");
  assert.equal(await figure(page, "#session-head", "Cost"), "≥ $0.0025");
  assert.equal(await figure(page, "#session-head", "Cache hits"), "unknown");
  assert.equal(await figure(page, "#inspector", "Cost"), "unpriced");
  await page.getByText("Content capture is off").waitFor();
});

test("half of a call's usage is not shown as all of it", async (t) => {
  const project = app.project();
  await project.send([chat(1, 1, { session: "s", input: 1000, reply: "Hi", attributes: { "gen_ai.usage.output_tokens": undefined } })]);
  const page = await project.open(t, "/sessions/s");
  const figures = await Promise.all(["Cost", "Input", "Output"].map((name) => figure(page, "#session-head", name)));
  assert.deepEqual(figures, ["≥ $0.0025", "1,000", "unknown"]);
});

test("a live refresh and another tab keep what is being typed", async (t) => {
  const project = app.project();
  await project.send([chat(1, 1, { parent: 99, reply: "First" })]);
  const page = await project.open(t, `/sessions/${traceId(1)}?tab=scores&follow=true`);
  await page.locator("#find").fill("half typed");
  await page.locator("#inspector textarea").fill("My note");
  await project.send([chat(1, 2, { parent: 99, reply: "Second" })]);
  await page.locator('#chart [data-select="call-2"]').waitFor();
  assert.deepEqual([await page.locator("#find").inputValue(), await page.locator("#inspector textarea").inputValue()], ["half typed", "My note"]);

  await page.goto(project.url(`/sessions/${traceId(1)}?tab=scores`));
  await page.locator("#inspector textarea").fill("Kept");
  await page.locator("#inspector .tabs").getByText("Output").click();
  await page.locator("#inspector textarea").waitFor({ state: "detached" });
  await page.locator("#inspector .tabs").getByText("Scores").click();
  assert.equal(await page.locator("#inspector textarea").inputValue(), "Kept");
});

test("two sessions are compared", async (t) => {
  const project = app.project();
  const call = (id, session, input, tone) => chat(id, id, { session, input, output: 0, prompt: [message("system", `Be ${tone}.`), message("user", "Hi")], reply: "Hello" });
  await project.send([call(1, "old", 1000, "brief"), call(2, "new", 1500, "thorough")]);
  const page = await project.open(t, "/sessions/old");
  await page.getByRole("link", { name: "Compare", exact: true }).click();
  await page.locator("input[name=b]").fill("new");
  await page.keyboard.press("Enter");
  assert.match(await page.locator("tr", { hasText: "Input tokens" }).innerText(), /1,000\s+1,500\s+\+50%/);
  assert.equal(await page.locator("ins").innerText(), "thorough");
  await assertAccessible(page);
});
