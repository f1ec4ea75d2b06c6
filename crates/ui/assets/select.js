/** Selects a step of a replay or a span of a trace. The mark moves at once, and the inspector follows. */

import { all, on } from "./dom.js";
import { bindKeys } from "./keys.js";
import { isSwapping, onRender, prefetch, swap, withParameters } from "./swap.js";

const PARAMETERS = ["span", "trace", "event", "follow", "page", "part_page", "text"];

/** @type {Array<(key: string) => void>} */
const watchers = [];
let selected = "";

export function selectedKey() {
  return selected;
}

/** @param {(key: string) => void} watcher */
export function onSelect(watcher) {
  watchers.push(watcher);
  watcher(selected);
}

/** @param {string} key */
function rowOf(key) {
  return all(`#pane [data-step="${key}"]`)[0];
}

/**
 * @param {string} key
 * @param {ScrollLogicalPosition} [reveal] Where to scroll its row to.
 */
function mark(key, reveal) {
  selected = key;
  for (const row of all("#pane [data-step][aria-current]")) row.ariaCurrent = null;
  const row = rowOf(key);
  if (row) row.ariaCurrent = "true";
  if (row && reveal) {
    row.closest("details")?.setAttribute("open", "");
    row.scrollIntoView({ block: reveal });
  }
  for (const watcher of watchers) watcher(key);
}

/**
 * The URL that selects a link's step, and the panels that change.
 * @param {HTMLElement} link
 * @returns {[string, string[]]}
 */
function requestOf(link) {
  const isOnAnotherPage = !rowOf(link.dataset.select ?? "") && document.querySelector("#transcript, #spans") !== null;
  const url = withParameters(new URL(link.getAttribute("href") ?? "", location.href), PARAMETERS);
  return [url, isOnAnotherPage ? ["pane", "inspector"] : ["inspector"]];
}

/** @param {HTMLElement | undefined} link One with `data-select`. */
export function prefetchStep(link) {
  if (link && !isSwapping()) prefetch(...requestOf(link));
}

/**
 * @param {HTMLElement | undefined} link One with `data-select`.
 * @param {"push" | "replace"} entry
 */
export async function select(link, entry = "push") {
  const key = link?.dataset.select;
  if (!link || !key) return;
  const [url, panels] = requestOf(link);
  mark(key, "nearest");
  await swap(url, panels, entry);
}

/**
 * Selects the next or previous row that shows. From the last row of a page, `otherwise` takes over.
 * @param {1 | -1} direction
 * @param {(direction: 1 | -1) => void} otherwise
 */
export function moveOverRows(direction, otherwise) {
  const rows = all("#pane [data-step]").filter((row) => row.checkVisibility());
  const place = rows.findIndex((row) => row.dataset.step === selected);
  const ahead = direction > 0 ? rows.slice(place + 1) : rows.slice(0, place < 0 ? undefined : place).reverse();
  const row = ahead.find((row) => row.dataset.step !== selected);
  if (!row) return otherwise(direction);
  const link = all("[data-select]", row)[0];
  link?.focus({ preventScroll: true });
  void select(link, "replace");
}

/** @param {(direction: 1 | -1) => void} beyondPage */
export function bindRowKeys(beyondPage) {
  bindKeys(["j", "ArrowDown"], "Next row", () => moveOverRows(1, beyondPage));
  bindKeys(["k", "ArrowUp"], "Previous row", () => moveOverRows(-1, beyondPage));
}

// Before the listener of swap.js, which would follow the link as it stands.
document.addEventListener(
  "click",
  (event) => {
    const link = event.target instanceof Element && event.target.closest("[data-select]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    void select(/** @type {HTMLElement} */ (link));
  },
  true,
);

on("click", "#pane [data-step]", (row, { target }) => {
  const hasOwnUse = target instanceof Element && target.closest("a, button, summary") !== null;
  if (!hasOwnUse && getSelection()?.isCollapsed) void select(all("[data-select]", row)[0]);
});

/** @type {Element | null} */
let shownList = null;

onRender(() => {
  const key = isSwapping() ? selected : (document.getElementById("inspector")?.dataset.selected ?? "");
  // A refresh of the same list leaves the reader's place alone.
  const list = document.querySelector("#pane .panel-body");
  const firstStep = (/** @type {Element | null} */ root) => root?.querySelector("[data-step]")?.getAttribute("data-step");
  const isNewList = list?.id !== shownList?.id || firstStep(list) !== firstStep(shownList);
  if (isNewList) list?.scrollTo(0, 0);
  shownList = list;
  if (isNewList) mark(key, "center");
  else mark(key, key === selected ? undefined : "nearest");
});
