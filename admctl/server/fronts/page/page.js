// Asks the daemon about one pool every second, and draws the answer.

import { byId, repeat, write } from "./dom.js";
import { NOTHING, ago, count, counted, percent, signedPercent } from "./numbers.js";
import { drawStairway } from "./stairway.js";
import { CHANGES_SHOWN, drawChanges, drawClasses } from "./tables.js";
import { drawTimeline } from "./timeline.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 5000;
const RECENT_MS = 60_000;

const pool = new URLSearchParams(location.search).get("pool") ?? "";
let recent = [];

class Refusal extends Error {}

async function ask(path, query) {
  const address = `${path}?${new URLSearchParams({ pool, ...query })}`;
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

async function refresh() {
  let answers;
  try {
    answers = await Promise.all([
      ask("status.json", { last: CHANGES_SHOWN + 1 }),
      ask("timeline.json", { seconds: byId("span").value }),
    ]);
  } catch (error) {
    const silence = "The daemon is not answering. This is the last that it said.";
    drawProblems([error instanceof Refusal ? error.message : silence], true);
    return;
  }
  draw(...answers);
}

function draw(status, timeline) {
  document.querySelector("main").hidden = false;
  drawProblems(status.problems, false);
  drawHeader(status);
  drawFigures(status);
  drawLearner(status);
  drawStairway(status);
  drawTimeline(timeline);
  drawClasses(status, remember(status));
  drawChanges(status);
}

/** Keeps a minute of answers from this run of the daemon, and returns the oldest. */
function remember(status) {
  const now = performance.now();
  recent = recent.filter((old) => now - old.at < RECENT_MS && old.instance === status.instance);
  recent.push({ ...status, at: now });
  return recent[0];
}

function drawProblems(problems, stale) {
  repeat("problems", "problem-row", problems, write);
  document.body.classList.toggle("stale", stale);
  write(byId("link"), stale ? "Retrying" : "Live");
}

function drawHeader(status) {
  document.title = `${status.pool} · admctl`;
  write(byId("pool"), status.pool);
  repeat("pools", "pool-row", status.pools, (option, name) => {
    write(option, name);
    option.value = name;
    option.defaultSelected = name === status.pool;
  });
  byId("pools").hidden = status.pools.length < 2;
  byId("shadow").hidden = !status.shadow;
  byId("frozen").hidden = !status.learner.frozen;
}

function drawFigures({ occupancy, capacity, shadow, learner: { gain } }) {
  write(byId("occupancy"), count(occupancy));
  write(byId("occupancy-note"), `${percent(occupancy / capacity)} of ${counted(capacity, "slot")}`);
  const known = Number.isFinite(gain);
  const note = `reward${shadow ? " if enforced" : ""}, by the learner's estimate`;
  write(byId("gain"), known ? signedPercent(gain) : NOTHING);
  write(byId("gain-note"), known ? note : "not estimated");
  byId("gain").classList.toggle("good", gain > 0);
}

function drawLearner({ learner, changes, arrivals, time_us: nowUs }) {
  write(byId("learner"), `Learner: ${learner.name}`);
  write(byId("reason"), learner.reason);
  const facts = [
    counted(arrivals, "arrival"),
    counted(learner.steps, "step"),
    learner.failures > 0 && `${count(learner.failures)} failed`,
    changes.length > 1 && `last moved ${ago((nowUs - changes.at(-1).time_us) / 1e6)}`,
  ];
  write(byId("learner-note"), facts.filter(Boolean).join(" · "));
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

byId("pools").onchange = ({ target }) => {
  location.search = new URLSearchParams({ pool: target.value });
};
byId("span").onchange = refresh;
keepFresh();
