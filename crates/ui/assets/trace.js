/** The keys of the trace page. */

import { all } from "./dom.js";
import { bindKeys } from "./keys.js";
import { bindRowKeys } from "./select.js";

/** @param {"open" | "closed"} state */
function toggleSelected(state) {
  all(`#pane [aria-current] .toggle.${state}`)[0]?.click();
}

bindRowKeys((direction) => {
  const label = direction > 0 ? "Next" : "Previous";
  all("#pane .pager a").find((link) => link.textContent === label)?.click();
});
bindKeys(["ArrowLeft", "h"], "Close the span", () => toggleSelected("open"));
bindKeys(["ArrowRight", "l"], "Open the span", () => toggleSelected("closed"));
