import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { configured, launchBrowser, listen, startServer } from "./support.js";

const APP = `
  import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
  import { SimpleSpanProcessor, WebTracerProvider } from "@opentelemetry/sdk-trace-web";

  window.send = async (url, key, name) => {
    const exporter = new OTLPTraceExporter({ url, headers: { authorization: "Bearer " + key } });
    const provider = new WebTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
    provider.getTracer("web").startSpan(name).end();
    await provider.forceFlush().catch(() => {});
  };`;

test("a page of a listed site sends spans with the web exporter, and reads nothing", async (t) => {
  const bundle = await build({ stdin: { contents: APP, resolveDir: fileURLToPath(new URL(".", import.meta.url)) }, bundle: true, write: false });
  const serve = (request, response) =>
    request.url === "/app.js" ? response.end(bundle.outputFiles[0].text) : response.setHeader("content-type", "text/html").end('<script src="/app.js"></script>');
  const [listed, other] = [await listen(serve), await listen(serve)];
  const server = await startServer(configured(`access.ingest_origins = ["${listed.url}"]`));
  const browser = await launchBrowser();
  t.after(() => Promise.all([browser.close(), server.stop(), listed.stop(), other.stop()]));
  const key = await server.command("keys", "add", "web", "--scope", "write");
  const headers = { authorization: `Bearer ${key}` };

  const page = await browser.newPage();
  for (const [site, name] of [[other, "unlisted"], [listed, "listed"]]) {
    await page.goto(site.url);
    await page.evaluate((values) => window.send(...values), [`${server.url}/v1/traces`, key, name]);
  }
  const read = ([url, headers]) => fetch(url, { headers }).then(() => "read", () => "blocked");
  assert.equal(await page.evaluate(read, [`${server.url}/api/v1/spans`, headers]), "blocked");

  const get = async (path) => (await fetch(`${server.url}/api/v1/${path}`, { headers })).json();
  while (!(await get("status")).settled);
  assert.deepEqual((await get("traces")).items.map((trace) => trace.name), ["listed"]);
});
