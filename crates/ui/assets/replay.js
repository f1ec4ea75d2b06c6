/** The replay's player: step, play, scrub, and follow a running session. */

import { all, on } from "./dom.js";
import { bindKeys } from "./keys.js";
import { bindRowKeys, onSelect, prefetchStep, select, selectedKey } from "./select.js";
import { isSwapping, onRender, refreshWith, swap, withParameters } from "./swap.js";

const PLAY_STEP_MS = 1100;

/** Stands for the current run of the player, so that an earlier one stops. @type {object | undefined} */
let playing;
/** @type {1 | -1} */
let lastDirection = 1;

function bars() {
  return all("#chart [data-select]");
}

function isFollowing() {
  return new URLSearchParams(location.search).get("follow") === "true";
}

/** @param {1 | -1} direction */
function neighbour(direction) {
  const [scrubbed, place] = [bars(), bars().findIndex((bar) => bar.dataset.select === selectedKey())];
  // While the inspector is on its way, its links still belong to the step before.
  if (isSwapping() && place >= 0) return scrubbed[place + direction];
  if (direction < 0) return all("#inspector a.previous")[0];
  const key = all("#inspector [data-next]")[0]?.dataset.next;
  return all("#inspector a.next")[0] ?? scrubbed.find((bar) => bar.dataset.select === key);
}

/** @param {1 | -1} direction */
function step(direction) {
  pause();
  lastDirection = direction;
  void select(neighbour(direction), "replace");
}

function showPlayer() {
  document.getElementById("play")?.setAttribute("aria-pressed", String(playing !== undefined));
  document.getElementById("follow")?.setAttribute("aria-pressed", String(isFollowing()));
}

function pause() {
  playing = undefined;
  showPlayer();
}

async function playOrPause() {
  if (playing) return pause();
  const run = (playing = {});
  lastDirection = 1;
  showPlayer();
  let next = neighbour(1) ?? bars()[0];
  while (playing === run && next) {
    await Promise.all([select(next, "replace"), new Promise((resume) => setTimeout(resume, PLAY_STEP_MS))]);
    next = neighbour(1);
  }
  if (playing === run) pause();
}

/** @param {number} place */
function scrubTo(place) {
  const bar = bars().at(place);
  pause();
  if (bar && bar.dataset.select !== selectedKey()) void select(bar, "replace");
}

/** @param {number} place */
function openTab(place) {
  all("#inspector .tabs a")[place]?.click();
}

bindRowKeys(step);
bindKeys(["ArrowRight", "l"], "Next call", () => step(1));
bindKeys(["ArrowLeft", "h"], "Previous call", () => step(-1));
bindKeys(["Home"], "First call", () => scrubTo(0));
bindKeys(["End"], "Last call", () => scrubTo(-1));
bindKeys([" "], "Play or pause", () => void playOrPause());
for (const place of [0, 1, 2, 3, 4]) bindKeys([`${place + 1}`], "Context, changes, output, attributes, scores", () => openTab(place));

on("click", "#previous-call", () => step(-1));
on("click", "#next-call", () => step(1));
on("click", "#play", () => void playOrPause());
on("pointerdown", "#pane, #inspector, #chart .plot", pause);
on("input", "#scrubber", (scrubber) => scrubTo(/** @type {HTMLInputElement} */ (scrubber).valueAsNumber - 1));
on("dragstart", "#chart .plot", (_, event) => event.preventDefault());
on("pointerover", "#chart [data-select]", (bar, event) => event.buttons === 1 && scrubTo(bars().indexOf(bar)));

on("click", "#follow", () => {
  pause();
  if (isFollowing()) return void select(bars().at(-1));
  const url = withParameters(new URL("?follow=true", location.href), ["follow", "span", "trace", "event", "page"]);
  void swap(url, ["chart", "pane", "inspector"]);
});

onSelect((key) => {
  for (const bar of all("#chart .targets [aria-current]")) bar.removeAttribute("aria-current");
  const place = bars().findIndex((bar) => bar.dataset.select === key);
  const scrubber = document.getElementById("scrubber");
  if (place < 0 || !(scrubber instanceof HTMLInputElement)) return;
  bars()[place].setAttribute("aria-current", "true");
  scrubber.valueAsNumber = place + 1;
});

onRender(showPlayer);
onRender(() => prefetchStep(neighbour(lastDirection)));

/** The notes that were typed and not sent, by their step. @type {Map<string, string>} */
const notes = new Map();
on("input", "#inspector textarea", (area) => notes.set(selectedKey(), /** @type {HTMLTextAreaElement} */ (area).value));
onRender(() => {
  const area = document.querySelector("#inspector textarea");
  if (area instanceof HTMLTextAreaElement && !area.value) area.value = notes.get(selectedKey()) ?? "";
});

// The inspector may hold a form that is being filled in, so it changes only when it follows.
refreshWith("session-head", () => (isFollowing() ? ["chart", "pane", "inspector"] : ["chart", "pane"]));
