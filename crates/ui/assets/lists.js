/** Loads a list's histogram and facets, narrows the time to dragged bars, and waits for a project's first span. */

import { all, element, on } from "./dom.js";
import { onRender, swap } from "./swap.js";

const PANELS = ["histogram", "facets"];
const LIVE_REFRESH_MS = 10_000;
const FIRST_SPAN_POLL_MS = 1000;
const barTime = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

/** @type {{ url: string, at: number, request: AbortController } | undefined} */
let latest;
/** @type {HTMLElement | undefined} */
let dragStart;
let shownCursor = new URLSearchParams(location.search).get("cursor");

/** @param {Document} page */
function showOverview(page) {
  for (const id of PANELS) document.getElementById(id)?.replaceChildren(...(page.getElementById(id)?.childNodes ?? []));
  for (const time of all("#histogram time, #facets time")) time.textContent = barTime.format(new Date(time.getAttribute("datetime") ?? ""));
  for (const bar of all(".bars a")) {
    bar.dataset.tip = `${barTime.format(new Date(bar.dataset.from ?? ""))}\n${bar.ariaLabel ?? "None"}`;
  }
}

async function loadOverview() {
  const histogram = document.getElementById("histogram");
  const url = new URL(location.href);
  url.searchParams.delete("cursor");
  url.searchParams.set("part", "overview");
  const isStale = url.searchParams.has("live") && Date.now() - (latest?.at ?? 0) > LIVE_REFRESH_MS;
  const isNew = latest?.url !== url.href || !histogram?.hasChildNodes();
  if (!histogram || !(isNew || isStale)) return;
  latest?.request.abort();
  const request = new AbortController();
  const asked = (latest = { url: url.href, at: Infinity, request });
  if (!histogram.hasChildNodes()) histogram.append(element("span", "muted", "Counting…"));
  if (isNew) for (const id of PANELS) document.getElementById(id)?.setAttribute("aria-busy", "true");
  const text = await fetch(url, { signal: request.signal })
    .then((response) => (response.ok ? response.text() : ""))
    .catch(() => "");
  if (request.signal.aborted) return;
  asked.at = Date.now();
  for (const id of PANELS) document.getElementById(id)?.removeAttribute("aria-busy");
  showOverview(new DOMParser().parseFromString(text, "text/html"));
  if (!text) histogram.append(element("span", "muted", "The rows could not be counted. Narrow the time, or reload."));
}

onRender(() => {
  void loadOverview();
  const cursor = new URLSearchParams(location.search).get("cursor");
  if (cursor !== shownCursor) scrollTo(0, 0);
  shownCursor = cursor;
});

/** @param {HTMLElement | undefined} end */
function markDragged(end) {
  const bars = all(".bars a");
  const ends = [dragStart, end].map((bar) => (bar ? bars.indexOf(bar) : -1));
  const dragged = ends.includes(-1) ? [] : bars.slice(Math.min(...ends), Math.max(...ends) + 1);
  for (const bar of bars) bar.classList.toggle("dragged", dragged.includes(bar));
}

on("mousedown", ".bars a", (bar, event) => {
  if (event.button === 0) dragStart = bar;
});

on("mouseover", ".bars a", markDragged);

addEventListener("mouseup", () => {
  const dragged = all(".bars .dragged");
  const link = dragged.find((bar) => bar.hasAttribute("href"))?.getAttribute("href");
  dragStart = undefined;
  markDragged(undefined);
  if (dragged.length < 2 || !link) return;
  const url = new URL(link, location.href);
  url.searchParams.set("from", dragged[0].dataset.from ?? "");
  url.searchParams.set("to", dragged.at(-1)?.dataset.to ?? "");
  void swap(url.href, ["controls", "rows"]);
});

async function awaitFirstSpan() {
  const url = document.getElementById("list")?.dataset.awaits;
  if (!url) return;
  // A failure leaves the page as it is until the next turn.
  const listed = document.hidden ? undefined : await fetch(url).then((response) => response.json()).catch(() => undefined);
  if (listed?.items?.length) await swap(location.href, ["list"], "none");
  setTimeout(() => void awaitFirstSpan(), FIRST_SPAN_POLL_MS);
}

void awaitFirstSpan();
