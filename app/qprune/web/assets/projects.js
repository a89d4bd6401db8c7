// The list of projects, and a project's page: the ensemble to deploy now, and how it came about.

import { changes, figures, membersCard, verdictNotice } from "./answer.js";
import { ApiError, persist } from "./api.js";
import { rulesCard } from "./cascade.js";
import { badge, card, el, fill, prose, table } from "./dom.js";
import { exportCard, saveRecipe } from "./exports.js";
import { counted, jobTitle, modelsOf, noSuchJob, shortId, some, when } from "./format.js";
import { operatingPointCard } from "./held-out.js";
import { protectModels, warnings } from "./reading.js";
import { limitList } from "./spec.js";

const NAMES_SHOWN = 8;
const PURPOSE =
  "A project is a series of jobs. Each job decides whether to keep the ensemble of the one before.";

function records(label, columns, items) {
  const node = table(label, columns, items);
  node.classList.add("tall", "records");
  return node;
}

const warningCount = ({ name, warnings: { length } }) =>
  length > 0 && el("a.badge.warned", { href: `#/projects/${name}` }, counted(length, "warning"));

export async function showProjectList({ root, signal, report, query }) {
  document.title = "Projects · qprune";
  const cursor = query.get("cursor");
  const after = (name) => (name ? `projects?${new URLSearchParams({ cursor: name })}` : "projects");
  const { items, next } = await persist(after(cursor), signal, report);
  const columns = [
    ["Project", ({ name }) => el("a", { href: `#/projects/${name}` }, name), "name"],
    ["Last decision", ({ history }) => badge(history[0].action), "status"],
    ["Warnings", warningCount, "whole"],
    ["Current members", ({ best }) => some(modelsOf(best.ensemble), NAMES_SHOWN), "whole"],
    ["Decided", ({ history }) => when(history[0].finished_at), "time"],
  ];
  const none = el(
    "p",
    "There are no projects here. One appears when a job that names it succeeds.",
  );
  fill(
    root,
    el("div.heading", el("h1", "Projects"), el("p.muted", PURPOSE)),
    el("div.card", items.length > 0 ? records("Projects", columns, items) : none),
    el(
      "div.row",
      cursor && el("a", { href: "#/projects" }, "First page"),
      next && el("a", { href: `#/${after(next)}` }, "Next page"),
    ),
  );
}

export async function showProject({ root, signal, report }, name) {
  document.title = `${name} · qprune`;
  const get = (path) => persist(path, signal, report);
  const allJobs = el("a", { href: `#/jobs?project=${name}` }, "All its jobs");
  const project = await get(`projects/${name}`).catch((error) => {
    if (error.status !== 404) throw error;
    fill(root, el("div.row.spread", el("h1", name), allJobs));
    throw new ApiError(404, `The project ${name} has no ensemble, as no job of it has succeeded.`);
  });
  const getPart = (path) =>
    get(path).catch((error) => {
      throw error.status === 404 ? new ApiError(404, noSuchJob(project.job_id)) : error;
    });
  const job = await getPart(`jobs/${project.job_id}`);
  const [dataset, result] = await Promise.all([
    getPart(`datasets/${job.dataset_id}`),
    getPart(`jobs/${job.id}/result`),
  ]);
  protectModels(dataset);
  const problem = el("div.stack");
  const save = () => saveRecipe(job, "best", problem);
  const download = el("button.primary", { onclick: save }, "Download recipe");
  const source = el("a", { href: `#/jobs/${job.id}` }, jobTitle(job));
  const { ensemble } = project.best;
  fill(
    root,
    el(
      "div.heading",
      el("div.row.spread", el("h1", name), el("div.row", allJobs, download)),
      el(
        "p.muted",
        "The ensemble to deploy now is from ",
        source,
        `, of ${when(job.finished_at)}.`,
      ),
      limitList(job),
    ),
    problem,
    warnings(project.warnings),
    verdictNotice(job, result),
    el("dl.figures.card", figures(job, dataset, result)),
    operatingPointCard(job, result),
    el("div.columns", membersCard(ensemble, result), rulesCard(ensemble)),
    historyCard(project),
    exportCard(job),
  );
}

function historyCard({ history, job_id: current }) {
  const link = ({ job_id: id }) => [
    el("a", { href: `#/jobs/${id}` }, `Job ${shortId(id)}`),
    id === current && el("span.muted", " current"),
  ];
  const columns = [
    ["Job", link, "name"],
    ["Decision", ({ action }) => badge(action), "status"],
    ["Changes", changes, "whole"],
    ["Why", ({ reason }) => prose(reason), "whole"],
    ["Ended", ({ finished_at: time }) => when(time), "time"],
  ];
  const meaning =
    "The latest decisions, newest first. The incumbent is the ensemble that was deployed.";
  return card("History", el("p.muted", meaning), records("History", columns, history));
}
