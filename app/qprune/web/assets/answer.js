// A job's answer in figures and tables: its verdict, its members, and the models left out.

import { rulesCard } from "./cascade.js";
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
};

/** After a fallback with no `baseline`, the estimate's own score and verdict are not `best`'s. */
export const describesSetAside = (job, estimate) =>
  estimate.fell_back && job.spec.baseline === null;

export function verdictNotice(job, { estimate, conclusion }) {
  const tone = estimate && !describesSetAside(job, estimate) ? estimate.verdict : "unclear";
  return conclusion && el(`p.notice.verdict.${tone}`, prose(conclusion));
}

/** Those that block come first. */
export const findingNotices = (findings) =>
  findings
    .toSorted((one, other) => other.blocking - one.blocking)
    .map(({ blocking, message }) =>
      blocking
        ? el("p.notice.warning.blocking", badge("blocking"), " ", prose(message))
        : el("p.notice.warning", prose(message)),
    );

export function holdNotice({ held, spec }) {
  if (!held) return null;
  const project = el("a", { href: `#/projects/${spec.project}` }, spec.project);
  const outcome = el("b", "The project ", project, " does not deploy this job.");
  // That reason repeats the findings, which stand right below.
  const reason =
    held.code === "blocking_finding"
      ? "It has a blocking finding. To deploy it all the same, promote it on the project's page."
      : prose(held.reason);
  const summary = el("p", badge("held"), " ", outcome, " ", reason);
  return el("section.notice.decision", { "aria-label": "Held" }, summary);
}

export const changes = ({ added, removed }) => [
  added.length > 0 && el("p", el("span.muted", "Added "), added.join(", ")),
  removed.length > 0 && el("p", el("span.muted", "Removed "), removed.join(", ")),
];

/** A job that its project did not take has changed nothing, whatever its search found. */
export function decisionNotice(job, { decision }) {
  if (!decision || job.became_current === false) return null;
  const { action, reason } = decision;
  const summary = el("p", badge(action), " ", el("b", ACTIONS[action]), " ", prose(reason));
  return el("section.notice.decision", { "aria-label": "Decision" }, summary, changes(decision));
}

export function figures(job, dataset, result) {
  const { ensemble } = job.best;
  const estimate = result?.estimate;
  const whole = dataset.models.reduce((sum, model) => sum + model.cost, 0);
  const worst = amount(ensemble.worst_cost ?? ensemble.cost);
  const varies = ensemble.stages || ensemble.worst_cost > ensemble.cost;
  const remark = `of ${amount(whole)}${varies ? `; at worst ${worst}` : ""}`;
  const models = ensemble.stages ? "Models deployed" : "Models that run";
  return [
    figure(models, count(ensemble.size), `of ${count(dataset.models.length)}`),
    ensemble.stages
      ? figure("Mean cost", amount(ensemble.cost), remark)
      : hasCosts(dataset) && figure("Cost", amount(ensemble.cost), remark),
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

/** The columns that a dataset has to add to a table of its models: their costs and their gaps. */
function datasetColumns(dataset, showsCost) {
  const models = new Map(dataset.models.map((model) => [model.name, model]));
  return [
    showsCost && ["Cost", ({ model }) => amount(models.get(model).cost), "number"],
    dataset.has_gaps && ["Has rows", ({ model }) => percent(models.get(model).share), "number"],
  ];
}

/** While a job runs, there is no `result`. */
export const recipeCards = (ensemble, dataset, result) => [
  el("div.columns.wide", membersCard(ensemble, result, dataset), rulesCard(ensemble)),
  el("div.columns", standInsCard(ensemble, dataset), result && correctionsCard(result)),
];

function membersCard(ensemble, result, dataset) {
  const { members, combiner, requires, threshold, stages } = ensemble;
  const facts = new Map(result?.models.map((own) => [own.model, own]));
  const ifDown = ({ model }) => facts.get(model)?.score_if_down ?? null;
  const hasIfDown = members.some((member) => ifDown(member) !== null);
  const reason = ({ model }) => prose(facts.get(model)?.reason ?? "");
  const largest = Math.max(...members.map(({ weight }) => Math.abs(weight)));
  const columns = [
    ["Model", (member) => member.model, "name"],
    stages
      ? ["Runs on", ({ share, weight }) => percent(share ?? weight), "number"]
      : ["Weight", (member) => score(member.weight), "number"],
    ["", (member) => shareBar(member.weight / (largest || 1)), "bar-cell"],
    ...datasetColumns(dataset, stages || hasCosts(dataset)),
    hasIfDown && ["Score if down", (member) => score(ifDown(member)), "number"],
    // A cascade's reasons only repeat its shares.
    !stages && facts.size > 0 && ["What it adds", reason, "prose"],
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
      hasIfDown &&
        " “Score if down” is what this recipe scores, without a refit, if that member gives no " +
          "answer and rows with gaps are kept.",
    ),
  );
}

function standInsCard({ stand_ins: standIns }, dataset) {
  if (!standIns?.length) return null;
  const columns = [
    ["Model", ({ model }) => model, "name"],
    ["Weight", ({ weight }) => score(weight), "number"],
    ...datasetColumns(dataset, hasCosts(dataset)),
  ];
  const meaning =
    "Where a member is absent, the first of these that has the row and keeps the limits takes " +
    "its place. Deploy them too.";
  return card("Stand-ins", el("p.muted", meaning), table("Stand-ins", columns, standIns));
}

function correctionsCard({ corrections }) {
  if (!corrections?.length) return null;
  const title = "Corrected classes";
  const columns = [
    ["The members say", ({ before }) => before, "name"],
    ["The answer is", ({ after }) => after, "name"],
    ["Rows", ({ share }) => percent(share), "number"],
  ];
  const meaning =
    "The recipe corrects classes that its members confuse. These are its most common changes " +
    "on the uploaded rows.";
  return card(title, el("p.muted", meaning), table(title, columns, corrections));
}

function shareBar(share) {
  const bar = el(share < 0 ? "div.negative" : "div");
  bar.style.width = `${Math.abs(share) * 100}%`;
  return el("div.weight", bar);
}

export function leftOutCard({ models }, metric, dataset) {
  const loss = ({ score: own }) => (metric.higher_is_better ? -1 : 1) * own;
  const unmeasured = (model) => Number(model.score === null);
  const others = models
    .filter((model) => !model.selected)
    .sort((one, other) => unmeasured(one) - unmeasured(other) || loss(one) - loss(other));
  const columns = [
    ["Model", (model) => model.model, "name"],
    [metric.name, (model) => score(model.score), "number"],
    ...datasetColumns(dataset, hasCosts(dataset)),
    ["Why", (model) => prose(model.reason), "prose"],
  ];
  return others.length > 0 && card("Left out", table("Left out", columns, others));
}
