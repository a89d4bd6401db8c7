// The parts of a project's page that tell of its jobs: running, held, current and past.

import { changes, figures, findingNotices, recipeCards, verdictNotice } from "./answer.js";
import { badge, card, el, prose, records } from "./dom.js";
import { exportCard } from "./exports.js";
import { shortId, when } from "./format.js";
import { heldOutCards } from "./held-out.js";
import { limitList } from "./spec.js";

export const jobLink = (id) => el("a", { href: `#/jobs/${id}` }, `Job ${shortId(id)}`);

export const unfinishedNotice = ({ id, status }) =>
  el("p.notice", badge(status), " ", jobLink(id), " has not ended. This page will follow it.");

export function heldNotice({ job_id: id, code, reason }, promote) {
  const succeeded = !["failed", "cancelled"].includes(code);
  return el(
    "section.notice.warning.held.stack",
    { "aria-label": "Held job" },
    el(
      "div.row.spread",
      el("h2", jobLink(id), " is held, so it changed nothing"),
      succeeded && el("button", { onclick: () => promote(id) }, "Promote"),
    ),
    el("p", prose(reason)),
  );
}

export function nothingToDeploy(isWaiting, datasetId) {
  const href = datasetId ? `#/datasets/${datasetId}` : "#/";
  const again = el("a", { href }, "start another job");
  const advice = isWaiting
    ? "Its ensemble will appear here when a job ends and becomes current."
    : ["Add a sound batch, ", again, " in this project, or promote a held job that succeeded."];
  return card("Nothing to deploy yet", el("p", "No job of this project is current. ", advice));
}

/** With every card and export that the job's findings can point to. */
export function currentEnsemble(job, dataset, result, signal) {
  return [
    el("div.heading", el("h2", "The ensemble to deploy"), limitList(job)),
    findingNotices(job.findings),
    verdictNotice(job, result),
    el("dl.figures.card", figures(job, dataset, result)),
    heldOutCards(job, result, signal),
    recipeCards(job.best.ensemble, dataset, result),
    exportCard(job, result),
  ];
}

export function historyCard({ history, job_id: current }, rollBack) {
  const link = ({ job_id: id }) => [jobLink(id), id === current && el("span.muted", " current")];
  const back = ({ job_id: id }) => {
    const does = { "aria-label": `Roll back to job ${shortId(id)}`, onclick: () => rollBack(id) };
    return id !== current && el("button.small", does, "Roll back");
  };
  const columns = [
    ["Job", link, "name"],
    ["Decision", ({ action }) => badge(action), "status"],
    ["Changes", changes, "whole"],
    ["Why", ({ reason }) => prose(reason), "whole"],
    ["Became current", ({ finished_at: time }) => when(time), "time"],
    ["", back, "action"],
  ];
  const list = records("History", columns, history);
  list.classList.add("decisions");
  const meaning = "The latest decisions, newest first. The incumbent is what was deployed.";
  return card("History", el("p.muted", meaning), list);
}
