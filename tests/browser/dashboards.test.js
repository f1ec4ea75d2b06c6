import assert from "node:assert/strict";
import { test } from "node:test";
import { chat, message, span } from "./spans.js";
import { useApp } from "./support.js";

const app = useApp();
const HOUR_MS = 3_600_000;
const START_MS = Date.parse("2026-03-02T00:00:00Z");
const THAT_DAY = "from=2026-03-02T00:00:00Z&to=2026-03-03T00:00:00Z";

/** A session of one call, this many hours into the day. */
function session(trace, name, hours, options = {}) {
  const prompt = [message("system", "You help with parcels."), message("user", `A question in ${name}`)];
  return chat(trace, 1, { session: name, startMs: START_MS + hours * HOUR_MS, prompt, reply: "An answer", ...options });
}

test("a guardrail hit leads from a dashboard to its place in the replay", async (t) => {
  const project = app.project();
  const attributes = {
    "gen_ai.operation.name": "run_guardrail",
    "gen_ai.security.guardrail.name": "card_numbers",
    "gen_ai.security.verdict.type": "deny",
  };
  const hit = span(2, 2, { parent: 1, startMs: START_MS + 5 * HOUR_MS + 100, attributes });
  await project.send([session(1, "calm", 1), session(2, "blocked", 5), hit]);

  const page = await project.open(t, "/dashboards");
  await page.getByRole("navigation", { name: "Dashboards" }).getByRole("link", { name: "Errors" }).click();
  await page.getByRole("cell").getByRole("link", { name: "card_numbers" }).click();
  await page.waitForURL(/\/sessions\?/);
  assert.equal(await page.locator("[data-row]").count(), 1);
  await page.locator("[data-row] a").first().click();
  await page.waitForURL(/\/sessions\/blocked/);
  await page.getByText("card_numbers").first().waitFor();
});

test("a bar tells its time in the viewer's zone, and leads to its own sessions", async (t) => {
  const project = app.project();
  const model = "<img src=x onerror=alert(1)>";
  await project.send([session(1, "early", 1), session(2, "late", 5, { input: 400_000, output: 0 }), session(3, "odd", 5, { model })]);

  const page = await project.open(t, `/dashboards/overview?${THAT_DAY}`, { timezoneId: "Asia/Tokyo" });
  await page.getByRole("heading", { name: `${model} has no price` }).waitFor();
  const bar = page.locator(".panel", { hasText: "Cost by model" }).locator(".bar").last();
  await bar.hover();
  assert.equal(await page.getByRole("tooltip").textContent(), "Mar 2, 14:00 – 15:00\ngpt-4o: $1.00");
  await bar.click();
  await page.waitForURL(/\/sessions\?/);
  assert.match((await page.locator("[data-row]").allTextContents()).join("|"), /^[^|]*A question in late[^|]*$/);
});

test("a period with nothing in it says where the data is", async (t) => {
  const project = app.project();
  await project.send([session(1, "old", 1)]);
  const page = await project.open(t, "/dashboards/cost?range=1h");
  await page.getByRole("link", { name: "Look at all time" }).click();
  await page.locator(".bar").first().waitFor();
});

test("a bar opens the session whose trace began long before it", async (t) => {
  const project = app.project();
  await project.send([session(1, "long", 1), chat(1, 2, { session: "long", startMs: START_MS + 9 * HOUR_MS })]);
  const page = await project.open(t, `/dashboards/cost?${THAT_DAY}`);
  assert.equal(await page.locator(".chart-plot").first().locator(".column:has(a)").count(), 2);
  await page.locator(".chart-plot").first().locator(".bar").last().click();
  await page.locator("[data-open]").click();
  assert.equal(await page.locator("#inspector h2").textContent(), "Call 2");
});

test("a span from a wrong clock moves neither a period nor its trace", async () => {
  const project = app.project();
  const at = (trace, id, time) => chat(trace, id, { parent: 1, startMs: new Date(time).getTime() });
  const root = span(1, 1, { startMs: Date.now() - 61_000 });
  await project.send([root, at(1, 2, Date.now() - 60_000), at(1, 3, "1970-01-02"), at(2, 2, "2099-01-01")]);
  const dashboard = await project.get("/api/v1/dashboards/cost?range=24h");
  assert.ok(Date.parse(dashboard.to) < Date.now() + HOUR_MS, dashboard.to);
  assert.equal((await project.get("/api/v1/usage?range=1h")).totals.model_calls, 1);
  assert.equal((await project.get("/api/v1/traces?range=24h")).items.length, 1);
});
