// How numbers, times and jobs are written.

const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const writers = new Map();

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The rule of `engine/numerals.py`, so that a tile and the server's sentence above it agree. */
function write(value, least, most) {
  if (value === null) return "–";
  if (value === 0) return "0";
  const size = Math.abs(value);
  const notation = size >= 1e-4 && size < 1e15 ? "standard" : "scientific";
  const digits = notation === "standard" ? Math.max(most, String(Math.trunc(size)).length) : most;
  const options = { notation, minimumSignificantDigits: least, maximumSignificantDigits: digits };
  const key = `${notation} ${least} ${digits}`;
  if (!writers.has(key)) writers.set(key, new Intl.NumberFormat("en", options));
  return writers.get(key).format(value).toLowerCase();
}

/** So many significant digits, or the whole part if that is longer: 0.0755, 12.35, 31,114. */
export const amount = (value, digits = 4) => write(value, 1, digits);

/** For a table's column: rounded as an `amount`, but with its trailing zeros. */
export const score = (value) => write(value, 4, 4);

/** Two amounts, with enough digits to tell them apart. */
export function pair(one, other) {
  const digits = [4, 5, 6, 7].find((d) => amount(one, d) !== amount(other, d)) ?? 4;
  return [amount(one, digits), amount(other, digits)];
}

export const percent = (share) => `${amount(100 * share, 3)}%`;

export const signed = (value, digits) => (value > 0 ? "+" : "") + amount(value, digits);

export const duration = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;

export const when = (time) => moment.format(new Date(time));

/** The first few names, and how many follow. */
export const some = (names, most) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

export const modelsOf = (ensemble) => ensemble.members.map(({ model }) => model);

/** An id starts with a time, so it is its random end that tells it from its neighbours. */
export const shortId = (id) => id.slice(-6);

export const jobTitle = (job) => job.spec.name?.trim() || `Job ${shortId(job.id)}`;

export const noSuchJob = (id) => `There is no job ${id}. It may have been deleted.`;
