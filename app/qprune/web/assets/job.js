// A job's page, which follows the job until it ends.

import {
  decisionNotice,
  figures,
  findingNotices,
  holdNotice,
  leftOutCard,
  recipeCards,
  verdictNotice,
} from "./answer.js";
import { ApiError, call, hasEnded, pause, persist } from "./api.js";
import { flowCard } from "./cascade.js";
import { anytimeCurve, heldOutTradeOff, tradeOff } from "./charts.js";
import { badge, card, confirm, el, failure, fill } from "./dom.js";
import { exportCard, saveRecipe } from "./exports.js";
import { counted, jobTitle, noSuchJob, when } from "./format.js";
import { frontCards } from "./front.js";
import { heldOutCards } from "./held-out.js";
import { plot } from "./plot.js";
import { hasCosts, protectModels } from "./reading.js";
import { limitList } from "./spec.js";

const REFRESH_MS = 500;

/** Where a deletion leads: back to the search, if that is how the job was found. */
let listAddress = "#/jobs";
addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  listAddress = hash.startsWith("#/jobs?") ? hash : "#/jobs";
});

export async function showJob(page, id) {
  const get = (path) => persist(path, page.signal, page.report);
  let view = null;
  try {
    const job = await get(`jobs/${id}`);
    const [dataset, { metrics }] = await Promise.all([
      get(`datasets/${job.dataset_id}`),
      get("methods"),
    ]);
    protectModels(dataset);
    document.title = `${jobTitle(job)} · qprune`;
    view = jobView(
      page,
      job,
      dataset,
      metrics.find(({ name }) => name === job.spec.metric),
    );
    await follow(job, view, get);
  } catch (error) {
    // Nothing updates the page after this, so it must not go on saying "running".
    view?.lose(error.status === 404 ? "deleted" : "unknown");
    throw error.status === 404 ? new ApiError(404, noSuchJob(id)) : error;
  }
}

async function follow(job, view, get) {
  const address = `jobs/${job.id}`;
  const snapshots = [];
  for (;;) {
    while ((snapshots.at(-1)?.seq ?? 0) < (job.best?.seq ?? 0)) {
      const after = snapshots.at(-1)?.seq ?? 0;
      snapshots.push(...(await get(`${address}/snapshots?after=${after}&limit=1000`)).items);
    }
    view.update(job, snapshots);
    if (hasEnded(job)) break;
    await pause(REFRESH_MS);
    job = await get(address);
  }
  if (job.status === "failed") return view.endWithoutResult(failure(job.error));
  try {
    view.finish(snapshots, await get(`${address}/result`));
  } catch (error) {
    if (error.status !== 409 || job.status !== "cancelled") throw error;
    view.endWithoutResult(el("p.notice.verdict", "The job was cancelled before it had a result."));
  }
}

function jobView({ root, signal }, job, dataset, metric) {
  let drawnSnapshot = null;
  let drawnCautions = null;
  const status = el("span", { role: "status" });
  const problem = el("div.stack");
  const cancel = el("button", { onclick: requestCancel }, "Cancel");
  const remove = el("button", { onclick: requestDeletion }, "Delete");
  const save = () => saveRecipe(job, "best", problem);
  const download = el("button.primary", { onclick: save }, "Download recipe");
  const again = el(
    "a",
    { href: `#/datasets/${dataset.id}?from=${job.id}` },
    "New job on this data",
  );
  const progress = el("progress", { "aria-label": "Progress" });
  const cautions = el("div.stack");
  const verdict = el("div.stack", { "aria-live": "polite" });
  const numbers = el("dl.figures.card", { hidden: true });
  const heldOut = el("div.stack");
  const curve = plot("The best score so far against the time of the search", signal);
  const charts = el("div.columns", { hidden: true }, card("Anytime curve", curve.node));
  const tables = el("div.stack");
  const title = el("div.row", el("h1", jobTitle(job)), status);
  const top = el("div.row.spread", title, el("div.row", again, cancel, remove, download));
  const heading = el("div.heading", top, summary(job, dataset), limitList(job));
  fill(root, heading, problem, progress, cautions, verdict, numbers, heldOut, charts, tables);

  async function requestCancel() {
    fill(cancel, "Cancelling…");
    fill(problem);
    try {
      await call(`jobs/${job.id}/cancel`, { method: "POST" });
    } catch (error) {
      fill(cancel, "Cancel");
      // The next poll reports a job that is gone.
      if (error.status !== 404) fill(problem, failure(error.message));
    }
  }

  async function requestDeletion() {
    const question = `Delete “${jobTitle(job)}”?`;
    if (!(await confirm(question, effectsOfDeletion(job), "Delete job"))) return;
    try {
      await call(`jobs/${job.id}`, { method: "DELETE" });
    } catch (error) {
      if (error.status !== 404) return fill(problem, failure(error.message));
    }
    if (!signal.aborted) location.replace(listAddress);
  }

  function update(latest, snapshots) {
    job = latest;
    if (status.textContent !== job.status) fill(status, badge(job.status));
    if (hasEnded(job) && document.activeElement === cancel) again.focus();
    const told = JSON.stringify([job.held, job.findings]);
    if (told !== drawnCautions) fill(cautions, holdNotice(job), findingNotices(job.findings));
    drawnCautions = told;
    cancel.hidden = progress.hidden = hasEnded(job);
    if (job.status === "running") progress.value = job.progress.fraction;
    download.hidden = numbers.hidden = charts.hidden = !job.best;
    if (!job.best) return;
    const { seq, ensemble } = job.best;
    if (seq !== drawnSnapshot) fill(tables, recipeCards(ensemble, dataset));
    drawnSnapshot = seq;
    fill(numbers, figures(job, dataset));
    curve.draw(() => anytimeCurve(snapshots, job.search_seconds, metric));
  }

  function addChart(title, make) {
    const chart = plot(`${title}. The tables below have the figures`, signal);
    charts.append(card(title, chart.node));
    chart.draw(make);
  }

  function finish(snapshots, result) {
    const { ensemble } = result.best;
    fill(verdict, verdictNotice(job, result), decisionNotice(job, result));
    fill(numbers, figures(job, dataset, result));
    fill(heldOut, heldOutCards(job, result, signal), flowCard(result, signal));
    curve.draw(() => anytimeCurve(snapshots, job.search_seconds, metric, result.baselines));
    const measures = hasCosts(dataset) ? ["size", "cost"] : ["size"];
    // A cascade's size says nothing about the work that a row takes.
    for (const measure of job.spec.method === "cascade" ? ["cost"] : measures) {
      addChart(`Score against ${measure}`, () => tradeOff(result, measure, metric));
    }
    if (result.front.some((point) => Number.isFinite(point.held_out_score))) {
      addChart("On held-out rows", () => heldOutTradeOff(result, metric));
    }
    const fronts = frontCards(job, result, dataset, metric).filter(Boolean);
    const leftOut = leftOutCard(result, metric, dataset);
    fill(
      tables,
      recipeCards(ensemble, dataset, result),
      exportCard(job, result),
      el("div.columns.wide", fronts, fronts.length === 1 && leftOut),
      fronts.length !== 1 && leftOut,
    );
  }

  function endWithoutResult(notice) {
    fill(verdict, notice);
    if (job.best) tables.append(exportCard(job));
  }

  function lose(state) {
    if (state === "deleted") cancel.hidden = remove.hidden = download.hidden = true;
    else if (hasEnded(job)) return;
    progress.hidden = true;
    again.hash = `#/datasets/${dataset.id}`;
    fill(status, badge(state));
  }

  return { update, finish, endWithoutResult, lose };
}

function effectsOfDeletion(job) {
  const effects = [
    !hasEnded(job) && "Its search stops.",
    "Its result and its recipes are removed for good. Its dataset stays.",
  ];
  return effects.filter(Boolean).join(" ");
}

function summary({ id, spec, created_at: created }, dataset) {
  const parts = [
    id,
    spec.project && ["project ", el("a", { href: `#/projects/${spec.project}` }, spec.project)],
    `${dataset.task}, ${counted(dataset.rows, "row")}`,
    `method ${spec.method}, seed ${spec.seed}`,
    when(created),
    el("a", { href: `#/jobs?dataset_id=${dataset.id}` }, "Jobs on this data"),
  ];
  return el(
    "p.muted",
    parts.filter(Boolean).map((part, i) => [i > 0 && " · ", part]),
  );
}
