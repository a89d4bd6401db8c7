// A job's page, which follows the job until it ends.

import {
  describesSetAside,
  downloadRecipe,
  figures,
  frontCard,
  leftOutCard,
  membersCard,
} from "./answer.js";
import { call, hasEnded, pause, persist } from "./api.js";
import { anytimeCurve, tradeOff } from "./charts.js";
import { badge, card, el, failure, fill, prose } from "./dom.js";
import { amount, counted, jobTitle, when } from "./format.js";
import { plot } from "./plot.js";
import { hasCosts, warnings } from "./reading.js";

const REFRESH_MS = 500;

export async function showJob(page, id) {
  const get = (path) => persist(path, page.signal, page.report);
  let job = await get(`jobs/${id}`);
  const [dataset, { metrics }] = await Promise.all([
    get(`datasets/${job.dataset_id}`),
    get("methods"),
  ]);
  document.title = `${jobTitle(job)} · qprune`;
  const view = jobView(page, job, dataset, metrics.find(({ name }) => name === job.spec.metric));
  const snapshots = [];
  for (;;) {
    while ((snapshots.at(-1)?.seq ?? 0) < (job.best?.seq ?? 0)) {
      const after = snapshots.at(-1)?.seq ?? 0;
      snapshots.push(...(await get(`jobs/${id}/snapshots?after=${after}&limit=1000`)).items);
    }
    view.update(job, snapshots);
    if (hasEnded(job)) break;
    await pause(REFRESH_MS);
    job = await get(`jobs/${id}`);
  }
  if (job.status === "failed") return view.conclude(failure(job.error));
  try {
    view.finish(job, snapshots, await get(`jobs/${id}/result`));
  } catch (error) {
    // A job that was cancelled early has no result.
    if (error.status !== 409) throw error;
    view.conclude(el("p.notice.verdict", prose(error.message)));
  }
}

function jobView({ root, signal }, first, dataset, metric) {
  let best = null;
  const status = el("span", { role: "status" });
  const cancel = el("button", { onclick: requestCancel }, "Cancel");
  const save = () => downloadRecipe(best.ensemble, "recipe.json");
  const download = el("button.primary", { onclick: save }, "Download recipe");
  const again = el("a", { href: `#/datasets/${dataset.id}` }, "New job on this data");
  const progress = el("progress", { "aria-label": "Progress" });
  const cautions = el("div.stack", { hidden: true });
  const verdict = el("div.stack", { "aria-live": "polite" });
  const numbers = el("dl.figures.card", { hidden: true });
  const curve = plot("The best score so far against the time of the search", signal);
  const charts = el("div.columns", { hidden: true }, card("Anytime curve", curve.node));
  const tables = el("div.stack");
  const title = el("div.row", el("h1", jobTitle(first)), status);
  const heading = el("div", title, el("p.muted", summary(first, dataset)));
  const top = el("div.row.spread", heading, el("div.row", again, cancel, download));
  fill(root, top, progress, cautions, verdict, numbers, charts, tables);

  async function requestCancel() {
    fill(cancel, "Cancelling…");
    try {
      await call(`jobs/${first.id}/cancel`, { method: "POST" });
    } catch (error) {
      fill(cancel, "Cancel");
      fill(verdict, failure(error.message));
    }
  }

  function update(job, snapshots) {
    if (status.textContent !== job.status) fill(status, badge(job.status));
    if (hasEnded(job) && document.activeElement === cancel) again.focus();
    if (cautions.childElementCount !== job.warnings.length) fill(cautions, warnings(job.warnings));
    cautions.hidden = job.warnings.length === 0;
    cancel.hidden = progress.hidden = hasEnded(job);
    if (job.status === "running") progress.value = job.progress.fraction;
    download.hidden = numbers.hidden = charts.hidden = !job.best;
    if (!job.best) return;
    if (job.best.seq !== best?.seq) fill(tables, membersCard(job.best.ensemble));
    best = job.best;
    fill(numbers, figures(job, dataset));
    curve.draw(() => anytimeCurve(snapshots, job.search_seconds, metric));
  }

  function finish(job, snapshots, result) {
    const { estimate } = result;
    const tone = estimate && !describesSetAside(job, estimate) ? estimate.verdict : "unclear";
    fill(verdict, el(`p.notice.verdict.${tone}`, prose(result.conclusion)));
    fill(numbers, figures(job, dataset, result));
    curve.draw(() => anytimeCurve(snapshots, job.search_seconds, metric, result.baselines));
    const measures = hasCosts(dataset) ? ["size", "cost"] : ["size"];
    // A cascade's size says nothing about the work that a row takes.
    for (const measure of job.spec.method === "cascade" ? ["cost"] : measures) {
      const chart = plot(`The score against ${measure}, with the baselines`, signal);
      charts.append(card(`Score against ${measure}`, chart.node));
      chart.draw(() => tradeOff(result, measure, metric));
    }
    const sizes = result.front.length > 0 && frontCard(result, dataset, metric);
    const others = el("div.columns", sizes, leftOutCard(result, metric));
    fill(tables, membersCard(result.best.ensemble, result), others);
  }

  return { update, finish, conclude: (notice) => fill(verdict, notice) };
}

function summary({ spec, created_at: created }, dataset) {
  const cost = spec.method === "cascade" ? "mean cost" : "cost";
  const parts = [
    `${dataset.task}, ${counted(dataset.rows, "row")}`,
    `method ${spec.method}, seed ${spec.seed}`,
    spec.max_members !== null && `at most ${counted(spec.max_members, "member")}`,
    spec.max_cost !== null && `${cost} at most ${amount(spec.max_cost)}`,
    when(created),
  ];
  return parts.filter(Boolean).join(" · ");
}
