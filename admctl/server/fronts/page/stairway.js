// The stairway: a bar for each class up to its limit, filled as far as the occupancy.

import { along, byId, h, nameTag, show, tint } from "./dom.js";
import { axisStart, count, level, percent, share, shareRejected, ticks } from "./numbers.js";

const MOST_SLOTS_DRAWN = 64;
const DIGIT_WIDTH = 8;

export function drawStairway({ classes, capacity, occupancy, shadow, learner, fair_share: fairShare }) {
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

  const [admitting, rejecting] = shadow ? ["would admit", "would reject"] : ["admitting", "rejecting"];
  const steps = classes.map((each, position) => h(
    `div.step.${each.rejecting && "closed"}`,
    tint(position, classes),
    nameTag(each.name),
    h("span.track", { "--at": at(each.limit) }, h("i")),
    h("span.limit", count(each.limit)),
    h("span.state", each.rejecting ? rejecting : admitting),
    h("span.recent", shareRejected(each.last_minute)),
    each.max_blocking !== null && h(
      `span.target.${each.over_target && "bad"}`,
      `${share(each.last_hour.rejected, each.last_hour.requests)} `,
      h("small", `${each.over_target ? "over " : ""}target ${percent(each.max_blocking)}`),
    ),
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
      h("span.minute", shadow ? "Would reject" : "Rejected", h("br"), "last minute"),
      targets && h("span.hour", "Last hour"),
    ),
    steps,
    h("div", h("span.ruler.ticks", marks.map((mark) => h("span", { "--level": at(mark) }, level(mark))))),
  );

  show("zoom-note", [
    fairShare && "Fair share lowers that limit for a source that holds many slots.",
    learner.softness > 0 && "These limits are soft: near one, admission is by chance.",
    start > 0 && `Showing the top ${level(slots)} slots.`,
  ].filter(Boolean).join(" "));
}
