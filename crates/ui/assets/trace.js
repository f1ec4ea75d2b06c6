/** The keys of the trace page, and its refresh while the trace runs. */

import { all } from "./dom.js";
import { bindKeys } from "./keys.js";
import { bindRowKeys, moveOverRows } from "./select.js";
import { refreshWith, swap, withParameters } from "./swap.js";

/** @param {"open" | "closed"} state */
function toggleSelected(state) {
  all(`#pane [aria-current] .toggle.${state}`)[0]?.click();
}

/** @param {1 | -1} direction */
async function turnPage(direction) {
  const link = all("#pane .pager a").find((link) => link.textContent === (direction > 0 ? "Next" : "Previous"));
  if (!link) return;
  await swap(withParameters(new URL(link.getAttribute("href") ?? "", location.href), ["page"]), ["pane"], "replace");
  moveOverRows(direction, () => {});
}

refreshWith("trace-head", () => ["pane"]);
bindRowKeys((direction) => void turnPage(direction));
bindKeys(["ArrowLeft", "h"], "Close the span", () => toggleSelected("open"));
bindKeys(["ArrowRight", "l"], "Open the span", () => toggleSelected("closed"));
