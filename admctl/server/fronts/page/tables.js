// The decisions by class, the comparison with other limits, and the latest changes of the limits.

import { h, joined, nameTag, prose, show, tint } from "./dom.js";
import {
  NOTHING, age, ago, amount, beginning, count, counted, duration, exact, level, percent, shareRejected,
  timeOfDay,
} from "./numbers.js";

export const CHANGES_SHOWN = 5;
const MOVES_NAMED = 6;
const BOUNDS = ["min_slots", "max_slots", "max_per_source"];

/** A row for each class. A column is a key, a heading and a cell's maker; an empty one is left out. */
export function byClass(classes, allColumns, isShown = () => true) {
  const columns = allColumns.filter(([, , cell]) => classes.some(cell));
  const cells = (each) => columns.map(([key, heading, cell]) =>
    h(`td.${key}`, { "data-heading": heading }, cell(each) || NOTHING));
  return [
    h("thead", h("tr", h("th", "Class"), columns.map(([, heading]) => h("th", heading)))),
    h("tbody", classes.map((each, position) =>
      isShown(each) && h("tr", tint(position, classes), h("th", { scope: "row" }, nameTag(each.name)), cells(each)))),
  ];
}

export function drawClasses(status) {
  const { classes, shadow, traffic, learner, arrivals, expired } = status;
  const sized = classes.some((each) => each.size > 1 || each.slots !== each.live);
  const estimated = classes.some((each) => each.arrival_rate);
  show("since", joined([
    `Since ${timeOfDay(traffic.counted_seconds, "short")} (the ${beginning(status)}, ${age(traffic.counted_seconds, 1)} ago)`,
    counted(arrivals, "arrival"),
    expired && `${counted(expired, "lease")} ran out`,
    estimated && `arrivals and holds were estimated ${ago(learner.estimates_age_seconds, status)}`,
  ]));
  show("classes", byClass(classes, [
    ["reward", "Reward", rewardText],
    ["size", "Size", (each) => sized && level(each.size)],
    ["bounds", "Bounds", (each) => listed(BOUNDS.map((key) => [key, each[key]]))],
    ["live", "Live flows", (each) => count(each.live + each.shadowed)],
    ["held", shadow ? "Slots would be" : "Slots", (each) => sized && level(each.slots)],
    ["admitted", shadow ? "Would be admitted" : "Admitted", (each) => count(each.admitted)],
    ["rejected", shadow ? "Would be rejected" : "Rejected", (each) => count(each.rejected)],
    ["share", "Share", (each) => each.admitted + each.rejected && shareRejected(each)],
    ["causes", "By cause", causes],
    ["dropped", "Dropped by gateways", (each) => each.dropped_by_gateways && count(each.dropped_by_gateways)],
    ["rate", "Arrivals", (each) => each.arrival_rate && `${amount(each.arrival_rate)}/s`],
    ["hold", "Mean hold", (each) => each.mean_hold_seconds && duration(each.mean_hold_seconds)],
  ]));
}

function listed(pairs) {
  const items = pairs.filter(([, number]) => number).map(([key, number]) =>
    h("div", h("small", `${key} `), level(number)));
  return items.length && items;
}

/** The number comes first: "limit 39" would read as a setting. */
function causes(each) {
  const found = Object.entries(each.causes).filter(([, number]) => number).sort((a, b) => b[1] - a[1]);
  const items = found.map(([cause, number]) =>
    h("div", count(number), h("small", cause === "full" ? " when full" : ` by ${cause}`)));
  return items.length && items;
}

function rewardText({ reward, reward_per_second: perSecond }) {
  return [reward && exact(reward), perSecond && `${exact(perSecond)}/s`].filter(Boolean).join(", ");
}

export function drawComparison({ comparison, classes, shadow }) {
  const heading = h("h2", "Is it helping?");
  if (!comparison) {
    const waiting = "Too few flows have come since the daemon began to decide, or the settings last changed.";
    return show("comparison", classes.some((each) => each.baseline_limit !== null) && [heading, h("p.note", waiting)]);
  }
  const { actual, baseline, no_control: noControl, arrivals, seconds, age_seconds: secondsAgo } = comparison;
  const scores = Object.entries({ "In force": actual, "Your limits": baseline, "No control": noControl });
  const columns = scores.map(([limits, { blocking }]) =>
    ["blocking", limits, ({ name }) => Object.hasOwn(blocking, name) && percent(blocking[name])]);
  const rewards = scores.map(([, { reward }]) => h("td", amount(reward)));
  const caption = `The share of each class ${shadow ? "that would be " : ""}rejected, of `
    + `${counted(arrivals, "flow")} over ${age(Math.ceil(seconds))}, up to ${age(Math.ceil(secondsAgo), 1)} ago: `
    + "as it went, and replayed under other limits.";
  show(
    "comparison",
    heading,
    h("p.note", caption, classes.some((each) => each.max_blocking) && " Targets come before reward."),
    h("table", byClass(classes, columns), h("tfoot", h("tr", h("th", "Reward"), rewards))),
  );
}

export function drawChanges(status) {
  const { changes, classes, time_us: nowUs } = status;
  const rows = changes.map((change, index) => h(
    "li",
    h("time.note", ago((nowUs - change.time_us) / 1e6, status)),
    h("div", h("p.moves", moves(classes, change, changes[index - 1])), h("p.note", prose(change.reason))),
  ));
  show("changes", rows.slice(-CHANGES_SHOWN).reverse());
}

function moves(classes, change, previous) {
  const [now, was] = [change, previous].map((each) => new Map(Object.entries(each?.limits ?? {})));
  const moved = classes
    .filter(({ name }) => now.has(name) && now.get(name) !== was.get(name))
    .map(({ name }) => {
      const from = was.has(name) ? `${count(was.get(name))} → ` : "";
      return [h("bdi", name), ` ${from}${count(now.get(name))}`];
    });
  const more = moved.length - MOVES_NAMED;
  return joined([...moved.slice(0, MOVES_NAMED), more > 0 && `and ${more} more`]);
}
