import assert from "node:assert/strict";
import { test } from "node:test";
import { links, read, visitAll } from "./crawler.js";
import { chat, message, traceId } from "./spans.js";
import { assertFits, useApp } from "./support.js";

const app = useApp();
const LONG = "a_long_name_".repeat(8);
const PASSWORD = "correct horse battery";
const call = () => chat(1, 1, { session: "one", prompt: [message("user", "Hello")], reply: "Hi" });

async function write(project, method, path, body) {
  const response = await fetch(project.url(path), { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
  assert.ok(response.ok, await response.text());
}

/** A rule, an alert, a dataset, a score and a saved filter, all with long names. */
async function furnish(project) {
  await project.send([call()]);
  await write(project, "PUT", `/api/v1/evals/rules/${LONG}`, { graders: [{ type: "contains", expected: "Hi", name: LONG }] });
  await write(project, "PUT", `/api/v1/alerts/${LONG}`, { metric: "cost", above: 5 });
  await write(project, "POST", `/api/v1/datasets/${LONG}/cases`, { cases: [{ id: LONG, input: LONG }] });
  await write(project, "POST", "/api/v1/scores", { name: LONG, trace_id: traceId(1), value: 1 });
  await write(project, "PUT", `/api/v1/saved-filters/${LONG}`, { q: "has:error", list: "sessions" });
}

test("a mistake shows within its form, a try outlasts Back and reload, and a double click saves once", async (t) => {
  const project = app.project();
  await project.send([call()]);
  const page = await project.open(t, "/evals/rule", { refusals: [400] });
  await page.getByLabel("Name").fill("greeting");
  await page.getByLabel("Filter").fill("cost>>");
  await page.getByRole("button", { name: "Contains" }).click();
  await page.getByRole("button", { name: "Save" }).click();
  await page.locator("form .form-mistake").waitFor();
  await page.getByLabel("Filter").fill("");
  await page.getByLabel("Try it on").selectOption("all");
  // A trace is graded once it has been quiet for some seconds.
  for (let tries = 0; tries < 60 && (await page.locator("#result a").count()) === 0; tries++) {
    await page.getByRole("button", { name: "Try" }).click();
    await page.waitForTimeout(1000);
  }
  await page.locator("#result").getByRole("link").first().click();
  await page.waitForURL(/\/sessions\/one/);
  for (const move of [() => page.goBack(), () => page.reload()]) {
    await move();
    await page.getByText("The latest, graded but not stored").waitFor();
    assert.equal(await page.getByLabel("Name").inputValue(), "greeting");
  }
  await page.getByRole("button", { name: "Save" }).dblclick();
  await page.waitForURL(/\/evals\/rules/);
  assert.equal((await project.get("/api/v1/evals/rules")).items.length, 1);
});

test("a mistake in the address shows beside the controls, and no link can forge a message", async (t) => {
  const project = app.project();
  await project.send([call()]);
  const page = await project.open(t, "/evals/datasets?done=Your%20key%20has%20expired", { refusals: [400, 404, 405] });
  assert.equal(await page.getByText("has expired").count(), 0);
  for (const path of ["/sessions", "/dashboards/cost", "/libraries", "/prompts", "/prompts/compare", "/evals", "/evals/scores/x", "/evals/review"]) {
    for (const mistake of ["q=cost>>", "range=yesterday"]) {
      await page.goto(project.url(`${path}?${mistake}&a=1&b=2`));
      assert.equal(await page.locator("#filter, #time-picker, .error-page").count(), 2, page.url());
      await page.getByRole("heading", { name: /cannot be/ }).waitFor();
    }
  }
  await page.goto(project.url("/compare?a=one&b=nothing"));
  await page.getByRole("heading", { name: "Pick session B" }).waitFor();
  await page.goto(project.url("/settings/keys"));
  await page.getByText("This address is not a page").waitFor();
});

test("a filter is saved as the box shows it, and is replaced or removed only after a question", async (t) => {
  const project = app.project();
  await project.send([call()]);
  const page = await project.open(t, "/sessions?q=hello", { refusals: [428] });
  const saved = async () => (await project.get("/api/v1/saved-filters")).items.map(({ q }) => q);
  const save = async (filter) => {
    await page.getByRole("combobox", { name: "Filter" }).fill(filter);
    await page.keyboard.press("Escape");
    if (!(await page.getByLabel("Save this filter as").isVisible())) await page.getByText("Saved", { exact: true }).click();
    await page.getByLabel("Save this filter as").fill("mine");
    await page.getByRole("button", { name: "Save" }).click();
  };
  await save("has:error");
  await page.waitForURL(/has%3Aerror/);
  await Promise.all([page.waitForEvent("dialog").then((dialog) => dialog.dismiss()), save("has:retry")]);
  assert.deepEqual(await saved(), ["has:error"]);
  await Promise.all([page.waitForEvent("dialog").then((dialog) => dialog.accept()), save("has:retry")]);
  await page.waitForURL(/has%3Aretry/);
  await page.getByText("Saved", { exact: true }).click();
  await Promise.all([page.waitForEvent("dialog").then((dialog) => dialog.dismiss()), page.getByRole("button", { name: "Remove" }).click()]);
  assert.deepEqual(await saved(), ["has:retry"]);
});

test("a note, a case or a dataset is replaced only after a question", async (t) => {
  const project = app.project();
  await project.send([call()]);
  await write(project, "POST", "/api/v1/datasets/greetings/cases", { cases: [{ input: "hi", expected: "007" }] });
  const page = await project.open(t, "/sessions/one?tab=scores", { refusals: [428] });
  const declined = async (button) => {
    const asked = page.waitForEvent("dialog").then((dialog) => dialog.dismiss().then(() => dialog.message()));
    await page.getByRole("button", { name: button, exact: true }).click();
    return asked;
  };
  await page.locator("#inspector textarea").fill("first note");
  await page.getByRole("button", { name: "Pass" }).click();
  await page.locator(".score-reason").waitFor();
  assert.match(await declined("Fail"), /first note/);

  await page.goto(project.url("/evals/case?dataset=greetings"));
  await page.getByLabel("Input").fill("hi");
  await page.getByLabel("Expected answer").fill("008");
  assert.match(await declined("Save"), /has this case already/);

  await page.goto(project.url("/evals/datasets"));
  await page.locator("[type=file]").setInputFiles({ name: "greetings.csv", mimeType: "text/csv", buffer: Buffer.from("input\nother") });
  await page.getByLabel("Remove the cases").check();
  assert.match(await declined("Import"), /“greetings” exists/);
  assert.deepEqual((await project.get("/api/v1/datasets/greetings/cases")).items.map(({ expected }) => expected), ["007"]);
});

test("long names leave every table's last column on the screen", async (t) => {
  const project = app.project(LONG);
  await furnish(project);
  await project.send([chat(2, 1, { session: LONG, model: LONG, attributes: { "gen_ai.prompt.name": LONG, "gen_ai.prompt.version": LONG, "user.id": LONG } })]);
  const page = await project.open(t, "/sessions");
  const evals = ["", "/rules", "/alerts", "/datasets", `/datasets/${LONG}`, `/scores/${LONG}`].map((path) => `/evals${path}`);
  for (const path of ["/sessions", `/sessions/${LONG}`, `/compare?a=one&b=${LONG}`, "/prompts", "/dashboards/cost", "/dashboards", ...evals]) {
    await page.goto(project.url(path));
    await assertFits(page);
  }
});

// It closes the server to anyone who has not signed in, so it comes last.
test("with accounts", async (t) => {
  const project = app.project();
  await furnish(project);
  await write(project, "POST", "/api/v1/accounts", { name: "admin", password: PASSWORD, role: "admin" });
  const page = await project.open(t, "/settings", { refusals: [401, 422] });
  const signIn = async (within) => {
    await within.getByLabel("Name", { exact: true }).fill("admin");
    await within.getByLabel("Password", { exact: true }).fill(PASSWORD);
    await within.getByRole("button", { name: "Sign in" }).click();
  };
  await signIn(page);

  await t.test("a form outlasts a new sign-in, and a reload makes no second key", async () => {
    await page.getByLabel("Key name").fill("agent");
    await page.getByLabel("Project", { exact: true }).last().fill(" ");
    await page.getByRole("button", { name: "Make a key" }).click();
    assert.doesNotMatch(await page.locator(".form-mistake").textContent(), /deserialize/);
    await page.getByLabel("Project", { exact: true }).last().fill("shop");
    await page.context().clearCookies();
    await page.getByRole("button", { name: "Make a key" }).click();
    await signIn(page.getByRole("dialog"));
    await page.locator("#new-key").waitFor();
    await page.reload();
    assert.equal(await page.locator("#new-key").count(), 0);
    assert.equal(await page.getByRole("cell", { name: "agent" }).count(), 1);
  });

  await t.test("a viewer is shown no control that would be refused", async () => {
    const account = { name: "viewer", password: PASSWORD };
    await page.request.post(project.url("/api/v1/accounts"), { data: { ...account, role: "viewer" } });
    const signedIn = await fetch(project.url("/sign-in"), { method: "POST", body: new URLSearchParams(account), redirect: "manual" });
    const headers = { cookie: signedIn.headers.get("set-cookie").split(";")[0] };
    const starts = ["/sessions", "/sessions/one?tab=scores", "/settings", "/evals", "/evals/rules", "/evals/review", "/evals/alerts", `/evals/datasets/${LONG}`];
    const reached = new Set(starts.map((path) => project.url(path)));
    for (const start of [...reached]) for (const { url } of links(await read(start, headers), start)) reached.add(url.href);
    await visitAll([...reached], async (url) => {
      const forms = (await read(url, headers)).match(/<form[^>]*(method="post"|id="import")[^>]*>/g) ?? [];
      assert.deepEqual(forms.filter((form) => !/sign-out|settings\/password/.test(form)), [], `${url} has ${forms}`);
      assert.doesNotMatch(url, /\/playground\/|\/evals\/(rule|alert|case)\?(?!.*\b(name|id)=)/);
    });
  });
});
