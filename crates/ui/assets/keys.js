/** Keyboard shortcuts, and the list of them that `?` opens. */

import { all, element, isField, on } from "./dom.js";

/** @type {Map<string, { help: string, run: () => void }>} */
const bindings = new Map();
/** @type {Record<string, string>} */
const KEY_NAMES = { ArrowDown: "↓", ArrowUp: "↑", ArrowLeft: "←", ArrowRight: "→", " ": "Space" };

/**
 * A later binding of a key takes the place of an earlier one.
 * @param {string[]} keys As in `KeyboardEvent.key`.
 * @param {string} help
 * @param {() => void} run
 */
export function bindKeys(keys, help, run) {
  for (const key of keys) bindings.set(key, { help, run });
}

/** @param {number} step */
function moveOverRows(step) {
  const rows = all("[data-row]").filter((row) => row.checkVisibility());
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[current < 0 ? 0 : current + step];
  if (!row) return;
  if (!row.matches("a, [tabindex]")) row.tabIndex = -1;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

/** The bindings that apply to the page as it is now. */
function activeBindings() {
  const active = new Map();
  if (document.querySelector("[data-row]")) {
    for (const key of ["j", "ArrowDown"]) active.set(key, { help: "Next row", run: () => moveOverRows(1) });
    for (const key of ["k", "ArrowUp"]) active.set(key, { help: "Previous row", run: () => moveOverRows(-1) });
  }
  for (const target of all("[data-key]")) {
    const run = () => (isField(target) ? target.focus() : target.click());
    active.set(target.dataset.key, { help: target.dataset.keyHelp ?? target.textContent, run });
  }
  return /** @type {typeof bindings} */ (new Map([...active, ...bindings]));
}

function showHelp() {
  /** @type {Map<string, HTMLElement[]>} */
  const keysByHelp = new Map();
  for (const [key, { help }] of activeBindings()) {
    keysByHelp.set(help, [...(keysByHelp.get(help) ?? []), element("kbd", "", KEY_NAMES[key] ?? key)]);
  }
  const lines = [...keysByHelp].flatMap(([help, keys]) => [element("dt", "", ...keys), element("dd", "", help)]);
  const close = element("button", "button", "Close");
  const dialog = element("dialog", "", element("h2", "", "Keyboard shortcuts"), element("dl", "facts", ...lines), close);
  dialog.ariaLabel = "Keyboard shortcuts";
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Whether the focused element has its own use for the key.
 * @param {Element} target
 * @param {string} key
 */
function usesKey(target, key) {
  if (isField(target) || target.closest("dialog")) return true;
  if (key === " " || key === "Enter") return target.matches("button, summary, input") || (key === "Enter" && target.matches("a"));
  if (target.matches("input[type=range]")) return /^(Arrow|Home|End)/.test(key);
  return /^(ArrowUp|ArrowDown|Home|End)/.test(key) && target.closest("[data-scrolls]") !== null;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  // AltGr, which some layouts need for brackets, reports both Ctrl and Alt.
  if (event.defaultPrevented || event.metaKey || event.ctrlKey !== event.altKey || !(target instanceof Element)) return;
  if (key === "Escape" && target instanceof HTMLElement && isField(target)) {
    // A search box would empty itself, and the page would go on showing its results.
    if (target.matches("[type=search]")) event.preventDefault();
    target.blur();
  }
  if (usesKey(target, key)) return;
  if (key === "Enter" && target.matches("[data-row]")) return all("a[href]", target)[0]?.click();
  const binding = activeBindings().get(key);
  if (!binding) return;
  event.preventDefault();
  binding.run();
});

bindKeys(["/"], "Search", () => (all("[data-main-search]")[0] ?? document.getElementById("search"))?.focus());
bindKeys(["?"], "Show these shortcuts", showHelp);
on("click", "#help", showHelp);
