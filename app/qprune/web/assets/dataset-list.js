// The page that lists the datasets with their jobs, and deletes them.

import { call, everyItem, hasEnded, nullIfGone, pause, persist } from "./api.js";
import { badge, confirm, el, failure, fill, table } from "./dom.js";
import { count, counted, jobTitle, shortId, some, when } from "./format.js";
import { protectNames } from "./words.js";

const PAGE = 20;
const JOBS_SHOWN = 3;
const MODELS_SHOWN = 3;
const REFRESH_MS = 2000;
const LEAD = "Each holds predictions and labels, for any number of jobs.";

const titleOf = (dataset) => dataset.name?.trim() || `Dataset ${shortId(dataset.id)}`;
const stamp = ({ id, created_at: created }) => `${shortId(id)} · ${when(created)}`;

export async function showDatasetList({ root, signal, report, query }) {
  document.title = "Datasets · qprune";
  const get = (path) => persist(path, signal, report);
  const cursor = query.get("cursor");
  const heading = el("h1", { tabindex: -1 }, "Datasets");
  const status = el("p.muted", { role: "status" }, LEAD);
  const list = el("div.card.datasets", "Loading…");
  const turns = el("div.row");
  const problem = el("div.stack");
  fill(root, el("div", heading, status), problem, list, turns);

  /** Only the badge changes, so the keyboard keeps its place. */
  function liveStatus(job) {
    const node = el("span", badge(job.status));
    async function follow() {
      while (job && !hasEnded(job)) {
        await pause(REFRESH_MS);
        if (!node.isConnected) return;
        job = await get(`jobs/${job.id}`).catch(nullIfGone);
        fill(node, badge(job?.status ?? "deleted"));
      }
    }
    follow().catch(() => fill(node, badge("unknown")));
    return node;
  }

  async function withRelatives(dataset, listed) {
    const { id, parent_id: parentId } = dataset;
    const find = () => listed.find((other) => other.id === parentId);
    const [jobs, parent] = await Promise.all([
      get(`jobs?dataset_id=${id}&limit=${JOBS_SHOWN}`).catch(nullIfGone),
      parentId && (find() ?? get(`datasets/${parentId}`).catch(nullIfGone)),
    ]);
    return jobs && { ...dataset, jobs, parent };
  }

  async function load() {
    const asked = new URLSearchParams({ limit: PAGE, ...(cursor && { cursor }) });
    const page = await get(`datasets?${asked}`);
    const rows = await Promise.all(page.items.map((item) => withRelatives(item, page.items)));
    fill(list, listing(rows.filter(Boolean), cursor, remove, liveStatus));
    const older = page.next && `#/datasets?cursor=${encodeURIComponent(page.next)}`;
    fill(
      turns,
      cursor && el("a.button", { href: "#/datasets" }, "Newest"),
      older && el("a.button", { href: older }, "Older"),
    );
  }

  async function remove(dataset) {
    fill(problem);
    fill(status, LEAD);
    let outcome = LEAD;
    try {
      if (!(await agreesToDelete(dataset, signal))) return;
      await call(`datasets/${dataset.id}`, { method: "DELETE" });
      outcome = `Deleted ${titleOf(dataset)} (${shortId(dataset.id)}).`;
    } catch (error) {
      const isUnknown = error.status === 404;
      fill(problem, failure(`${isUnknown ? "Nothing was deleted. " : ""}${error.message}`));
      scrollTo(0, 0);
      if (!isUnknown) return;
    }
    await load().catch((error) => report(error.message));
    fill(status, outcome);
    heading.focus({ preventScroll: true });
  }

  await load();
}

function listing(datasets, cursor, remove, liveStatus) {
  if (!datasets.length) {
    const start = el("a", { href: "#/" }, "Start a job");
    return el("p", cursor ? "No older datasets." : ["No datasets. ", start, " to store one."]);
  }
  const actions = (dataset) => {
    const label = (verb) => ({
      "aria-label": `${verb} ${titleOf(dataset)}`,
      "aria-description": stamp(dataset),
    });
    return [
      el("a.button.small", { href: `#/datasets/${dataset.id}`, ...label("New job on") }, "New job"),
      el("button.small.danger", { onclick: () => remove(dataset), ...label("Delete") }, "Delete"),
    ];
  };
  const columns = [
    ["Dataset", identity, "name"],
    ["Contents", contents, "name"],
    ["Jobs", (dataset) => jobsOf(dataset, liveStatus), "name"],
    ["Actions", actions, "action"],
  ];
  const node = table("Datasets", columns, datasets);
  node.classList.add("tall");
  return node;
}

function identity(dataset) {
  const { parent, parent_id: parentId } = dataset;
  const link = parent && el("a", { href: `#/datasets/${parentId}` }, titleOf(parent));
  const origin = parent ? [link, ` (${shortId(parentId)})`] : "a deleted dataset";
  return [
    el("strong", titleOf(dataset)),
    el("div.muted", stamp(dataset)),
    parentId && el("div.muted", "Grown from ", origin),
  ];
}

const contents = ({ task, rows, models }) => [
  `${counted(models.length, "model")}, ${counted(rows, "row")}`,
  el("div.muted", `${task}: ${some(models.map(({ name }) => name), MODELS_SHOWN)}`),
];

function jobsOf({ id, jobs }, liveStatus) {
  if (!jobs.items.length) return el("span.muted", "No jobs");
  const link = (job) => el("a", { href: `#/jobs/${job.id}` }, jobTitle(job));
  return [
    jobs.items.map((job) => el("div.job", link(job), " ", liveStatus(job))),
    jobs.next && el("a.muted", { href: `#/jobs?dataset_id=${id}` }, "All its jobs"),
  ];
}

/** Asks again if the deletion would take more by the time that the user has answered. */
async function agreesToDelete(dataset, signal) {
  const question = `Delete ${titleOf(dataset)}?`;
  for (let agreed = null; ; ) {
    const now = el("span", await consequences(dataset, signal));
    if (now.textContent === agreed) return true;
    const changed = agreed && el("strong", "Its jobs have changed since you were asked. ");
    const text = [`This is the dataset ${stamp(dataset)}. `, changed, now];
    if (!(await confirm(question, text, "Delete"))) return false;
    agreed = now.textContent;
  }
}

/** What else goes, by the jobs as they are now. Throws if the dataset cannot be deleted yet. */
async function consequences({ id }, signal) {
  const jobs = await everyItem("jobs", { dataset_id: id, limit: 200 }, signal);
  const busy = jobs.find((job) => !hasEnded(job));
  if (busy) {
    protectNames([jobTitle(busy)]);
    const fix = "Cancel it or wait for its end, then delete the dataset.";
    throw new Error(`The job '${jobTitle(busy)}' is still ${busy.status}. ${fix}`);
  }
  const deployed = jobs.filter((job) => job.became_current);
  for (const name of new Set(deployed.map((job) => job.spec.project))) {
    const project = await call(`projects/${name}`, { signal }).catch(() => null);
    if (jobs.some((job) => job.id === project?.job_id)) {
      throw new Error(`The project ${name} deploys one of its jobs. Promote another job first.`);
    }
  }
  const own =
    jobs.length === 1
      ? "Its job is deleted too, with the result and recipes. "
      : `Its ${count(jobs.length)} jobs are deleted too, with their results and recipes. `;
  return [
    jobs.length ? own : "It has no jobs. ",
    "Datasets that were grown from it stay. This cannot be undone.",
  ];
}
