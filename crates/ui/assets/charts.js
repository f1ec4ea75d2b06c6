/** Rewrites the times of day in charts in the viewer's zone. */

import { all } from "./dom.js";
import { onRender } from "./swap.js";

const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const clock = new Intl.DateTimeFormat("en", { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

/**
 * @param {Date} instant
 * @param {boolean} withDate
 */
function axisLabel(instant, withDate) {
  const time = clock.format(instant);
  if (time === "00:00") return day.format(instant);
  return withDate ? `${day.format(instant)}, ${time}` : time;
}

onRender(() => {
  for (const label of all(".time-label[data-instant]")) {
    label.textContent = axisLabel(new Date(label.dataset.instant ?? ""), "withDate" in label.dataset);
  }
  for (const { dataset } of all(".column[data-from]")) {
    const [from, to] = [new Date(dataset.from ?? ""), new Date(dataset.to ?? "")];
    dataset.tip = dataset.tip?.replace(/^.*/, `${day.format(from)}, ${clock.format(from)} – ${clock.format(to)}`);
  }
});
