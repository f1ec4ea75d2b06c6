/** Shows the picker's custom range in the viewer's zone, and sends it in UTC. */

import { all, on } from "./dom.js";
import { onRender } from "./swap.js";

function fields() {
  return /** @type {HTMLInputElement[]} */ (all("#custom-range [data-parameter]"));
}

onRender(() => {
  for (const field of fields()) {
    if (!field.dataset.instant) continue;
    const instant = new Date(field.dataset.instant);
    field.value = new Date(instant.getTime() - instant.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
    delete field.dataset.instant;
  }
});

on("input", "#custom-range", () => {
  const [from, to] = fields();
  if (from && to) to.min = from.value;
});

on("formdata", "#custom-range", (_, { formData }) => {
  for (const { value, dataset } of fields()) {
    if (value && dataset.parameter) formData.set(dataset.parameter, new Date(value).toISOString());
  }
});
