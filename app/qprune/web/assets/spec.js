// What a job was asked for: its limits, and its operating point.

import { el } from "./dom.js";
import { amount, count, some } from "./format.js";

/** A limit as it was given, since a recall of 0.99999 is not a recall of 1. */
const exact = (value) => amount(value, 12);

export function operatingPointRule({ min_precision: precision, min_recall: recall, ...point }) {
  if (precision) return `precision of at least ${exact(precision)}`;
  if (recall) return `recall of at least ${exact(recall)}`;
  return point.alert_rate
    ? `alerts on ${exact(100 * point.alert_rate)}% of the rows`
    : "least error cost";
}

/** The limits under the names that the form gives them. `brief` is for a list of jobs. */
export function limitList({ spec, stop_reason: stop }, { brief = false } = {}) {
  const most = brief ? 3 : 12;
  // The server gives every job a time limit, so a list shows it only where it ended the search.
  const showsTime = spec.time_limit !== null && (!brief || stop === "time_limit");
  const { baseline, operating_point: point } = spec;
  const limits = [
    spec.max_members !== null && ["Max members", count(spec.max_members)],
    spec.max_cost !== null && ["Max cost", exact(spec.max_cost)],
    spec.include.length > 0 && ["Always", some(spec.include, most)],
    spec.exclude.length > 0 && ["Never", some(spec.exclude, most)],
    spec.candidates && ["Candidates", some(spec.candidates, most)],
    point && ["Operating point", operatingPointRule(point)],
    baseline && ["Baseline", typeof baseline === "string" ? baseline : "a recipe"],
    showsTime && ["Time limit", `${amount(spec.time_limit)} s`],
  ].filter(Boolean);
  const item = ([name, value]) => el("li", el("span.muted", name), " ", value);
  return el("ul.chips", { "aria-label": "Limits" }, limits.map(item));
}
