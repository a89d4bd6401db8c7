// A job's answer in figures and tables: its members, the other sizes, and the models left out.

import { card, el, figure, prose, table } from "./dom.js";
import { amount, count, duration, score } from "./format.js";
import { hasCosts } from "./reading.js";

const STOPS = {
  converged: "until it converged",
  budget: "until its budget was spent",
  time_limit: "until the time limit",
  cancelled: "until it was cancelled",
};

export function downloadRecipe(recipe, name) {
  const file = new Blob([`${JSON.stringify(recipe, null, 2)}\n`], { type: "application/json" });
  const href = URL.createObjectURL(file);
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function figures(job, dataset, result) {
  const { ensemble } = job.best;
  const { metric } = job.spec;
  const estimate = result?.estimate;
  const whole = dataset.models.reduce((sum, model) => sum + model.cost, 0);
  const worst = amount(ensemble.worst_cost ?? ensemble.cost);
  const models = ensemble.stages ? "Models deployed" : "Models that run";
  return [
    figure(models, count(ensemble.size), `of ${count(dataset.models.length)}`),
    ensemble.stages
      ? figure("Mean cost", amount(ensemble.cost), `of ${amount(whole)}; at worst ${worst}`)
      : hasCosts(dataset) && figure("Cost", amount(ensemble.cost), `of ${amount(whole)}`),
    figure(metric, score(job.best.score), "on the rows that chose it"),
    estimate && heldOutFigures(job, estimate),
    figure("Search", duration(job.search_seconds), STOPS[job.stop_reason] ?? "so far"),
  ];
}

/** After a fallback with no `baseline`, the estimate's own score and verdict are not `best`'s. */
export const describesSetAside = (job, estimate) =>
  estimate.fell_back && job.spec.baseline === null;

function heldOutFigures(job, estimate) {
  const expected = (value) => {
    const remark = estimate.fell_back
      ? "of the best single model, which is the answer"
      : "what to expect on new rows";
    return figure(`Held-out ${job.spec.metric}`, score(value), remark);
  };
  if (describesSetAside(job, estimate)) {
    return [
      expected(estimate.baseline_score),
      figure("Ensemble, held out", score(estimate.score), "worse, so it was set aside"),
    ];
  }
  const signed = (value) => (value > 0 ? "+" : "") + score(value);
  return [
    expected(estimate.score),
    figure(
      estimate.baseline === "best_single" ? "Best single, held out" : "Baseline, held out",
      score(estimate.baseline_score),
      `gain ${estimate.interval.map(signed).join(" to ")}`,
    ),
  ];
}

export function membersCard({ members, combiner, requires, threshold, stages }, result) {
  const reasons = new Map(result?.models.map(({ model, reason }) => [model, reason]));
  const largest = Math.max(...members.map(({ weight }) => Math.abs(weight)));
  const columns = [
    ["Model", (member) => member.model, "name"],
    stages
      ? ["Runs on", ({ share, weight }) => `${(100 * (share ?? weight)).toFixed(1)}%`, "number"]
      : ["Weight", (member) => score(member.weight), "number"],
    ["", (member) => weightBar(member.weight / (largest || 1))],
    reasons.size > 0 && ["What it adds", ({ model }) => prose(reasons.get(model) ?? ""), "prose"],
  ];
  const remarks = [
    `Combined by \`${combiner}\`.`,
    threshold !== null && ` The threshold is ${amount(threshold)}.`,
  ];
  return card(
    "Members",
    table("Members", columns, members.toSorted((one, other) => other.weight - one.weight)),
    stages && rulesTable(stages),
    el(
      "p.muted",
      prose(remarks.filter(Boolean).join("")),
      requires.length > 0 && ` These must run too: ${requires.join(", ")}.`,
    ),
  );
}

/** A cascade's rules, a line each. */
function rulesTable(stages) {
  const lines = stages.flatMap(({ after, rules }) =>
    rules.map(({ doubt, run }, i) => {
      const last = i === 0 ? "any" : `above ${amount(rules[i - 1].doubt)}`;
      return {
        after: i === 0 ? after.join(", ") : "",
        doubt: i + 1 < rules.length ? `up to ${amount(doubt)}` : last,
        action: run === null ? "stop" : `run ${run}`,
      };
    }),
  );
  const columns = [
    ["After", (line) => line.after, "prose"],
    ["Doubt", (line) => line.doubt, "number"],
    ["Then", (line) => line.action, "name"],
  ];
  return table("Rules", columns, lines);
}

function weightBar(share) {
  const bar = el(share < 0 ? "div.negative" : "div");
  bar.style.width = `${Math.abs(share) * 100}%`;
  return el("div.weight", bar);
}

export function frontCard({ front }, dataset, metric) {
  const download = ({ id, ensemble }) => {
    const onclick = () => downloadRecipe(ensemble, `recipe-${id}.json`);
    return el("button.small", { "aria-label": `Download ${id}`, onclick }, "Download");
  };
  const cascades = front.some((point) => point.ensemble.stages);
  const cost = cascades ? "Mean cost" : "Cost";
  const columns = [
    ["Size", (point) => count(point.size), "number"],
    (cascades || hasCosts(dataset)) && [cost, (point) => amount(point.cost), "number"],
    cascades && ["Kind", (point) => (point.ensemble.stages ? "cascade" : "fixed subset")],
    [metric.name, (point) => score(point.score), "number"],
    ["Members", (point) => point.ensemble.members.map(({ model }) => model).join(", "), "prose"],
    ["Recipe", download, "action"],
  ];
  return card(cascades ? "The best at each cost" : "The best of each size", table("Sizes", columns, front));
}

export function leftOutCard({ models }, metric) {
  const loss = ({ score: own }) => (metric.higher_is_better ? -1 : 1) * own;
  const unmeasured = (model) => Number(model.score === null);
  const others = models
    .filter((model) => !model.selected)
    .sort((one, other) => unmeasured(one) - unmeasured(other) || loss(one) - loss(other));
  const columns = [
    ["Model", (model) => model.model, "name"],
    [metric.name, (model) => score(model.score), "number"],
    ["Why", (model) => prose(model.reason), "prose"],
  ];
  return others.length > 0 && card("Left out", table("Left out", columns, others));
}
