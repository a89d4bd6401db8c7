// The pages that start a job: from files, or from a stored dataset.

import { nullIfGone, persist } from "./api.js";
import { card, el, fill } from "./dom.js";
import { jobTitle } from "./format.js";
import { limitsForm } from "./limits.js";
import { modelsTable } from "./models.js";
import { readingSummary } from "./reading.js";
import { uploadForm } from "./upload.js";

const LEAD =
  "Give your models' predictions for the same validation rows, as CSV, Parquet, Excel, " +
  "JSON or NumPy. Nothing is stored until you press Start.";
const STORED = "A stored dataset cannot be changed. For other roles, options or costs, ";
const LOST = "This dataset has no such job to take settings from, so the form has the usual ones.";

// The forms that have started no job yet, by address. One that is opened again is as it was left.
const drafts = new Map();

/** `make(started)` gives a new form, which calls `started` once it has started a job. */
function draft(address, make) {
  if (!drafts.has(address)) drafts.set(address, make(() => drafts.delete(address)));
  return drafts.get(address);
}

const setUp = (reading, limits) =>
  el("div.set-up", { oninput: limits.caution, onchange: limits.caution }, reading, limits.node);

export async function showNewJob(page) {
  document.title = "New job · qprune";
  const { catalogue, projects } = await loadChoices(page);
  const { upload, limits } = draft("", (started) => {
    function show(hasFiles, dataset, name) {
      limits.node.hidden = !hasFiles;
      limits.setDataset(dataset, name);
    }

    const upload = uploadForm(show, () => limits.node.querySelector("input").focus());
    const { submit, uncosted } = upload;
    const limits = limitsForm({ catalogue, submit, uncosted, started });
    limits.node.hidden = true;
    return { upload, limits };
  });
  limits.setProjects(projects);
  upload.enter(page.signal);
  const heading = el("div", el("h1", "Find the ensemble worth deploying"), el("p.muted", LEAD));
  fill(page.root, heading, upload.files, setUp(upload.reading, limits));
}

/** With `?from=<job>`, the form begins with that job's settings. */
export async function showDataset(page, id) {
  document.title = "New job · qprune";
  const get = (path) => persist(path, page.signal, page.report);
  const from = page.query.get("from");
  const [dataset, job, { catalogue, projects }] = await Promise.all([
    get(`datasets/${id}`),
    from && get(`jobs/${encodeURIComponent(from)}`).catch(nullIfGone),
    loadChoices(page),
  ]);
  const earlier = job?.dataset_id === id ? job.spec : undefined;
  const { models, limits } = draft(`${id}?${from}`, (started) => {
    const models = modelsTable({ canSetCosts: false, spec: earlier });

    function submit(specOf, post) {
      const body = { dataset_id: id, ...specOf(), ...models.uses() };
      return post(body, JSON.stringify(body));
    }

    const { uncosted } = models;
    return { models, limits: limitsForm({ catalogue, submit, uncosted, started, earlier }) };
  });
  models.show(dataset);
  limits.setDataset(dataset, dataset.name);
  limits.setProjects(projects);
  const link = earlier && el("a", { href: `#/jobs/${job.id}` }, jobTitle(job));
  const anew = el("p.muted", STORED, el("a", { href: "#/" }, "give its files again"), ".");
  const reading = card("How it was read", readingSummary(dataset), models.node, anew);
  fill(
    page.root,
    el(
      "div",
      el("h1", `New job on ${dataset.name ?? dataset.id}`),
      earlier && el("p.muted", "With the settings of the job ", link, "."),
    ),
    from && !earlier && el("p.notice.warning", LOST),
    setUp(reading, limits),
  );
}

async function loadChoices({ signal, report }) {
  const paths = ["methods", "projects"];
  const [catalogue, { items }] = await Promise.all(paths.map((p) => persist(p, signal, report)));
  return { catalogue, projects: items };
}
