// Limits over time, as lines above the occupancy. Pointing at a moment reads it out in the legend,
// and a class chosen in the legend is singled out.

import { byId, choose, chosen, h, nameTag, show, tint } from "./dom.js";
import { NOTHING, age, ageTicks, axisStart, beginning, count, level, ticks, timeOfDay } from "./numbers.js";

const MARGIN = { top: 26, right: 14, bottom: 22 };
const DIGIT_WIDTH = 7.5;
const MOST_DROP = 6;

const chart = byId("timeline");
let redraw = () => {};
let pointerX = null;

chart.onpointerdown = chart.onpointermove = ({ clientX }) => {
  pointerX = clientX - chart.getBoundingClientRect().left;
  redraw();
};
chart.onpointerleave = ({ pointerType }) => {
  if (pointerType !== "touch") pointerX = null; // lifting a finger must not hide the reading
  redraw();
};
byId("legend").onclick = ({ target }) => {
  const name = target.closest("button")?.value;
  choose("class", name === chosen("class") ? "" : name);
  redraw();
};

export function drawTimeline(timeline, status) {
  redraw = () => drawTimeline(timeline, status);
  const { classes, occupancy } = timeline;
  const single = classes.find((each) => each.name === chosen("class"));
  const frame = frameFor(timeline);
  const sample = pointerX === null ? occupancy.length - 1 : frame.sampleAt(pointerX);
  const lines = classes.map((each, position) => {
    // Classes with one limit would hide each other, so each such line sits a little below the last.
    const ties = (at) => classes.slice(0, position).filter((it) => it.limits[at] === each.limits[at]);
    const drop = (at) => (single ? 0 : Math.min(2 * ties(at).length, MOST_DROP));
    // On the floor of a zoomed axis, a limit of 0 would pass for a high one.
    const inView = each.limits.map((limit) => (limit < frame.low ? null : limit));
    const emphasis = single ? (each === single ? "single" : "faded") : "";
    return h(`path.limit.${emphasis}`, { d: steps(inView, frame, drop), ...tint(position, classes) });
  });
  show(
    "timeline",
    levelAxis(frame),
    ageAxis(frame, timeline.seconds),
    h("path.occupancy", { d: area(occupancy, frame) }),
    lines,
    marker(frame, sample, timeline, status),
  );

  const reading = (levels) => h("b", levels[sample] === null ? NOTHING : count(levels[sample]));
  show(
    "legend",
    h("span", nameTag(status.shadow ? "occupancy if enforced" : "occupancy"), reading(occupancy)),
    classes.map((each, position) => h(
      "button",
      { value: each.name, "aria-pressed": each === single, ...tint(position, classes) },
      nameTag(each.name),
      reading(each.limits),
    )),
  );
}

function frameFor({ classes, occupancy, capacity }) {
  const limits = classes.flatMap((each) => each.limits);
  const peak = Math.max(...occupancy);
  const high = limits.reduce((most, limit) => Math.max(most, limit), Math.max(peak, capacity));
  // Zooming in on the limits is no use if it hides all the traffic.
  const zoomed = axisStart(limits, capacity);
  const low = peak > 0 && peak < zoomed ? 0 : zoomed;
  const { width, height } = chart.getBoundingClientRect();
  const marks = ticks(low, high, 5);
  const left = DIGIT_WIDTH * Math.max(...marks.map((mark) => level(mark).length)) + 14;
  const [right, floor] = [width - MARGIN.right, height - MARGIN.bottom];
  const last = occupancy.length - 1;
  const within = (share) => Math.min(Math.max(share, 0), 1);
  return {
    low, marks, left, right, floor,
    x: (sample) => left + ((right - left) * sample) / last,
    y: (slots) => floor - (floor - MARGIN.top) * within((slots - low) / (high - low)),
    sampleAt: (x) => Math.round(last * within((x - left) / (right - left))),
  };
}

function levelAxis({ marks, left, right, y }) {
  return marks.map((mark) => [
    h("path.grid", { d: `M${left},${y(mark)}H${right}` }),
    h("text", { x: left - 8, y: y(mark) + 4, "text-anchor": "end" }, level(mark)),
  ]);
}

function ageAxis({ left, right, floor }, seconds) {
  return ageTicks(seconds, (right - left) / 90).map((tick) => {
    const x = Math.max(right - ((right - left) * tick) / seconds, 36);
    return h("text.age", { x, y: floor + 18, "text-anchor": "middle" }, tick ? `−${age(tick)}` : "now");
  });
}

/** A line at the pointer with its time; or, with no pointer, at the daemon's latest start. */
function marker({ x, left, right, floor }, sample, { seconds, occupancy }, status) {
  const { clock, traffic } = status;
  const line = (kind, at, text) => [
    h(`path.${kind}`, { d: `M${at},4V${floor}` }),
    at > (left + right) / 2
      ? h(`text.${kind}`, { x: at - 6, y: 14, "text-anchor": "end" }, text)
      : h(`text.${kind}`, { x: at + 6, y: 14 }, text),
  ];
  // The pool's time is the time of day only on the wall clock, and since that start.
  const running = clock === "wall" ? traffic.counted_seconds : -1;
  if (pointerX === null) {
    const restarted = running >= 0 && running + 1 < seconds;
    return restarted && line("restart", right - ((right - left) * running) / seconds, beginning(status));
  }
  const secondsAgo = seconds * (1 - sample / (occupancy.length - 1));
  const when = secondsAgo <= running ? `${timeOfDay(secondsAgo)}, ` : "";
  return line("cursor", x(sample), `${when}−${age(secondsAgo)}`);
}

/** A path that holds each level until the next sample, and breaks where none is known. */
function steps(levels, { x, y }, drop = () => 0) {
  const moves = levels.map((slots, sample) => {
    if (slots === null) return "";
    const continues = sample > 0 && levels[sample - 1] !== null;
    const height = y(slots) + drop(sample);
    return continues ? `H${x(sample)}V${height}` : `M${x(sample)},${height}`;
  });
  return moves.join("");
}

function area(levels, frame) {
  const first = levels.findIndex((slots) => slots !== null);
  return `${steps(levels, frame)}V${frame.floor}H${frame.x(first)}Z`;
}
