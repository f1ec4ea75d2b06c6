/** The finance pages: sending a provider's exports, and running a query from the keyboard. */

import { on } from "./dom.js";
import { leaveWith, sendOnce, whileSignedIn } from "./forms.js";

/** @param {HTMLFormElement} form */
async function upload(form) {
  const next = new URL(form.action);
  const words = [];
  for (const file of /** @type {File[]} */ (new FormData(form).getAll("file"))) {
    const request = new URL(`/api/v1/invoices${next.search}`, next);
    request.searchParams.set("name", file.name);
    const answer = await (await whileSignedIn(() => fetch(request, { method: "POST", body: file }))).json();
    if (answer.error) throw new Error([...words, `${file.name}: ${answer.error.message}`].join(" "));
    words.push(`${file.name} is uploaded.`, ...answer.warnings);
  }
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
