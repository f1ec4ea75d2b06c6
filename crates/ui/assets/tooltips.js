/** One tooltip, for whichever `[data-tip]` has the pointer or the focus. */

import { element } from "./dom.js";

const GAP = 8;
const tooltip = element("div", "tooltip");
tooltip.role = "tooltip";

/** @param {Event} event */
function show(event) {
  const target = event.target instanceof Element ? event.target.closest("[data-tip]") : null;
  const text = target?.getAttribute("data-tip");
  if (!target || !text || (event.type === "focusin" && !target.matches(":focus-visible"))) return tooltip.remove();
  tooltip.textContent = text;
  tooltip.style.left = "0";
  document.body.append(tooltip);
  const [anchor, size] = [target.getBoundingClientRect(), tooltip.getBoundingClientRect()];
  const centred = anchor.left + (anchor.width - size.width) / 2;
  const fitsBelow = anchor.bottom + GAP + size.height < innerHeight;
  tooltip.style.left = `${Math.max(GAP, Math.min(centred, innerWidth - size.width - GAP))}px`;
  tooltip.style.top = `${fitsBelow ? anchor.bottom + GAP : Math.max(GAP, anchor.top - size.height - GAP)}px`;
}

for (const type of ["pointerover", "focusin"]) document.addEventListener(type, show);
for (const type of ["pointerdown", "keydown", "wheel", "focusout"]) {
  document.addEventListener(type, () => tooltip.remove(), { passive: true });
}
document.documentElement.addEventListener("pointerleave", () => tooltip.remove());
