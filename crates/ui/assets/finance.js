/** The finance pages: sending a provider's exports, and running a query from the keyboard. */

import { on } from "./dom.js";
import { leaveWith, sendOnce, whileSignedIn } from "./forms.js";

/** @param {HTMLFormElement} form */
async function upload(form) {
  const next = new URL(form.action);
  const words = [];
  let isAnyTaken = false;
  for (const file of /** @type {File[]} */ (new FormData(form).getAll("file"))) {
    const request = new URL(`/api/v1/invoices${next.search}`, next);
    request.searchParams.set("name", file.name);
    const answer = await (await whileSignedIn(() => fetch(request, { method: "POST", body: file }))).json();
    isAnyTaken ||= !answer.error;
    if (answer.error) words.unshift(`${file.name} is not uploaded: ${answer.error.message}`);
    else words.push(`${file.name} is uploaded.`, ...answer.warnings);
  }
  if (!isAnyTaken) throw new Error(words.join(" "));
  leaveWith(words.join(" "), next.href);
  return true;
}

on("submit", "#upload", (form, event) => {
  event.preventDefault();
  if (form instanceof HTMLFormElement) void sendOnce(form, () => upload(form));
});

on("keydown", ".console textarea", (area, event) => {
  const isRun = event instanceof KeyboardEvent && event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isRun) area.closest("form")?.requestSubmit();
});

// After going back, the browser would keep the later query above the earlier one's rows.
addEventListener("pageshow", () => setTimeout(() => document.querySelector(".console textarea")?.closest("form")?.reset()));
