/** Rewrites the times of day in charts in the viewer's zone. */

import { all } from "./dom.js";
import { onRender } from "./swap.js";

/** The pixels by which a label may reach into its card's padding. */
const EDGE_ROOM = 8;
const LABEL_GAP = 6;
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
  for (const chart of all(".chart-plot")) {
    // Away from UTC no label may fall on midnight, so the first of each day names it.
    let [previousDay, previousRight] = ["", -Infinity];
    for (const label of all(".time-label[data-instant]", chart)) {
      const instant = new Date(label.dataset.instant ?? "");
      label.textContent = axisLabel(instant, day.format(instant) !== previousDay);
      if (label.getBoundingClientRect().right > chart.getBoundingClientRect().right + EDGE_ROOM) label.classList.add("at-edge");
      const { left, right, width } = label.getBoundingClientRect();
      const fits = width > 0 && left >= previousRight + LABEL_GAP;
      label.classList.toggle("crowded", !fits);
      if (fits) [previousDay, previousRight] = [day.format(instant), right];
    }
  }
  for (const { dataset } of all(".column[data-from]")) {
    const [from, to] = [new Date(dataset.from ?? ""), new Date(dataset.to ?? "")];
    dataset.tip = dataset.tip?.replace(/^.*/, `${day.format(from)}, ${clock.format(from)} – ${clock.format(to)}`);
  }
});
