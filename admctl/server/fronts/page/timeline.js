// Limits over time, as lines above the occupancy. Pointing at a moment reads it out in the legend.

import { byId, label, repeat, tint, write } from "./dom.js";
import { NOTHING, ageTicks, axisStart, count, duration, ticks } from "./numbers.js";

const MARGIN = { top: 10, right: 14, bottom: 22 };
const DIGIT_WIDTH = 8;
const MOST_DROP = 6;

const chart = byId("timeline");
let shown = null;
let pointerX = null;

chart.onpointermove = (event) => point(event.clientX - chart.getBoundingClientRect().left);
chart.onpointerleave = () => point(null);

function point(x) {
  pointerX = x;
  if (shown) drawTimeline(shown);
}

export function drawTimeline(timeline) {
  shown = timeline;
  const { classes, occupancy } = timeline;
  const frame = frameFor(timeline);
  const last = occupancy.length - 1;
  const sample = pointerX === null ? last : frame.sampleAt(pointerX);
  const lines = classes.map(({ limits }, position) => {
    // Classes with one limit would hide each other, so each such line sits a little below the last.
    const ties = (at) => classes.slice(0, position).filter((each) => each.limits[at] === limits[at]);
    const drop = (at) => Math.min(2 * ties(at).length, MOST_DROP);
    // On the floor of a zoomed axis, a limit of 0 would pass for a high one.
    const inView = limits.map((limit) => (limit < frame.low ? null : limit));
    const line = shape("path", { class: "limit", d: steps(inView, frame, drop) });
    return tint(line, position, classes.length);
  });
  const cursor = `M${frame.x(sample)},${MARGIN.top}V${frame.floor}`;
  chart.replaceChildren(
    ...levelAxis(frame),
    ...ageAxis(frame, timeline.seconds),
    shape("path", { class: "occupancy", d: area(occupancy, frame) }),
    ...lines,
    ...(pointerX === null ? [] : [shape("path", { class: "cursor", d: cursor })]),
  );
  drawLegend(timeline, sample);
}

function frameFor({ classes, occupancy, capacity }) {
  const limits = classes.flatMap((each) => each.limits);
  const high = [...limits, ...occupancy].reduce((most, level) => Math.max(most, level), capacity);
  const low = axisStart(limits, capacity);
  const { width, height } = chart.getBoundingClientRect();
  const left = DIGIT_WIDTH * (count(high).length + 1);
  const [right, floor] = [width - MARGIN.right, height - MARGIN.bottom];
  const last = occupancy.length - 1;
  const within = (share) => Math.min(Math.max(share, 0), 1);
  return {
    low, high, left, right, floor,
    x: (sample) => left + ((right - left) * sample) / last,
    y: (level) => floor - (floor - MARGIN.top) * within((level - low) / (high - low)),
    sampleAt: (x) => Math.round(last * within((x - left) / (right - left))),
  };
}

function levelAxis({ low, high, left, right, y }) {
  return ticks(low, high, 5).flatMap((level) => [
    shape("path", { class: "grid", d: `M${left},${y(level)}H${right}` }),
    shape("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, count(level)),
  ]);
}

function ageAxis({ left, right, floor }, seconds) {
  return ageTicks(seconds, (right - left) / 120).map((age) => {
    const x = right - ((right - left) * age) / seconds;
    const text = age ? `−${duration(age)}` : "now";
    return shape("text", { x, y: floor + 18, "text-anchor": "middle" }, text);
  });
}

/** A path that holds each level until the next sample, and breaks where none is known. */
function steps(levels, { x, y }, drop = () => 0) {
  const moves = levels.map((level, sample) => {
    if (level === null) return "";
    const continues = sample > 0 && levels[sample - 1] !== null;
    const height = y(level) + drop(sample);
    return continues ? `H${x(sample)}V${height}` : `M${x(sample)},${height}`;
  });
  return moves.join("");
}

function area(levels, frame) {
  const first = levels.findIndex((level) => level !== null);
  return `${steps(levels, frame)}V${frame.floor}H${frame.x(first)}Z`;
}

function drawLegend({ classes, occupancy }, sample) {
  const series = [{ name: "occupancy", limits: occupancy }, ...classes];
  repeat("legend", "legend-row", series, (row, { name, limits }, index) => {
    label(tint(row, index - 1, classes.length), name);
    write(row.querySelector("b"), limits[sample] === null ? NOTHING : count(limits[sample]));
  });
}

function shape(tag, attributes, text = "") {
  const element = document.createElementNS(chart.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}
