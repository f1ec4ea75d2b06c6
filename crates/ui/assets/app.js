/** What every page loads: times in the viewer's zone, copying, menus, forms and the theme. */

import { all, element, on, toast } from "./dom.js";
import "./filter-box.js";
import "./forms.js";
import "./keys.js";
import "./place.js";
import { onRender } from "./swap.js";
import "./time-picker.js";
import "./tooltips.js";

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const clock = new Intl.DateTimeFormat("en", CLOCK);
const thisYear = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...CLOCK });
const anyYear = new Intl.DateTimeFormat("en", { year: "numeric", month: "short", day: "numeric", ...CLOCK });
const minute = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...CLOCK, second: undefined });
const withZone = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/**
 * @param {Date} date
 * @param {string | undefined} style
 */
function formatTime(date, style) {
  const minutes = Math.floor((Date.now() - date.getTime()) / 60_000);
  if (style === "clock") return clock.format(date);
  if (style === "minute") return minute.format(date);
  if (style === "ago" && minutes >= 0 && minutes < 30 * 1440) {
    if (minutes < 60) return minutes === 0 ? "just now" : `${minutes} min ago`;
    return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} d ago`;
  }
  return (date.getFullYear() === new Date().getFullYear() ? thisYear : anyYear).format(date);
}

onRender(() => {
  for (const time of all("time[data-format]:not([data-tip])")) {
    const date = new Date(time.getAttribute("datetime") ?? "");
    time.textContent = formatTime(date, time.dataset.format);
    time.dataset.tip = withZone.format(date);
  }
});

/** @type {string | undefined} */
let revealed;

onRender(() => {
  const target = all("[data-reveal]")[0];
  if (target && target.dataset.reveal !== revealed) target.scrollIntoView({ block: target.matches("mark") ? "center" : "start" });
  revealed = target?.dataset.reveal;
});

/** @param {DOMStringMap} source */
async function textToCopy({ copy, copyFrom, copyUrl }) {
  if (copyFrom) return document.getElementById(copyFrom)?.textContent ?? "";
  if (!copyUrl) return copy ?? "";
  const response = await fetch(copyUrl);
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.text();
}

/** @param {string} text */
async function writeClipboard(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // Over plain HTTP, only the older way is open.
  const field = element("textarea", "visually-hidden", text);
  document.body.append(field);
  field.select();
  const isCopied = document.execCommand("copy");
  field.remove();
  if (!isCopied) throw new Error("The browser refused.");
}

on("click", "[data-copy], [data-copy-from], [data-copy-url]", (button) => {
  textToCopy(button.dataset)
    .then(writeClipboard)
    .then(() => toast("Copied"))
    .catch((error) => toast(`Not copied. ${error.message}`));
});

on("change", "[data-submit]", (control) => control.closest("form")?.requestSubmit());

/** @param {EventTarget | null} kept */
function closeMenus(kept) {
  for (const menu of all(".menu[open]")) {
    if (!(kept instanceof Node && menu.contains(kept))) menu.removeAttribute("open");
  }
}

document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(null));

on("click", "#theme", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  // Choosing the system's theme goes back to following the system.
  document.cookie = `spanledger_theme=${theme}; path=/; samesite=lax; max-age=${theme === system ? 0 : 31_536_000}`;
});
