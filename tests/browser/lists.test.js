import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { chat, message, span, traceId } from "./spans.js";
import { assertAccessible, useApp } from "./support.js";

const app = useApp();
const MORNING_MS = Date.parse("2026-03-01T09:00:00Z");

/** A session of one call, `number` minutes into the morning. */
function asked(number, question, options = {}) {
  const startMs = MORNING_MS + number * 60_000;
  return chat(number, 1, { session: `s-${number}`, prompt: [message("user", question)], reply: "Done.", startMs, ...options });
}

function toolCall(trace, name, argumentText, error) {
  const attributes = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": argumentText };
  return span(trace, 2, { name: `execute_tool ${name}`, parent: 1, startMs: MORNING_MS + trace * 60_000 + 100, error, attributes });
}

async function shop() {
  const project = app.project();
  await project.send([
    asked(1, "Where is my parcel?", { attributes: { "user.id": "user-7" } }),
    toolCall(1, "read_file", '{"path": "src/parcel.rs"}'),
    asked(2, "Fix the rounding", { model: "claude-haiku-4-5", input: 9000 }),
    toolCall(2, "read_file", '{"path": "src/invoice.rs"}', "Permission denied"),
    asked(3, "<img src=x onerror=alert(1)> 退款"),
  ]);
  return project;
}

/** Waits until the list shows these titles. */
async function expectRows(page, titles) {
  const shown = (wanted) => [...document.querySelectorAll("[data-open]")].map((link) => link.textContent).join("|") === wanted;
  await page.waitForFunction(shown, titles.join("|")).catch(() => undefined);
  assert.deepEqual(await page.locator("[data-open]").allTextContents(), titles);
}

async function filterBy(page, text) {
  await page.getByRole("combobox", { name: "Filter" }).fill(text);
  await page.keyboard.press("Enter");
}

test("a failed tool call is found by search", async (t) => {
  const page = await (await shop()).open(t, "/sessions");
  await page.locator("#search").fill("src/invoice.rs");
  await page.keyboard.press("Enter");
  await expectRows(page, ["Fix the rounding"]);
  assert.equal(await page.locator("#rows mark").textContent(), "src/invoice.rs");
  assert.equal(await page.locator("#rows .badge.bad").textContent(), "1 error");

  await page.getByRole("navigation", { name: "List" }).getByText("Spans").click();
  await expectRows(page, ["execute_tool read_file"]);
  await page.locator("#count", { hasText: "1 span" }).waitFor();
  await assertAccessible(page);
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.waitForURL(new RegExp(`/traces/${traceId(2)}.*span=0000000000000002`));
  await page.getByText("Permission denied").first().waitFor();
});

test("the most expensive session is found, explained, and its changed prompt opened", async (t) => {
  const call = (id, time) => {
    const system = `Time: ${time}\n${"Follow the house rules for refunds. ".repeat(600)}`;
    const prompt = [message("system", system), message("user", "Audit the ledger")];
    const attributes = { "gen_ai.usage.cache_read.input_tokens": 0, "gen_ai.usage.cache_creation.input_tokens": 4200 };
    return chat(7, id, { session: "dear", model: "claude-sonnet-4-5", input: 4220, prompt, reply: "Done.", startMs: MORNING_MS + id * 9000, attributes });
  };
  const project = await shop();
  await project.send([call(1, "10:02:11"), call(2, "10:02:46")]);
  const page = await project.open(t, "/");
  await page.getByRole("link", { name: "Cost", exact: true }).click();
  await page.locator("th[aria-sort=descending]", { hasText: "Cost" }).waitFor();
  const mostExpensive = page.locator("[data-row]").first();
  assert.match(await mostExpensive.innerText(), /Audit the ledger[^]*% waste/);
  await mostExpensive.getByRole("link").click();
  await page.getByRole("link", { name: /^Avoidable/ }).click();
  await page.locator(".finding", { hasText: "Cache miss" }).getByRole("link").last().click();
  await page.getByRole("link", { name: "Open the changed prompt" }).click();
  await page.locator(".passage ins", { hasText: "46" }).waitFor();
  assert.match(await page.locator(".passage del").innerText(), /11/);
});

test("the filter box completes, and points at a mistake", async (t) => {
  const page = await (await shop()).open(t, "/traces?q=%F0%9F%98%80+modle:x", { status: 400 });
  assert.equal(await page.locator("#filter-mistake mark").textContent(), "modle");
  await assertAccessible(page);

  await page.keyboard.press("/");
  await page.locator("#filter").fill("-😀 mod");
  await page.getByRole("option", { name: /^model:/ }).waitFor();
  await page.keyboard.press("Tab");
  await page.getByRole("option", { name: "claude-haiku-4-5" }).waitFor();
  await assertAccessible(page);
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  assert.equal(await page.locator("#filter").inputValue(), "-😀 model:claude-haiku-4-5 ");

  await page.locator("#filter").fill("kind:llm x");
  await page.locator("#filter-mistake mark", { hasText: "llm" }).waitFor();
  await filterBy(page, "tokens>5k");
  await expectRows(page, ["Fix the rounding"]);
});

test("facets, bars and the time picker narrow a list, and Back undoes it", async (t) => {
  const everything = ["<img src=x onerror=alert(1)> 退款", "Fix the rounding", "Where is my parcel?"];
  const page = await (await shop()).open(t, "/sessions", { timezoneId: "Asia/Tokyo" });
  await expectRows(page, everything);
  await page.locator("[data-facet=has] a", { hasText: "error" }).click();
  await expectRows(page, ["Fix the rounding"]);
  assert.equal(await page.locator("#filter").inputValue(), "has:error");
  await assertAccessible(page);
  await page.locator("[data-facet=has] a[aria-current]").click();
  await expectRows(page, everything);

  await page.locator("#count", { hasText: "3 sessions" }).waitFor();
  await page.locator(".bars a").first().hover();
  await page.mouse.down();
  await page.locator(".bars a").nth(-2).hover();
  await page.mouse.up();
  await expectRows(page, everything.slice(1));
  await page.locator("#count", { hasText: "2 sessions" }).waitFor();
  await page.locator(".bars a").first().click();
  await expectRows(page, everything.slice(2));
  await page.goBack();
  await expectRows(page, everything.slice(1));

  await page.locator("#time-picker summary").click();
  assert.equal(await page.getByLabel("From", { exact: true }).inputValue(), "2026-03-01T18:01");
  await page.getByLabel("From", { exact: true }).fill("2026-03-01T18:02");
  await page.getByRole("button", { name: "Apply" }).click();
  await expectRows(page, ["Fix the rounding"]);
  await page.locator("#time-picker summary").click();
  await page.getByText("Last hour").click();
  await page.getByText("This project has traces from").waitFor();
  await page.getByText("Look at all time").click();
  await expectRows(page, everything);
});

test("a filter is saved, used and removed", async (t) => {
  const project = await shop();
  const page = await project.open(t, "/traces?q=tokens%3E5k");
  await page.locator("#saved-filters summary").click();
  await page.getByLabel("Save this filter as").fill("<b>Large</b>");
  await page.keyboard.press("Enter");
  await page.locator(".saved-list").waitFor({ state: "attached" });
  await page.goto(project.url("/spans"));
  await page.locator("#saved-filters summary").click();
  await assertAccessible(page);
  await page.getByRole("link", { name: "<b>Large</b>" }).click();
  await expectRows(page, ["Fix the rounding"]);
  await page.locator("#saved-filters summary").click();
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Remove" }).click();
  await page.locator(".saved-list").waitFor({ state: "detached" });
});

test("a pasted id opens what it names", async (t) => {
  const page = await (await shop()).open(t, "/traces");
  await filterBy(page, "user-7");
  await expectRows(page, ["Where is my parcel?"]);
  assert.equal(await page.locator("#filter").inputValue(), "user:user-7");
  await filterBy(page, "s-2");
  await page.waitForURL(/\/sessions\/s-2/);
  await page.locator("#search").fill(traceId(3));
  await page.keyboard.press("Enter");
  await page.waitForURL(new RegExp(`/traces/${traceId(3)}`));
});

test("next and previous keep the place in a list, across its pages", async (t) => {
  const project = await shop();
  const page = await project.open(t, "/sessions?limit=2&order=asc");
  await page.getByText("Fix the rounding").click();
  for (const [key, session] of [["K", 1], ["J", 2], ["J", 3]]) {
    await page.locator("#place").waitFor();
    await page.keyboard.press(String(key));
    await page.waitForURL(new RegExp(`/sessions/s-${session}`));
  }
  assert.ok(await page.getByRole("button", { name: "Next in the list" }).isDisabled());
  await page.getByRole("link", { name: "Back to the sessions" }).click();
  await page.locator("[data-open]:focus", { hasText: "退款" }).waitFor();
});

test("an empty project shows how to send a span, and then follows live", async (t) => {
  const project = app.project("it's new");
  const page = await project.open(t, "/");
  assert.equal(await page.locator("#endpoint").textContent(), project.serverUrl);
  await page.getByText("A test span").click();
  await page.getByText("My first span").waitFor();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Copy" }).last().click();
  await page.getByText("Copied").waitFor();
  const snippet = await page.evaluate(() => navigator.clipboard.readText());
  execFileSync("sh", ["-c", snippet], { stdio: "ignore", env: { PATH: process.env.PATH } });
  await expectRows(page, ["My first span"]);

  await page.locator("#live").click();
  await page.locator("#live[aria-current]").waitFor();
  await project.send([chat(9, 2, { parent: 1, startMs: Date.now() + 1000, prompt: [message("user", "Still there?")] })]);
  await expectRows(page, ["Still there?", "My first span"]);
  assert.equal(await page.locator("[data-row] .running").first().textContent(), "running");
});
