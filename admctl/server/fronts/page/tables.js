// The decisions by class, and the latest changes of the limits.

import { label, place, repeat, tint, write, writeCells } from "./dom.js";
import { NOTHING, ago, count, duration, exact, percent, rough } from "./numbers.js";

export const CHANGES_SHOWN = 5;
const MOVES_NAMED = 6;

/** `earlier` is the status up to a minute ago. */
export function drawClasses({ classes }, earlier) {
  const before = new Map(earlier.classes.map((each) => [each.name, each]));
  repeat("classes", "class-row", classes, (row, each, position) => {
    const { admitted, rejected } = before.get(each.name) ?? each;
    label(tint(row, position, classes.length), each.name);
    place(row, each.rejected / (each.admitted + each.rejected || 1));
    writeCells(row, {
      reward: rewardText(each),
      live: count(each.live),
      admitted: count(each.admitted),
      rejected: count(each.rejected),
      share: shareText(each.admitted, each.rejected),
      recent: shareText(each.admitted - admitted, each.rejected - rejected),
      rate: each.arrival_rate ? `${rough(each.arrival_rate)}/s` : NOTHING,
      hold: each.mean_hold_seconds ? duration(each.mean_hold_seconds) : NOTHING,
    });
  });
}

function shareText(admitted, rejected) {
  return admitted + rejected > 0 ? percent(rejected / (admitted + rejected)) : NOTHING;
}

function rewardText({ reward, reward_per_second: perSecond }) {
  const parts = [reward && exact(reward), perSecond && `${exact(perSecond)}/s`];
  return parts.filter(Boolean).join(", ") || "0";
}

export function drawChanges({ changes, classes, time_us: nowUs }) {
  const latest = changes.map((change, index) => [change, changes[index - 1]]).slice(-CHANGES_SHOWN);
  repeat("changes", "change-row", latest.reverse(), (row, [change, previous]) => {
    write(row.querySelector("time"), ago((nowUs - change.time_us) / 1e6));
    writeCells(row, { moves: movesText(classes, change, previous), reason: change.reason });
  });
}

function movesText(classes, change, previous) {
  const [now, was] = [change, previous].map((each) => new Map(Object.entries(each?.limits ?? {})));
  const moves = classes
    .filter(({ name }) => now.has(name) && now.get(name) !== was.get(name))
    .map(({ name }) => {
      const from = was.has(name) ? `${count(was.get(name))} → ` : "";
      return `${name} ${from}${count(now.get(name))}`;
    });
  const more = moves.length > MOVES_NAMED ? [`and ${moves.length - MOVES_NAMED} more`] : [];
  return [...moves.slice(0, MOVES_NAMED), ...more].join(" · ");
}
