/** The forms of evals: examples of graders, and sending a dataset's file. */

import { on } from "./dom.js";
import { leaveWith, sendOnce, whileSignedIn } from "./forms.js";

on("click", "[data-grader]", (button) => {
  const area = button.closest(".graders")?.querySelector("textarea");
  if (!area) return;
  area.value = `${area.value.trim()}\n\n${button.dataset.grader}`.trimStart();
  area.focus();
});

/** @param {HTMLFormElement} form */
async function importFile(form) {
  const fields = new FormData(form);
  const file = /** @type {File} */ (fields.get("file"));
  const dataset = String(fields.get("dataset")).trim() || file.name.replace(/\.\w+$/, "");
  const exists = [...form.querySelectorAll("option")].some((option) => option.value === dataset);
  const question = `The dataset “${dataset}” exists. Remove its cases that are not in the file? Its earlier versions stay.`;
  if (exists && fields.get("replace") && !confirm(question)) return false;
  const name = encodeURIComponent(dataset);
  const next = new URL(form.action);
  const request = new URL(`/api/v1/datasets/${name}/import${next.search}`, next);
  for (const option of ["input_column", "expected_column", "encoding", "replace"]) {
    if (fields.get(option)) request.searchParams.set(option, String(fields.get(option)));
  }
  const answer = await (await whileSignedIn(() => fetch(request, { method: "POST", body: file }))).json();
  if (answer.error) throw new Error(answer.error.message);
  next.pathname += `/${name}`;
  leaveWith([answer.message, ...answer.warnings].join(" "), next.href);
  return true;
}

on("submit", "#import", (form, event) => {
  event.preventDefault();
  if (form instanceof HTMLFormElement) void sendOnce(form, () => importFile(form));
});
