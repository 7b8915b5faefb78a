// Numbers as people read them.

export const NOTHING = "–";

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"]];
const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const count = formatter({ maximumFractionDigits: 0 });
export const rough = formatter({ maximumSignificantDigits: 3 });
export const exact = formatter({ maximumSignificantDigits: 15 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const signedPercent = formatter({
  style: "percent",
  maximumFractionDigits: 1,
  signDisplay: "exceptZero",
});

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const unitFor = (seconds) => UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);

export function duration(seconds) {
  const [size, unit] = unitFor(seconds);
  return `${rough(seconds / size)} ${unit}`;
}

export function ago(seconds) {
  const [size, unit] = unitFor(seconds);
  return seconds < 1 ? "just now" : `${count(seconds / size)} ${unit} ago`;
}

/** Round whole numbers from `low` to `high`, at most about `most` of them. */
export function ticks(low, high, most) {
  const least = Math.max((high - low) / most, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const found = [];
  for (let tick = Math.ceil(low / step) * step; tick <= high; tick += step) found.push(tick);
  return found;
}

/** The same for ages in seconds, round in the unit that they will be read in. */
export function ageTicks(seconds, most) {
  const [size] = unitFor(seconds / 2);
  return ticks(0, seconds / size, most).map((tick) => tick * size);
}

/**
 * Where an axis of slots should start. A large pool's limits all lie within a sliver of its
 * capacity, and from zero they would look alike.
 */
export function axisStart(limits, capacity) {
  const spread = capacity - limits.reduce((low, limit) => Math.min(low, limit || low), capacity);
  const zoomed = spread > 0 && spread < capacity / 5 && capacity > 50;
  return zoomed ? capacity - Math.max(2 * spread, 10) : 0;
}
