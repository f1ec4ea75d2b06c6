/** The forms of evals: examples of graders, and sending a dataset's file. */

import { all, on } from "./dom.js";

on("click", "[data-grader]", (button) => {
  const area = button.closest(".graders")?.querySelector("textarea");
  if (!area) return;
  area.value = `${area.value.trim()}\n\n${button.dataset.grader}`.trimStart();
  area.focus();
});

/**
 * Returns the page to go to.
 * @param {HTMLFormElement} form
 */
async function importFile(form) {
  const fields = new FormData(form);
  const file = /** @type {File} */ (fields.get("file"));
  const name = encodeURIComponent(String(fields.get("dataset")).trim() || file.name.replace(/\.\w+$/, ""));
  const next = new URL(form.action);
  const request = new URL(`/api/v1/datasets/${name}/import${next.search}`, next);
  for (const option of ["input_column", "expected_column", "encoding", "replace"]) {
    if (fields.get(option)) request.searchParams.set(option, String(fields.get(option)));
  }
  const answer = await (await fetch(request, { method: "POST", body: file })).json();
  if (answer.error) throw new Error(answer.error.message);
  next.pathname += `/${name}`;
  next.searchParams.set("done", [answer.message, ...answer.warnings].join(" "));
  return next;
}

on("submit", "#import", (form, event) => {
  event.preventDefault();
  form.ariaBusy = "true";
  importFile(/** @type {HTMLFormElement} */ (form))
    .then((next) => location.assign(next))
    .catch((error) => {
      for (const alert of all("[role=alert]", form)) Object.assign(alert, { textContent: error.message, hidden: false });
    })
    .finally(() => (form.ariaBusy = null));
});
