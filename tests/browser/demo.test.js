import assert from "node:assert/strict";
import { test } from "node:test";
import { links, numbers, read, visitAll } from "./crawler.js";
import { assertAccessible, assertFits, useApp } from "./support.js";

const app = useApp(["--demo"]);
const PAGES = ["/sessions", "/traces", "/spans", "/compare", "/prompts", "/libraries", "/settings"];
const EVALS = ["", "/rules", "/review", "/datasets", "/runs", "/alerts"].map((path) => `/evals${path}`);
/** The measures whose sessions add up to the whole. */
const SUMS = /^(count|cost|errors|retries|guardrail_hits|failures|model_calls|tool_calls|sessions|\w*tokens|avoidable_cost|cache_lost_cost)$/;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const isClose = (left, right) => Math.abs(left - right) <= 1e-7 * Math.max(1, right);

async function demo() {
  const project = app.project("demo");
  await project.settle();
  const dashboards = (await project.get("/api/v1/dashboards")).items.map(({ name }) => `/dashboards/${name}`);
  return { project, dashboards };
}

/** Runs in the page. */
function overlappingLabels(charts) {
  return charts.flatMap((chart) => {
    const shown = [...chart.querySelectorAll(".time-label")].filter((label) => label.checkVisibility({ visibilityProperty: true }));
    const overlaps = (label, place) => place > 0 && label.getBoundingClientRect().left < shown[place - 1].getBoundingClientRect().right;
    return shown.filter(overlaps).map((label) => label.textContent);
  });
}

async function follow({ url, value }) {
  const html = await read(url);
  const isList = ["/sessions", "/traces", "/spans"].includes(url.pathname);
  // The time picker offers its periods whatever they hold.
  const isPreset = url.searchParams.has("range") && url.searchParams.size === 2;
  assert.ok(!isList || isPreset || html.includes("data-row"), `${url} opens an empty list`);
  if (value === undefined) return;
  const measure = url.searchParams.get("measure");
  const [figure] = numbers(html, "data-figure");
  // A rate of errors opens the errors themselves, and a percentile is an estimate.
  if (!/^error_rate$|_p\d\d$/.test(measure)) assert.ok(isClose(figure, Number(value)), `${url} shows ${figure}, not ${value}`);
  if (!SUMS.test(measure)) return;
  const shares = numbers(html, "data-share");
  for (let [page, number] = [html, 2]; page.includes(">Next page<"); number++) {
    page = await read(`${url}&cursor=${number}`);
    shares.push(...numbers(page, "data-share"));
  }
  assert.ok(isClose(sum(shares), Number(value)), `${url} adds up to ${sum(shares)}, not ${value}`);
}

test("no link is dead or opens an empty list, and each figure's sessions add up to it", async () => {
  const { project, dashboards } = await demo();
  const [session] = (await project.get("/api/v1/sessions?q=service:research-desk%20has:guardrail")).items;
  const [trace] = (await project.get("/api/v1/traces?q=has:retry")).items;
  const details = [`/sessions/${session.session_id}`, `/traces/${trace.trace_id}`, "/sessions?part=overview"];
  const found = new Map();
  for (const path of [...PAGES, ...EVALS, ...dashboards, ...details]) {
    for (const link of links(await read(project.url(path)), project.serverUrl)) found.set(link.url.href, link);
  }
  const all = [...found.values()];
  assert.ok(all.filter(({ value }) => value).length > 500);
  await visitAll(all, follow);
});

test("tiles, tables and charts agree under a filter", async () => {
  const { project } = await demo();
  const { panels } = await project.get("/api/v1/dashboards/errors?range=7d&q=status:error");
  const tile = panels[0].stats.find(({ measure }) => measure === "errors");
  const chart = panels.find(({ series }) => series?.[0].source === "errors");
  assert.ok(tile.value > 0);
  assert.equal(tile.value, sum(chart.series.map(({ value }) => value)));
  assert.ok(panels[0].stats.find(({ measure }) => measure === "error_rate").value <= 1);

  const tools = (await project.get("/api/v1/dashboards/tools?range=7d&q=tool:read_file")).panels;
  const carried = tools.find(({ title }) => title === "In the prompt");
  assert.equal(sum(carried.rows.map(({ values }) => values.at(-1))), tools[0].stats[0].value);

  const outcomes = (await project.get("/api/v1/dashboards/cache?range=7d")).panels.find(({ title }) => title === "Outcomes");
  assert.deepEqual(outcomes.rows.find(({ key }) => key === "unknown").values.slice(1), [null, null]);

  const html = await read(project.url("/dashboards/waste?q=%22refund%20policy%22%20OR%20refund"));
  assert.doesNotMatch(html, /Unused tools/);
});

test("the rows of the Waste and Cache pages add up to their headline", async (t) => {
  const { project } = await demo();
  assert.match((await project.open(t, "/")).url(), /\/sessions\?.*range=7d/);
  for (const [name, measure] of [["waste", "avoidable_cost"], ["cache", "cache_lost_cost"]]) {
    const page = await project.open(t, `/dashboards/${name}`);
    assert.equal(await page.locator("#time-picker summary").textContent(), "Last 7 days");
    const headline = Number(await page.locator(`a.stat[href*="measure=${measure}"]`).getAttribute("data-value"));
    const rows = await page.locator(".panel > table tr[data-usd]").evaluateAll((rows) => rows.map((row) => Number(row.dataset.usd)));
    assert.ok(rows.length > 2 && isClose(rows.pop(), headline) && isClose(sum(rows), headline), `${name}: ${rows}, not ${headline}`);
  }
});

test("a row opens at the guardrail hit or the retry that it was found by, with what that cost", async (t) => {
  const { project } = await demo();
  const cases = [
    ["guardrail:licensed_content", /Guardrail.*licensed_content.*not billed/, ".sub-agent[open] "],
    ["guardrail:pii", /Guardrail.*pii.*\$0\.0+[1-9]/, ""],
    ['has:retry error:"broke off"', /Retry.*broke off.*\$0\.0*[1-9]/, ""],
  ];
  for (const [filter, expected, place] of cases) {
    const page = await project.open(t, `/sessions?q=${encodeURIComponent(filter)}`);
    await page.locator("[data-open]").first().click();
    assert.match(await page.locator(`#transcript ${place}[data-step][aria-current]`).textContent(), expected);
  }
  const customers = await project.get("/api/v1/usage?group_by=attr.customer");
  assert.ok(customers.rows.filter(({ key }) => key).length >= 5);
});

test("every page fits the window and is accessible, west of UTC", async (t) => {
  const { project, dashboards } = await demo();
  const page = await project.open(t, "/prompts", { timezoneId: "America/Los_Angeles" });
  await page.getByRole("link", { name: "With previous" }).first().click();
  await page.locator(".prompt-diff").waitFor();
  await assertAccessible(page);
  for (const path of ["/prompts", "/compare", "/sessions?measure=cost", ...dashboards]) {
    await page.goto(project.url(path));
    const figures = path === "/dashboards/Customers" ? ".usage-table [data-row]" : ".bar";
    assert.ok(!dashboards.includes(path) || (await page.locator(figures).count()) > 0, path);
    await assertFits(page);
    assert.deepEqual(await page.locator(".chart-plot").evaluateAll(overlappingLabels), [], path);
    await assertAccessible(page);
  }
  await page.goto(project.url("/dashboards/overview?range=3d"));
  assert.equal(await page.locator(".panel h2").first().textContent(), "Top findings");
  const labels = await page.locator(".chart-plot").first().locator(".time-label").allTextContents();
  assert.ok(labels.filter((label) => /^[A-Z][a-z]{2} \d/.test(label)).length >= 3, labels.join("|"));
});
