// The stairway: a bar for each class up to its limit, and a line across them at the occupancy.

import { byId, label, place, repeat, tint, write, writeCells } from "./dom.js";
import { axisStart, count, ticks } from "./numbers.js";

const MOST_SLOTS_DRAWN = 64;

export function drawStairway({ classes, capacity, occupancy, shadow, learner }) {
  const start = axisStart(classes.map((each) => each.limit), capacity);
  const slots = capacity - start;
  const share = (level) => (level - start) / slots;

  const stairway = byId("stairway");
  stairway.style.setProperty("--classes", classes.length);
  stairway.style.setProperty("--slots", slots);
  stairway.style.setProperty("--digits", count(capacity).length);
  stairway.classList.toggle("slots", slots <= MOST_SLOTS_DRAWN && slots * 16 < innerWidth);

  const rejecting = shadow ? "would reject" : "rejecting";
  repeat("steps", "step-row", classes, (row, { name, limit }, position) => {
    const closed = occupancy >= limit;
    label(tint(row, position, classes.length), name);
    writeCells(row, { limit: count(limit), state: closed ? rejecting : "admitting" });
    row.classList.toggle("closed", closed);
    place(row, share(limit));
  });
  repeat("ticks", "tick-row", ticks(start, capacity, innerWidth / 130), (tick, level) => {
    write(tick, count(level));
    place(tick, share(level));
  });

  const [before, after] = [occupancy < start ? "← " : "", occupancy > capacity ? " →" : ""];
  write(byId("level").firstChild, `${before}${count(occupancy)} in use${after}`);
  place(byId("level"), share(occupancy));

  const notes = [
    start > 0 && `Showing the top ${count(slots)} slots.`,
    learner.softness > 0 && "These limits are soft: near one, admission is by chance.",
  ];
  write(byId("zoom-note"), notes.filter(Boolean).join(" "));
}
