// Times steps in the replay of the demo, from the key press or click until the call is painted. Needs `npm ci`.
//
//     SPANLEDGER_BINARY=target/release/spanledger node bench/replay_steps.js

import { setTimeout as sleep } from "node:timers/promises";
import { Project, launchBrowser, startServer } from "../tests/browser/support.js";

const SESSIONS = 10;
const STEPS = 20;
const READING_MS = 250;
/** The demo's rules grade its sessions after it has loaded. */
const GRADING_MS = 40_000;

/** Runs in the page. It clicks that bar of the chart, or else presses the key for the next call. */
function timeOneStep(bar) {
  const [inspector, start] = [document.getElementById("inspector"), performance.now()];
  return new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (inspector.isConnected) return;
      observer.disconnect();
      // A task that is queued in a frame's callback runs once the frame is painted.
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(inspector.parentNode, { childList: true });
    if (bar === undefined) document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "l", bubbles: true }));
    else document.querySelectorAll("#chart [data-select]")[bar].dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
  });
}

function report(name, times) {
  times.sort((left, right) => left - right);
  const [p50, p95] = [0.5, 0.95].map((share) => times[Math.floor(times.length * share)].toFixed(0));
  console.log(`${name}, ${times.length} times: p50 ${p50} ms, p95 ${p95} ms`);
}

const server = await startServer(["--demo"]);
const browser = await launchBrowser();
try {
  const demo = new Project(server.url, browser, "demo");
  await demo.settle();
  await sleep(GRADING_MS);
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const timeAfterReading = async (bar) => {
    await sleep(READING_MS);
    return page.evaluate(timeOneStep, bar);
  };
  const [steps, jumps] = [[], []];
  for (const { session_id: id, totals } of (await demo.get(`/api/v1/sessions?sort=cost&limit=${SESSIONS}`)).items) {
    await page.goto(demo.url(`/sessions/${encodeURIComponent(id)}`));
    const last = Math.min(STEPS, totals.model_calls - 1);
    for (let step = 0; step < last; step++) steps.push(await timeAfterReading());
    for (let bar = last - 2; bar >= 0; bar -= 2) jumps.push(await timeAfterReading(bar));
  }
  report("The next call", steps);
  report("Any other call", jumps);
} finally {
  await browser.close();
  await server.stop();
}
