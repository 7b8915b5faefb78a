// The stairway: a bar for each class up to its limit, filled as far as the occupancy.

import { along, byId, h, joined, nameTag, show, tint } from "./dom.js";
import { axisStart, beginning, count, last, level, percent, share, shareRejected, ticks } from "./numbers.js";

const MOST_SLOTS_DRAWN = 64;
const DIGIT_WIDTH = 8;

export function drawStairway(status) {
  const { classes, capacity, occupancy, shadow, learner, traffic, fair_share: fairShare } = status;
  const [minute, hour] = [traffic.last_minute_seconds, traffic.last_hour_seconds].map(last);
  const start = axisStart(classes.map((each) => each.limit), capacity);
  const slots = capacity - start;
  const at = (height) => along((height - start) / slots);
  const targets = classes.some((each) => each.max_blocking !== null);

  const stairway = byId("stairway");
  const width = stairway.querySelector(".track")?.clientWidth ?? stairway.clientWidth / 2;
  stairway.style.setProperty("--classes", classes.length);
  stairway.style.setProperty("--slots", slots);
  stairway.style.setProperty("--level", at(occupancy));
  stairway.classList.toggle("slots", slots <= MOST_SLOTS_DRAWN && slots * 8 < width);

  const steps = classes.map((each, position) => h(
    `div.step.${each.rejecting && (mayWait(each) ? "queueing" : "closed")}`,
    tint(position, classes),
    nameTag(each.name),
    h("span.track", { "--at": at(each.limit) }, h("i")),
    h("span.limit", count(each.limit)),
    h("span.state", stateOf(each, shadow)),
    h("span.recent", shareRejected(each.last_minute)),
    each.max_blocking !== null && againstTarget(each, hour),
  ));
  const [before, after] = [occupancy < start ? "← " : "", occupancy > capacity ? " →" : ""];
  const inUse = `${before}${count(occupancy)} ${shadow ? "would be " : ""}in use${after}`;
  const marks = ticks(start, capacity, width / (DIGIT_WIDTH * (count(capacity).length + 7)));
  show(
    "stairway",
    h(
      "div.heads",
      h("span.ruler", h("b", { id: "level" }, inUse)),
      h("span.limit", "Limit"),
      h("span.now", "Now"),
      h("span.minute", shadow ? "Would reject" : "Rejected", h("br"), minute),
      targets && h("span.hour", "Against target", h("br"), hour),
    ),
    steps,
    h("div", h("span.ruler.ticks", marks.map((mark) => h("span", { "--level": at(mark) }, level(mark))))),
  );

  show("zoom-note", [
    fairShare && "Fair share lowers that limit for a source that holds many slots.",
    learner.softness > 0 && "These limits are soft: near one, admission is by chance.",
    start > 0 && `Showing the top ${level(slots)} slots.`,
  ].filter(Boolean).join(" "));
  show("target-note", targets && targetNotes(status, hour));
}

const mayWait = ({ waits }) => waits?.max_wait_seconds > 0;

function stateOf(each, shadow) {
  const verb = !each.rejecting ? "admit" : mayWait(each) ? "queue" : "reject";
  return shadow ? `would ${verb}` : { admit: "admitting", queue: "queueing", reject: "rejecting" }[verb];
}

function targetNotes(status, hour) {
  const { classes, traffic } = status;
  const capped = classes.filter(leftOut).map((each) => [`${count(leftOut(each))} of `, h("bdi", each.name)]);
  return [
    capped.length && [
      "* Rejections by a class's or a source's own bounds, such as max_slots, do not count against a target. ",
      `Left out in the ${hour}: `, joined(capped), ". ",
    ],
    traffic.last_hour_seconds > traffic.counted_seconds
      && `The ${hour} began before the ${beginning(status)}, and any time with no daemon is not part of it.`,
  ];
}

function againstTarget(each, span) {
  const { last_hour: { rejected, requests }, over_target: over } = each;
  return h(
    `span.target.${over && "bad"}`,
    { "data-span": span },
    `${share(rejected, requests)}${leftOut(each) ? "*" : ""} `,
    h("small", `${over ? "over " : ""}target ${percent(each.max_blocking)}`),
  );
}

/** How many of its rejections its target does not count. */
function leftOut({ max_blocking: target, last_hour: { causes, rejected } }) {
  return target !== null && Object.values(causes).reduce((sum, number) => sum + number, 0) - rejected;
}
