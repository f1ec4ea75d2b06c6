/** Replaces parts of the page from the server. The URL always describes what is shown, so Back and reload work. */

import { all, isField, on, toast } from "./dom.js";

export const OFFLINE = "The server does not answer. Check that it runs, then try again.";
const PREFETCH_LIFETIME_MS = 60_000;

/** @type {Array<() => void>} */
const renderers = [];
/** @type {{ request: AbortController, ids: string[], url: string } | undefined} */
let pending;
/** @type {{ key: string, expiry: number, answer: Promise<Awaited<ReturnType<typeof fetchPage>> | undefined> } | undefined} */
let prefetched;
let shownUrl = currentUrl();

function currentUrl() {
  return location.pathname + location.search;
}

/**
 * Runs `render` now and after every swap.
 * @param {() => void} render
 */
export function onRender(render) {
  renderers.push(render);
  render();
}

export function rendered() {
  // What changed this page may have changed that one too.
  prefetched = undefined;
  for (const render of renderers) render();
}

/**
 * @param {string} url
 * @param {string[]} ids
 * @param {AbortSignal} [signal]
 */
async function fetchPage(url, ids, signal) {
  const response = await fetch(url, { headers: { "x-panels": ids.join(" ") }, signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isComplete = response.ok && ids.every((id) => page.getElementById(id));
  return { page, isComplete, url: response.url };
}

/**
 * Fetches now what the next `swap` is likely to ask for.
 * @param {string} url
 * @param {string[]} ids
 */
export function prefetch(url, ids) {
  const answer = fetchPage(url, ids).catch(() => undefined);
  prefetched = { key: `${ids} ${url}`, expiry: Date.now() + PREFETCH_LIFETIME_MS, answer };
}

/**
 * @param {string} url
 * @param {string[]} ids
 */
async function takePrefetched(url, ids) {
  const taken = prefetched;
  prefetched = undefined;
  if (taken?.key !== `${ids} ${url}` || taken.expiry < Date.now()) return undefined;
  const answer = await taken.answer;
  return answer?.isComplete ? answer : undefined;
}

/**
 * Keeps the scroll positions, the folds that have an id, and the focus.
 * @param {Document} page
 * @param {string[]} ids
 */
function replace(page, ids) {
  const scrolled = all("[data-keep-scroll]").map(({ id, scrollTop, scrollLeft }) => ({ id, scrollTop, scrollLeft }));
  const focused = document.activeElement;
  for (const fold of all("main details[id]:not([data-load], .menu)")) {
    page.getElementById(fold.id)?.toggleAttribute("open", fold.hasAttribute("open"));
  }
  for (const id of ids) {
    const fresh = page.getElementById(id);
    if (fresh) document.getElementById(id)?.replaceWith(fresh);
  }
  for (const { id, scrollTop, scrollLeft } of scrolled) document.getElementById(id)?.scrollTo(scrollLeft, scrollTop);
  if (focused && !focused.isConnected) {
    const href = focused.getAttribute("href");
    const successor = document.getElementById(focused.id) ?? all("main a").find((a) => a.getAttribute("href") === href);
    successor?.focus({ preventScroll: true });
  }
  rendered();
}

/**
 * Goes to `url`, taking only the elements with these ids from it. A later swap overtakes an earlier one.
 * @param {string} url
 * @param {string[]} wanted
 * @param {"push" | "replace" | "none" | "refresh"} entry What becomes of the history. A refresh also spares what is being typed.
 */
export async function swap(url, wanted, entry = "push") {
  pending?.request.abort();
  const ids = [...new Set([...wanted, ...(pending?.ids ?? [])])];
  const request = new AbortController();
  pending = { request, ids, url };
  for (const id of ids) document.getElementById(id)?.setAttribute("aria-busy", "true");
  try {
    const answer = (await takePrefetched(url, ids)) ?? (await fetchPage(url, ids, request.signal));
    if (request.signal.aborted) return;
    if (!answer.isComplete) return location.assign(url);
    if (entry === "push" && answer.url !== location.href) history.pushState(null, "", answer.url);
    if (entry === "replace") history.replaceState(null, "", answer.url);
    shownUrl = currentUrl();
    document.title = answer.page.title;
    pending = undefined;
    for (const id of ids) document.getElementById(id)?.removeAttribute("aria-busy");
    const replaced = entry === "refresh" ? ids.filter((id) => !holdsTyping(id)) : ids;
    replace(answer.page, ids.includes("main") ? ["main"] : replaced);
  } catch (error) {
    if (request.signal.aborted) return;
    pending = undefined;
    for (const id of ids) document.getElementById(id)?.removeAttribute("aria-busy");
    if (!(error instanceof TypeError)) throw error;
    toast(OFFLINE);
  }
}

/** @param {string} id */
function holdsTyping(id) {
  const fields = /** @type {HTMLInputElement[]} */ (all(`#${id} :is(textarea, input:not([type=range]))`));
  return fields.some((field) => field.value !== field.defaultValue || field.matches("textarea:focus"));
}

/** Whether a swap is under way. */
export function isSwapping() {
  return pending !== undefined;
}

/**
 * Refreshes some panels whenever the live element with this id shows a new `data-version`.
 * @param {string} id
 * @param {() => string[]} panels
 */
export function refreshWith(id, panels) {
  let shownVersion = document.getElementById(id)?.dataset.version;
  onRender(() => {
    const version = document.getElementById(id)?.dataset.version;
    if (version === shownVersion || isSwapping()) return;
    shownVersion = version;
    void swap(location.href, panels(), "refresh");
  });
}

/** @param {HTMLElement} source */
function panelsOf(source) {
  return source.closest("[data-swap]")?.getAttribute("data-swap")?.split(" ").filter(Boolean) ?? [];
}

/**
 * The current URL with some parameters taken from `source`, whose others may be out of date.
 * @param {URL} source
 * @param {string[]} names
 */
export function withParameters(source, names) {
  const url = new URL(pending?.url ?? location.href, location.href);
  for (const name of names) {
    const value = source.searchParams.get(name);
    if (value === null) url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url.href;
}

/**
 * The parameters in which two URLs differ.
 * @param {URLSearchParams} left
 * @param {URLSearchParams} right
 */
function differences(left, right) {
  return [...left.keys(), ...right.keys()].filter((name) => left.get(name) !== right.get(name));
}

/**
 * A panel was drawn for an earlier URL than the current one, if another panel has been swapped since.
 * @param {HTMLElement} source
 * @param {URL} url
 */
function destination(source, url) {
  const { sets, base } = /** @type {HTMLElement} */ (source.closest("[data-sets], [data-swap]")).dataset;
  if (sets) return withParameters(url, sets.split(" "));
  return base ? withParameters(url, differences(url.searchParams, new URL(base, url).searchParams)) : url.href;
}

on("click", "a[href]", (link, event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const url = new URL(link.getAttribute("href") ?? "", location.href);
  if (link.hasAttribute("data-more")) {
    event.preventDefault();
    const replaced = link.closest(link.dataset.more || "a");
    if (!link.ariaBusy) void load(url.href, link, (content) => replaced?.replaceWith(...content));
    return;
  }
  const ids = panelsOf(link);
  // Another page may need other scripts and styles, so only a link that asks for it swaps across paths.
  const isSamePage = url.origin === location.origin && url.pathname === location.pathname;
  if (ids.length === 0 || !(isSamePage || link.hasAttribute("data-swap"))) return;
  event.preventDefault();
  void swap(destination(link, url), ids);
});

on("submit", "form", (form, event) => {
  const ids = panelsOf(form);
  if (event.defaultPrevented || !(form instanceof HTMLFormElement) || form.method !== "get" || !ids.length) return;
  event.preventDefault();
  const url = new URL(form.getAttribute("action") ?? location.pathname, location.href);
  const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
  url.search = new URLSearchParams(fields.map(([name, value]) => [name, String(value)])).toString();
  void swap(destination(form, url), ids);
});

addEventListener("popstate", () => {
  if (currentUrl() !== shownUrl) void swap(location.href, ["main"], "none");
});

/**
 * @param {string} url
 * @param {HTMLElement} waiting
 * @param {(content: Node[]) => void} place
 */
async function load(url, waiting, place) {
  waiting.ariaBusy = "true";
  try {
    const response = await fetch(url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) return toast(page.getElementById("error-message")?.textContent ?? OFFLINE);
    place([...(page.getElementById("main") ?? page.body).childNodes]);
    rendered();
  } catch {
    toast(OFFLINE);
  } finally {
    waiting.ariaBusy = null;
  }
}

on("toggle", "details", (fold) => {
  const [url, slot] = [fold.dataset.load, all("[data-slot]", fold)[0]];
  if (!url || !slot || !fold.hasAttribute("open") || "loaded" in fold.dataset) return;
  void load(url, slot, (content) => {
    fold.dataset.loaded = "";
    slot.replaceChildren(...content);
  });
});

/** @param {HTMLElement} panel */
function isInUse(panel) {
  const selection = getSelection();
  const isSelecting = selection?.isCollapsed === false && panel.contains(selection.anchorNode);
  const isTyping = isField(document.activeElement) && panel.contains(document.activeElement);
  return isSelecting || isTyping || panel.querySelector(".menu[open]") !== null;
}

/** @param {number} seconds */
async function refreshLivePanels(seconds) {
  const due = () => all("[data-live]").filter((panel) => seconds % Number(panel.dataset.live) === 0 && !isInUse(panel));
  const [url, ids] = [location.href, due().map((panel) => panel.id)];
  if (ids.length > 0 && !document.hidden && !pending) {
    // A failure leaves the page as it is until the next turn.
    const answer = await fetchPage(url, ids).catch(() => undefined);
    /** @param {HTMLElement} panel */
    const isStale = ({ id, dataset: { version } }) =>
      ids.includes(id) && (!version || version !== answer?.page.getElementById(id)?.dataset.version);
    const stale = due().filter(isStale).map((panel) => panel.id);
    if (answer?.isComplete && url === location.href && !pending && stale.length > 0) replace(answer.page, stale);
  }
  setTimeout(() => void refreshLivePanels(seconds + 1), 1000);
}

setTimeout(() => void refreshLivePanels(1), 1000);
