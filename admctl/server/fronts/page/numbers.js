// Numbers as people read them.

export const NOTHING = "–";

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"]];
const ROUND_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
const formatter = (options) => new Intl.NumberFormat("en", options).format;
const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });
const usualPercent = formatter({ style: "percent", maximumFractionDigits: 1 });
const smallPercent = formatter({ style: "percent", maximumSignificantDigits: 2 });

export const count = formatter({ maximumFractionDigits: 0 });
export const rough = formatter({ maximumSignificantDigits: 3 });
export const exact = formatter({ maximumSignificantDigits: 15 });
export const brief = (number) => (Math.abs(number) < 1e6 ? count : compact)(number);
export const amount = (number) => (Math.abs(number) < 1000 ? rough : brief)(number);
export const percent = (ratio) => (Math.abs(ratio) < 0.01 ? smallPercent : usualPercent)(ratio);
export const signedPercent = formatter({
  style: "percent",
  maximumFractionDigits: 1,
  signDisplay: "exceptZero",
});

/** Brief only where that loses nothing, as for 200M. */
export const level = (slots) => (Number(slots.toPrecision(4)) === slots ? brief : count)(slots);

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const share = (part, whole) => (whole ? percent(part / whole) : NOTHING);
export const shareRejected = ({ admitted, rejected }) => share(rejected, admitted + rejected);

const unitFor = (seconds) => UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);

export function duration(seconds) {
  const [size, unit] = unitFor(seconds);
  return `${rough(seconds / size)} ${unit}`;
}

/** In whole units, and at most two of them: "1 min 10 s". */
export function age(seconds, units = 2) {
  const [size, unit] = unitFor(Math.max(seconds, 1));
  const rest = Math.floor(seconds % size);
  const whole = `${count(Math.floor(seconds / size))} ${unit}`;
  return rest && units > 1 ? `${whole} ${age(rest, 1)}` : whole;
}

/** A span that ends now, to follow "the": last 8 s, last minute, last 12 min, last hour. */
export function last(seconds) {
  const whole = Math.max(Math.round(seconds), 1);
  return `last ${{ 60: "minute", 3600: "hour" }[whole] ?? (whole < 120 ? `${whole} s` : age(whole, 1))}`;
}

/** What began the counts. */
export const beginning = ({ traffic, daemon }) =>
  (!traffic.resumed ? "start" : daemon.took_over_from ? "takeover" : "restart");

/** A pool's time stands still while the daemon is down, so an age from before that is a floor. */
export function ago(seconds, { clock, traffic }) {
  const earlierRun = clock === "wall" && seconds >= traffic.counted_seconds;
  return seconds < 1 ? "just now" : `${earlierRun ? "over " : ""}${age(seconds, 1)} ago`;
}

/** The reader's own time of day so long ago, with the date unless that is today. */
export function timeOfDay(secondsAgo, timeStyle = "medium") {
  const moment = new Date(Date.now() - 1000 * secondsAgo);
  const dateStyle = moment.toDateString() === new Date().toDateString() ? undefined : "medium";
  return moment.toLocaleString(undefined, { dateStyle, timeStyle, hourCycle: "h23" });
}

function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
}

/** Round whole numbers from `low` to `high`, at most about `most` of them. */
export function ticks(low, high, most, step = roundStep((high - low) / most)) {
  const found = [];
  for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) found.push(tick);
  return found;
}

/** The same for ages in seconds. */
export function ageTicks(seconds, most) {
  const least = seconds / most;
  const step = ROUND_SECONDS.find((it) => it >= least) ?? 86400 * roundStep(least / 86400);
  return ticks(0, seconds, most, step);
}

/**
 * Where an axis of slots should start. A large pool's limits all lie within a sliver of its
 * capacity, and from zero they would look alike.
 */
export function axisStart(limits, capacity) {
  const spread = capacity - limits.reduce((low, limit) => Math.min(low, limit || low), capacity);
  const zoomed = spread > 0 && spread < capacity / 20 && capacity > 50;
  return zoomed ? capacity - roundStep(Math.max(1.5 * spread, 10)) : 0;
}
