// A job's answer in figures and tables: its verdict, its members, and the models left out.

import { badge, card, el, figure, prose, table } from "./dom.js";
import { amount, count, duration, pair, percent, score, signed } from "./format.js";
import { hasCosts } from "./reading.js";

const STOPS = {
  converged: "until it converged",
  budget: "until its budget was spent",
  time_limit: "until the time limit",
  cancelled: "until it was cancelled",
};
const ACTIONS = {
  keep: "This is the ensemble that was deployed, unchanged.",
  reweight: "The members are those that were deployed, but the recipe is new.",
  switch: "This is not the ensemble that was deployed.",
  hold: "The project does not deploy this ensemble.",
};

/** After a fallback with no `baseline`, the estimate's own score and verdict are not `best`'s. */
export const describesSetAside = (job, estimate) =>
  estimate.fell_back && job.spec.baseline === null;

export function verdictNotice(job, { estimate, conclusion }) {
  const tone = estimate && !describesSetAside(job, estimate) ? estimate.verdict : "unclear";
  return conclusion && el(`p.notice.verdict.${tone}`, prose(conclusion));
}

export const changes = ({ added, removed }) => [
  added.length > 0 && el("p", el("span.muted", "Added "), added.join(", ")),
  removed.length > 0 && el("p", el("span.muted", "Removed "), removed.join(", ")),
];

export function decisionNotice(decision) {
  const { action, reason } = decision;
  const summary = el("p", badge(action), " ", el("b", ACTIONS[action]), " ", prose(reason));
  return el("section.notice.decision", { "aria-label": "Decision" }, summary, changes(decision));
}

export function figures(job, dataset, result) {
  const { ensemble } = job.best;
  const estimate = result?.estimate;
  const whole = dataset.models.reduce((sum, model) => sum + model.cost, 0);
  const worst = amount(ensemble.worst_cost ?? ensemble.cost);
  const models = ensemble.stages ? "Models deployed" : "Models that run";
  return [
    figure(models, count(ensemble.size), `of ${count(dataset.models.length)}`),
    ensemble.stages
      ? figure("Mean cost", amount(ensemble.cost), `of ${amount(whole)}; at worst ${worst}`)
      : hasCosts(dataset) && figure("Cost", amount(ensemble.cost), `of ${amount(whole)}`),
    figure(job.spec.metric, amount(job.best.score), "on the rows that chose it"),
    estimate && heldOutFigures(job, estimate),
    figure("Search", duration(job.search_seconds), STOPS[job.stop_reason] ?? "so far"),
  ];
}

function heldOutFigures(job, estimate) {
  const [own, baseline] = pair(estimate.score, estimate.baseline_score);
  const expected = (value) => {
    const remark = estimate.fell_back
      ? "of the best single model, which is the answer"
      : "what to expect on new rows";
    return figure(`Held-out ${job.spec.metric}`, value, remark);
  };
  if (describesSetAside(job, estimate)) {
    return [expected(baseline), figure("Ensemble, held out", own, "worse, so it was set aside")];
  }
  return [
    expected(own),
    figure(
      estimate.baseline === "best_single" ? "Best single, held out" : "Baseline, held out",
      baseline,
      `gain ${estimate.interval.map((end) => signed(end, 2)).join(" to ")}`,
    ),
  ];
}

export function membersCard({ members, combiner, requires, threshold, stages }, result) {
  // A cascade's reasons only repeat its shares.
  const models = (!stages && result?.models) || [];
  const reasons = new Map(models.map(({ model, reason }) => [model, reason]));
  const largest = Math.max(...members.map(({ weight }) => Math.abs(weight)));
  const columns = [
    ["Model", (member) => member.model, "name"],
    stages
      ? ["Runs on", ({ share, weight }) => percent(share ?? weight), "number"]
      : ["Weight", (member) => score(member.weight), "number"],
    ["", (member) => shareBar(member.weight / (largest || 1))],
    reasons.size > 0 && ["What it adds", ({ model }) => prose(reasons.get(model) ?? ""), "prose"],
  ];
  return card(
    "Members",
    table(
      "Members",
      columns,
      members.toSorted((one, other) => other.weight - one.weight),
    ),
    el(
      "p.muted",
      prose(`Combined by \`${combiner}\`.`),
      threshold !== null && ` The threshold is ${amount(threshold)}.`,
      requires.length > 0 && ` These must run too: ${requires.join(", ")}.`,
    ),
  );
}

function shareBar(share) {
  const bar = el(share < 0 ? "div.negative" : "div");
  bar.style.width = `${Math.abs(share) * 100}%`;
  return el("div.weight", bar);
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
