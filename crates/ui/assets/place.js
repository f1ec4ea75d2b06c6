/**
 * Next and previous from an open row. The tab remembers the list as it was when the row was opened, so rows that came
 * later do not move the reader's place.
 */

import { all, element, on, toast } from "./dom.js";
import { onRender } from "./swap.js";

/**
 * @typedef {{ url: string, list: string }} Row The row's URL, and that of the page of the list that holds it.
 * @typedef {{ title: string, rows: Row[], next: string | null, current: number }} Place
 */

const KEY = "spanledger.place";

/** @returns {Place | null} */
function storedPlace() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "null");
}

/** @param {Place} place */
function store(place) {
  sessionStorage.setItem(KEY, JSON.stringify(place));
}

/**
 * @param {Document} page
 * @param {string} list
 */
function readList(page, list) {
  const rows = all("[data-open]", page).map((link) => ({ url: link.getAttribute("href") ?? "", list }));
  return { rows, next: page.getElementById("next-page")?.getAttribute("href") ?? null };
}

on("click", "[data-open]", (link) => {
  const title = document.getElementById("list")?.dataset.title ?? "List";
  store({ title, ...readList(document, location.href), current: all("[data-open]").indexOf(link) });
});

/** @param {Row} row */
function isOpen(row) {
  const [url, here] = [new URL(row.url, location.href), new URL(location.href)];
  return url.pathname === here.pathname && url.searchParams.get("project") === here.searchParams.get("project");
}

/** The place, if this page is one of its rows. Back may have led to another row than the current one. */
function placeOfPage() {
  const place = storedPlace();
  if (!place) return null;
  const row = place.rows[place.current];
  const exact = place.rows.findIndex(({ url }) => url === location.pathname + location.search);
  const candidates = [exact, row && isOpen(row) ? place.current : -1, place.rows.findIndex(isOpen)];
  const current = candidates.find((position) => position >= 0);
  return current === undefined ? null : { ...place, current };
}

/**
 * @param {Place} place
 * @param {number} step
 */
async function go(place, step) {
  const current = place.current + step;
  if (current === place.rows.length && place.next) {
    const response = await fetch(place.next, { headers: { "x-panels": "rows" } }).catch(() => undefined);
    if (!response?.ok) return toast("The next page of the list did not load. Try again.");
    const more = readList(new DOMParser().parseFromString(await response.text(), "text/html"), place.next);
    Object.assign(place, { rows: [...place.rows, ...more.rows], next: more.next });
  }
  const row = place.rows[current];
  if (!row) return toast("This is the end of the list.");
  store({ ...place, current });
  location.assign(row.url);
}

/** @param {Place} place */
function navigation(place) {
  /** @type {(step: number, sign: string, key: string, help: string, isPossible: boolean) => HTMLElement} */
  const button = (step, sign, key, help, isPossible) => {
    const made = element("button", "button icon", sign);
    Object.assign(made, { ariaLabel: help, disabled: !isPossible, onclick: () => void go(place, step) });
    Object.assign(made.dataset, { key, keyHelp: help, tip: `${help}  ${key}` });
    return made;
  };
  const back = element("a", "button icon", "←");
  back.dataset.tip = back.ariaLabel = `Back to the ${place.title.toLowerCase()}`;
  back.href = place.rows[place.current]?.list ?? "";
  const previous = button(-1, "↑", "K", "Previous in the list", place.current > 0);
  const next = button(1, "↓", "J", "Next in the list", place.current + 1 < place.rows.length || place.next !== null);
  return Object.assign(element("nav", "place", back, previous, next), { id: "place", ariaLabel: "Place in the list" });
}

onRender(() => {
  const place = document.getElementById("place") ? null : placeOfPage();
  if (place) all(".workbench-head")[0]?.prepend(navigation(place));
});

// Back in the list, the keys go on from the row that was open.
addEventListener("pageshow", () => {
  const place = storedPlace();
  const row = place?.rows[place.current];
  if (row && new URL(row.list, location.href).href === location.href) {
    all("[data-open]").find((link) => link.getAttribute("href") === row.url)?.focus();
  }
});
