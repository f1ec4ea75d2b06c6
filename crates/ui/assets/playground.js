/** Choosing an endpoint puts in its model, unless the user has typed one. */

import { on } from "./dom.js";

on("change", "select[name=endpoint]", (choice) => {
  if (!(choice instanceof HTMLSelectElement)) return;
  const model = choice.form?.elements.namedItem("model");
  if (!(model instanceof HTMLInputElement)) return;
  const offered = [model.defaultValue, ...[...choice.options].map((option) => option.dataset.model)];
  if (offered.includes(model.value)) model.value = choice.selectedOptions[0]?.dataset.model ?? "";
});
