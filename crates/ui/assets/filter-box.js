/** Completes and checks the filter as it is typed. The server counts characters, and the field UTF-16 units. */

import { all, element, on } from "./dom.js";
import { onRender } from "./swap.js";

/**
 * @typedef {{ message: string, start: number, end: number }} Mistake
 * @typedef {{ start: number, items: Array<{ text: string, help: string | null }>, mistake: Mistake | null }} Completion
 */

const PAUSE_MS = 60;

/** @type {AbortController | undefined} */
let asking;
/** @type {Element | undefined} */
let knownField;

function field() {
  return /** @type {HTMLInputElement} */ (document.getElementById("filter"));
}

function options() {
  return all("#suggestions [role=option]");
}

/** @param {HTMLElement[]} shown */
function showOptions(shown) {
  const list = document.getElementById("suggestions");
  list?.replaceChildren(...shown);
  list?.toggleAttribute("hidden", shown.length === 0);
  field().ariaExpanded = String(shown.length > 0);
  field().removeAttribute("aria-activedescendant");
}

function close() {
  asking?.abort();
  showOptions([]);
}

/**
 * @param {string[]} letters
 * @param {Mistake | null} mistake
 */
function showMistake(letters, mistake) {
  const place = document.getElementById("filter-mistake");
  field().ariaInvalid = mistake && "true";
  if (!mistake) return place?.replaceChildren();
  const { start, end, message } = mistake;
  const marked = element("mark", "", letters.slice(start, end).join(""));
  const words = message.split("`").map((piece, position) => (position % 2 ? element("code", "", piece) : piece));
  const pointed = element("pre", "", letters.slice(0, start).join(""), marked, letters.slice(end).join(""));
  place?.replaceChildren(pointed, element("p", "", ...words));
}

async function suggest() {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  if (signal.aborted) return;
  const { value, selectionStart, dataset } = field();
  const [letters, caret] = [[...value], [...value.slice(0, selectionStart ?? value.length)].length];
  const url = new URL(dataset.completion ?? "", location.href);
  url.searchParams.set("q", value);
  url.searchParams.set("caret", String(caret));
  // Without an answer the field still works as a plain one.
  /** @type {Completion | undefined} */
  const answer = await fetch(url, { signal })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
  if (!answer || signal.aborted) return;
  // What is still being typed is not wrong yet.
  const isBehind = answer.mistake !== null && answer.mistake.end < caret && letters[answer.mistake.start] !== "(";
  showMistake(letters, isBehind ? answer.mistake : null);
  const shown = answer.items.map(({ text, help }, position) => {
    const option = element("li", "", element("span", "mono clip", text), element("span", "muted clip", help ?? ""));
    Object.assign(option, { id: `suggestion-${position}`, role: "option" });
    Object.assign(option.dataset, { text, start: letters.slice(0, answer.start).join("").length });
    return option;
  });
  showOptions(isBehind ? [] : shown);
}

/**
 * What is left of the word or quotation that the caret stands in.
 * @param {string} before
 * @param {string} after
 * @param {string} completion
 */
function tailOf(before, after, completion) {
  const isQuoted = (before.replaceAll(/\\./g, "").match(/"/g)?.length ?? 0) % 2 === 1;
  if (isQuoted) return /^(?:[^"\\]|\\.)*" ?/.exec(after)?.[0] ?? "";
  if (!/[^\s(]$/.test(before)) return "";
  const rest = completion.endsWith(" ") ? /^(?:"[^"]*"|[^\s()])* ?/ : /^[\w.]*[:<>=]*/;
  return rest.exec(after)?.[0] ?? "";
}

/** @param {HTMLElement} option */
function accept({ dataset }) {
  const [input, text] = [field(), dataset.text ?? ""];
  const caret = input.selectionStart ?? input.value.length;
  const tail = tailOf(input.value.slice(0, caret), input.value.slice(caret), text);
  input.setRangeText(text, Number(dataset.start), caret + tail.length, "end");
  close();
  if (!dataset.text?.endsWith(" ")) void suggest();
}

/** @param {number} step */
function move(step) {
  const shown = options();
  const current = shown.findIndex((option) => option.ariaSelected === "true");
  const next = shown.at((current < 0 ? Math.min(step, 0) : current + step) % shown.length);
  if (!next) return void suggest();
  for (const option of shown) option.ariaSelected = String(option === next);
  field().setAttribute("aria-activedescendant", next.id);
  next.scrollIntoView({ block: "nearest" });
}

on("input", "#filter", () => {
  // Their places were counted in the text as it was.
  for (const option of options()) option.ariaSelected = null;
  void suggest();
});
on("click", "#filter", () => void suggest());
on("focusout", "#filter", close);
on("submit", ".filter-box", close);
on("formdata", "#save-filter", (_, { formData }) => formData.set("q", field().value));

on("mousedown", "#suggestions", (_, event) => {
  event.preventDefault();
  const option = options().find((shown) => event.composedPath().includes(shown));
  if (option) accept(option);
});

// Before the page's own keys, so that Escape closes the suggestions before it leaves the field.
addEventListener(
  "keydown",
  (event) => {
    if (event.target !== field() || event.isComposing) return;
    const chosen = options().find((option) => option.ariaSelected === "true");
    const isMidWord = /\S$/.test(field().value.slice(0, field().selectionStart ?? 0));
    const completed = chosen ?? (isMidWord ? options()[0] : undefined);
    if (event.key === "ArrowDown" || event.key === "ArrowUp") move(event.key === "ArrowDown" ? 1 : -1);
    else if (event.key === "Enter" && chosen) accept(chosen);
    else if (event.key === "Tab" && !event.shiftKey && completed) accept(completed);
    else if (event.key === "Escape" && options().length > 0) close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);

onRender(() => {
  const input = document.getElementById("filter");
  if (!(input instanceof HTMLInputElement) || input === knownField) return;
  knownField = input;
  input.setSelectionRange(input.value.length, input.value.length);
});
