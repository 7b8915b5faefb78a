// Who is waiting for a slot, and how long the waits have been. A pool with no waits shows nothing.

import { along, h, show } from "./dom.js";
import { count, counted, duration } from "./numbers.js";
import { byClass } from "./tables.js";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function drawWaits({ classes, shadow, wait_bucket_seconds: bounds }) {
  const patient = classes.filter((each) => each.waits);
  if (!patient.length) return show("waits");
  const needed = ({ waits }) => Math.max(
    waits.buckets.findLastIndex(Boolean),
    bounds.filter((bound) => bound < waits.max_wait_seconds).length,
  );
  const labels = [...bounds.map(duration), "more"].slice(0, 1 + Math.max(...patient.map(needed)));
  const column = (key, heading, cell) => [key, heading, ({ waits, waiting }) => waits && cell(waits, waiting)];
  show(
    "waits",
    h("h2", "Waits"),
    h("p.note", shadow
      ? "No flow waits in shadow mode."
      : "A flow that finds no slot may ask to wait. It counts as admitted or rejected when its wait ends."),
    h("table.stacked", byClass(classes, [
      column("longest", "May wait", (waits) => waits.max_wait_seconds && duration(waits.max_wait_seconds)),
      column("waiting", "Waiting now", (_, waiting) => count(waiting)),
      column("waited", "Have waited", ({ buckets }) => count(sum(buckets))),
      column("mean", "Mean wait", (waits) => sum(waits.buckets) && duration(waits.total_seconds / sum(waits.buckets))),
      column("ran-out", "Ran out", (waits) => count(waits.ran_out)),
      column("left", "Callers left", (waits) => count(waits.callers_left)),
      column("lengths", "Waits of up to", ({ buckets }) => sum(buckets) && histogram(buckets, labels)),
    ], (each) => each.waits)),
  );
}

function histogram(buckets, labels) {
  const tallest = Math.max(...buckets);
  return h("div.histogram", labels.map((label, at) => h(
    "span",
    { title: counted(buckets[at], "wait") },
    h(`i.${buckets[at] ? "some" : ""}`, { "--at": along(buckets[at] / tallest) }),
    h("small", label),
  )));
}
