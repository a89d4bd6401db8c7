// What the held-out rows say beyond the score: the operating point, coverage, and the series.

import { describesSetAside } from "./answer.js";
import { coverageChart } from "./charts.js";
import { card, el, figure, prose, table } from "./dom.js";
import { amount, count, pair, percent, signed } from "./format.js";
import { plot } from "./plot.js";
import { operatingPointRule } from "./spec.js";

export const heldOutCards = (job, result, signal) => [
  operatingPointCard(job, result),
  coverageCard(job, result, signal),
  seriesCard(job, result),
];

function whyNoEstimate(spec, missing) {
  const cause = spec.estimate
    ? "the job could not make its estimate. The verdict says why."
    : "the job did not ask for an estimate. Start a new job with `estimate` set to Yes.";
  return el("p.muted", prose(`${missing} measured on held-out rows, and ${cause}`));
}

function operatingPointCard({ spec }, { best, estimate }) {
  if (!spec.operating_point) return null;
  const { threshold, classes } = best.ensemble;
  const achieved = estimate?.operating_point;
  // Three digits, as in the verdict.
  const tile = (label, value, remark) =>
    Number.isFinite(value) && figure(label, amount(value, 3), remark);
  const positive = threshold !== null && `for the class ${classes[1]}`;
  const tiles = [
    tile("Precision", achieved?.precision, "held out"),
    tile("Recall", achieved?.recall, "held out"),
    tile("Alert rate", achieved?.alert_rate, "held out"),
    tile("Error cost", achieved?.cost, "mean of a held-out row"),
    positive && figure("Threshold", amount(threshold), positive),
  ];
  const support = achieved?.supported
    ? el("span.badge.succeeded", "supported by held-out rows")
    : el("span.badge.warned", achieved ? "not supported by held-out rows" : "no held-out figures");
  return card(
    "Operating point",
    el("div.row", el("p", `Asked for: ${operatingPointRule(spec.operating_point)}.`), support),
    !estimate && whyNoEstimate(spec, "Precision, recall and error cost are"),
    el("dl.figures", tiles),
    spec.operating_point.error_costs && errorCosts(spec.operating_point.error_costs),
  );
}

function errorCosts(costs) {
  const lines = Object.entries(costs).flatMap(([truth, row]) =>
    Object.entries(row).map(([decision, cost]) => ({ truth, decision, cost })),
  );
  const columns = [
    ["True class", (line) => line.truth, "name"],
    ["Predicted", (line) => line.decision, "name"],
    ["Cost", (line) => amount(line.cost), "number"],
  ];
  return table("Error costs", columns, lines);
}

function coverageCard({ spec }, { best, estimate }, signal) {
  if (best.ensemble.quantiles && !estimate) {
    return card("Coverage", whyNoEstimate(spec, "Coverage is"));
  }
  if (!estimate?.coverage) return null;
  const chart = plot("Each level's coverage against the level", signal);
  chart.draw(() => coverageChart(estimate.coverage));
  const points = ({ level, share }) => signed(Math.round(1000 * (share - level)) / 10);
  const columns = [
    ["Level", ({ level }) => amount(level), "number"],
    ["At or below it", ({ share }) => percent(share), "number"],
    ["Off by, points", points, "number"],
  ];
  const meaning =
    "The share of the held-out labels that are at or below each predicted quantile. " +
    "Ideally it equals the level.";
  const parts = el("div.columns", chart.node, table("Coverage", columns, estimate.coverage));
  return card("Coverage", el("p.muted", meaning), parts);
}

function seriesCard(job, { estimate }) {
  if (!(estimate?.series?.count > 1)) return null;
  const { better, count: all, worst } = estimate.series;
  const other = estimate.baseline === "best_single" ? "the best single model" : "the baseline";
  const [own, theirs] = pair(worst.score, worst.baseline_score);
  const subject = describesSetAside(job, estimate)
    ? "The ensemble that was set aside"
    : "The answer";
  return card(
    "Series",
    el("p.muted", `${subject} against ${other}, on the held-out rows of each series or group.`),
    el(
      "dl.figures",
      figure("Better on", count(better), `of ${count(all)} series`),
      worst.name !== null && figure("Worst series", worst.name, `relative to ${other}`),
      figure(`${job.spec.metric} on the worst`, own, `against ${theirs}`),
    ),
  );
}
