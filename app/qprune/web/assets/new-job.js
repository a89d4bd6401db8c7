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

export async function showNewJob(page) {
  document.title = "New job · qprune";
  const choices = await loadChoices(page);
  const upload = uploadForm(page.signal, (hasFiles, dataset, name) => {
    limits.node.hidden = !hasFiles;
    limits.setDataset(dataset, name);
  });
  const limits = limitsForm({ ...choices, submit: upload.submit });
  limits.node.hidden = true;
  const heading = el("div", el("h1", "Find the ensemble worth deploying"), el("p.muted", LEAD));
  fill(page.root, heading, upload.files, el("div.set-up", upload.reading, limits.node));
}

/** With `?from=<job>`, the form begins with that job's settings. */
export async function showDataset(page, id) {
  document.title = "New job · qprune";
  const get = (path) => persist(path, page.signal, page.report);
  const from = page.query.get("from");
  const [dataset, job, choices] = await Promise.all([
    get(`datasets/${id}`),
    from && get(`jobs/${encodeURIComponent(from)}`).catch(nullIfGone),
    loadChoices(page),
  ]);
  const earlier = job?.dataset_id === id ? job.spec : undefined;
  const models = modelsTable({ canSetCosts: false, spec: earlier });

  function submit(specOf, post) {
    const body = { dataset_id: id, ...specOf(), ...models.uses() };
    return post(body, JSON.stringify(body));
  }

  const limits = limitsForm({ ...choices, submit, earlier });
  limits.setDataset(dataset, dataset.name);
  models.show(dataset.models);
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
    el("div.set-up", reading, limits.node),
  );
}

async function loadChoices({ signal, report }) {
  const paths = ["methods", "projects"];
  const [catalogue, { items }] = await Promise.all(paths.map((p) => persist(p, signal, report)));
  return { signal, catalogue, projects: items };
}
