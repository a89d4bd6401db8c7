// Shows the page that the address names.

import { ApiError } from "./api.js";
import { showDatasetList } from "./dataset-list.js";
import { el, failure, fill } from "./dom.js";
import { showJobList } from "./job-list.js";
import { showJob } from "./job.js";
import { showDataset, showNewJob } from "./new-job.js";
import { showProject } from "./project.js";
import { showProjectList } from "./projects.js";
import { forgetNames } from "./words.js";

const PAGES = [
  [/^(?:#\/?)?$/, showNewJob],
  [/^#\/datasets$/, showDatasetList],
  [/^#\/datasets\/(\w+)$/, showDataset],
  [/^#\/jobs$/, showJobList],
  [/^#\/jobs\/(\w+)$/, showJob],
  [/^#\/projects$/, showProjectList],
  [/^#\/projects\/([\w.-]+)$/, showProject],
];
const main = document.querySelector("main");
let visit = null;

/**
 * A page gets its `root`, a `signal` that aborts when it is left, `report` for troubles, and the
 * `query` that follows a "?" in the address.
 */
async function route() {
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  forgetNames();
  const [trouble, root] = [el("div.stack"), el("div.stack")];
  const report = (message) => fill(trouble, message && failure(message));
  fill(main, el("div.stack", trouble, root));
  const [, path, search] = /^([^?]*)(.*)$/.exec(location.hash);
  const query = new URLSearchParams(search);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (path || "#/") ? "page" : null;
  }
  const [pattern, show] = PAGES.find(([candidate]) => candidate.test(path)) ?? [];
  if (!show) return report("There is no such page.");
  try {
    await show({ root, signal, report, query }, pattern.exec(path)[1]);
  } catch (error) {
    if (signal.aborted) return;
    // Not by `report`, which another of the page's requests would clear when it succeeds.
    trouble.replaceWith(failure(error.message));
    if (!(error instanceof ApiError)) throw error;
  }
}

addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
route();
