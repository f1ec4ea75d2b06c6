/**
 * Runs the real server and a real browser. A test file calls `useApp()` once, and each test takes a project of its own:
 *
 *     const app = useApp();
 *     test("…", async (t) => {
 *       const project = app.project();
 *       await project.sendRecording("openinference-openai");
 *       const page = await project.open(t, "/sessions");
 *     });
 */

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import axe from "axe-core";
import { decompress } from "fzstd";
import { chromium } from "playwright-core";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const SETTLE_TIMEOUT_MS = 180_000;

/** @param {string[]} extraArguments */
export async function startServer(extraArguments = [], port = 0) {
  const binary = process.env.SPANLEDGER_BINARY ?? join(ROOT, "target/debug/spanledger");
  assert.ok(existsSync(binary), `${binary} is missing. Run cargo build, or set SPANLEDGER_BINARY.`);
  const folder = mkdtempSync(join(tmpdir(), "spanledger-browser-"));
  const addresses = ["--listen", `127.0.0.1:${port}`, "--grpc-listen", "127.0.0.1:0"];
  const child = spawn(binary, ["serve", "--data-dir", folder, ...addresses, ...extraArguments], {
    stdio: ["ignore", "pipe", "inherit"],
    env: { SPANLEDGER_LOG__LEVEL: "warn", ...process.env },
  });
  const exited = once(child, "exit");
  process.once("exit", () => child.kill());
  const stop = async () => {
    child.kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  };
  const command = async (...words) => (await promisify(execFile)(binary, [...words, "--data-dir", folder, ...extraArguments])).stdout.trim();
  for await (const line of createInterface(child.stdout)) {
    const url = /^Spanledger is ready: (http:\/\/[^/\s]+)/.exec(line)?.[1];
    if (url) return { url, stop, command };
  }
  await stop();
  throw new Error("The server stopped before it was ready.");
}

/** The arguments that give a server this configuration. */
export function configured(text) {
  const folder = mkdtempSync(join(tmpdir(), "spanledger-config-"));
  process.once("exit", () => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "config.toml"), text);
  return ["--config", join(folder, "config.toml")];
}

/** A server of the test's own, on loopback. As `localhost`, it is another site than Spanledger. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { port, url: `http://localhost:${port}`, stop };
}

export function launchBrowser() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = (process.env.PATH ?? "").split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(executablePath, "Chromium is not on PATH. Install it, or set CHROMIUM to its path.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** @param {string} path */
function readCompressed(path) {
  return Buffer.from(decompress(readFileSync(path)));
}

/** One project of a running server. */
export class Project {
  /**
   * @param {string} serverUrl
   * @param {import("playwright-core").Browser} browser
   * @param {string} name
   */
  constructor(serverUrl, browser, name) {
    this.serverUrl = serverUrl;
    this.browser = browser;
    this.name = name;
  }

  /** @param {string} path */
  url(path) {
    const url = new URL(path, this.serverUrl);
    url.searchParams.set("project", this.name);
    return url.href;
  }

  /** Reads from the JSON API. */
  async get(path) {
    const response = await fetch(this.url(path));
    assert.equal(response.status, 200, `${path}: ${await response.clone().text()}`);
    return response.json();
  }

  async post(path, body) {
    const response = await fetch(this.url(path), { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
    assert.ok(response.ok, `${path}: ${await response.clone().text()}`);
    return response.json();
  }

  async #export(signal, contentType, body) {
    const headers = { "content-type": contentType, "x-spanledger-project": this.name };
    const response = await fetch(`${this.serverUrl}/v1/${signal}`, { method: "POST", headers, body });
    assert.equal(response.status, 200, await response.text());
  }

  async settle() {
    const deadline = Date.now() + SETTLE_TIMEOUT_MS;
    while (!(await this.get("/api/v1/status")).settled) assert.ok(Date.now() < deadline, "The ledger did not settle.");
  }

  /** Sends spans made by `spans.js`, and waits until they show. */
  async send(spans) {
    const resource = { attributes: [{ key: "service.name", value: { stringValue: "test-app" } }] };
    const request = { resourceSpans: [{ resource, scopeSpans: [{ scope: { name: "test" }, spans }] }] };
    await this.#export("traces", "application/json", JSON.stringify(request));
    await this.settle();
  }

  /** Sends a folder of `tests/recordings`, waits until it shows, and returns its `expected.json`. */
  async sendRecording(name) {
    const folder = join(ROOT, "tests/recordings", name);
    for (const file of readdirSync(folder).sort()) {
      const [, signal, encoding] = /^\d+\.(\w+)\.(\w+)\.zst$/.exec(file) ?? [];
      const contentType = encoding === "json" ? "application/json" : "application/x-protobuf";
      if (signal) await this.#export(signal, contentType, readCompressed(join(folder, file)));
    }
    await this.settle();
    return JSON.parse(readFileSync(join(folder, "expected.json"), "utf8"));
  }

  /**
   * Opens a page that closes with the test. The test fails on a script error, a console error (a breach of the
   * Content-Security-Policy is one), or a request to another host.
   * @param {import("node:test").TestContext} t
   * @param {string} path
   * @param {import("playwright-core").BrowserContextOptions & { status?: number, refusals?: number[] }} options
   *   `status` is the one expected, and `refusals` are those that later requests may get.
   */
  async open(t, path, { status = 200, refusals = [], ...options } = {}) {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await this.browser.newContext({ viewport: { width: 1280, height: 800 }, permissions, ...options });
    const page = await context.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => {
      const isExpected = [status, ...refusals].some((code) => message.text().includes(`status of ${code}`));
      if (message.type() === "error" && !isExpected) problems.push(message.text());
    });
    page.on("request", (request) => {
      if (!request.url().startsWith(this.serverUrl)) problems.push(`a request to ${request.url()}`);
    });
    t.after(async () => {
      await context.close();
      assert.deepEqual(problems, []);
    });
    assert.equal((await page.goto(this.url(path)))?.status(), status);
    return page;
  }
}

/**
 * Starts a server and a browser for the tests of one file.
 * @param {string[]} extraArguments For `spanledger serve`, such as `--demo`.
 */
export function useApp(extraArguments = []) {
  /** @type {Awaited<ReturnType<typeof startServer>>} */
  let server;
  /** @type {import("playwright-core").Browser} */
  let browser;
  let projects = 0;
  before(async () => {
    server = await startServer(extraArguments);
    browser = await launchBrowser();
  });
  after(async () => {
    await browser?.close();
    await server?.stop();
  });
  return { project: (name = `test-${++projects}`) => new Project(server.url, browser, name) };
}

/** Fails where something makes the page wider than the window, or a table wider than its card. */
export async function assertFits(page) {
  const tooWide = await page.evaluate(() => {
    const beyond = (table) => table.getBoundingClientRect().right > table.closest(".card").getBoundingClientRect().right + 1;
    const tables = [...document.querySelectorAll(".card .table")].filter(beyond).map((table) => table.rows[0].textContent);
    return document.documentElement.scrollWidth > innerWidth ? ["the page", ...tables] : tables;
  });
  assert.deepEqual(tooWide, [], page.url());
}

/**
 * Fails on any serious or critical finding of axe, in the light theme and in the dark one.
 * @param {import("playwright-core").Page} page
 */
export async function assertAccessible(page) {
  // A panel is dimmed while it loads.
  await page.locator('[aria-busy="true"]').first().waitFor({ state: "detached" });
  await page.evaluate(axe.source);
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    const { violations } = /** @type {import("axe-core").AxeResults} */ (await page.evaluate("axe.run()"));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const described = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(described, [], `${colorScheme} theme of ${page.url()}\n${described.join("\n")}`);
  }
}
