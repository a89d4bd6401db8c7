// The page that lists and searches the jobs, and keeps the list fresh.

import { pause, persist } from "./api.js";
import { badge, el, field, fill, option, records } from "./dom.js";
import { amount, count, counted, jobTitle, shortId, when } from "./format.js";
import { limitList } from "./spec.js";

const PAGE = 50;
const REFRESH_MS = 2000;
const TYPING_MS = 200;
const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];
const FILTERS = ["name", "status", "project", "dataset_id"];

const below = (...text) => el("div.muted", text);
const origin = ({ id, spec }) => [
  spec.name?.trim() && shortId(id),
  spec.project && `project ${spec.project}`,
];
// A phone shows no headings, so there the number gets its noun.
const size = ({ size: models }) => [
  count(models),
  el("span.unit", models === 1 ? " model" : " models"),
];

function findingCount(findings) {
  const blocking = findings.filter((finding) => finding.blocking).length;
  return counted(findings.length, "finding") + (blocking ? `, ${blocking} blocking` : "");
}

const COLUMNS = [
  [
    "Job",
    (job) => [
      el("a", { href: `#/jobs/${job.id}` }, jobTitle(job)),
      below(origin(job).filter(Boolean).join(" · ")),
    ],
    "name",
  ],
  [
    "Status",
    ({ status, held, findings }) => [
      badge(status),
      held && [" ", badge("held")],
      findings.length > 0 && below(findingCount(findings)),
    ],
    "status",
  ],
  ["Method", ({ spec }) => [spec.method, " ", spec.seed !== 0 && below(`seed ${spec.seed}`)]],
  ["Limits", (job) => limitList(job, { brief: true }), "whole"],
  ["Models", ({ best }) => best && size(best.ensemble), "number"],
  ["Score", ({ best, spec }) => best && [amount(best.score), " ", below(spec.metric)], "number"],
  ["Created", (job) => when(job.created_at), "time"],
];

/** The address's `query` holds the filters, and the `cursor` of each page turned, oldest last. */
export async function showJobList({ root, signal, report, query }) {
  document.title = "Jobs · qprune";
  const search = (name, placeholder) => {
    const value = query.get(name) ?? "";
    const oninput = ({ target }) => filter(name, target.value.trim());
    return el("input", { type: "search", value, placeholder, maxlength: 1000, oninput });
  };
  const choices = [option("", "All"), STATUSES.map((name) => option(name))];
  const status = el("select", { onchange: () => filter("status", status.value) }, choices);
  if (!STATUSES.includes(query.get("status"))) query.delete("status");
  status.value = query.get("status") ?? "";
  const filters = el(
    "div.fields",
    { role: "search" },
    field("Search", search("name", "Part of a name, or an id")),
    field("Project", search("project", "Its whole name")),
    field("Status", status),
  );
  const list = el("div.card", "Loading…");
  const newer = el(
    "button",
    { hidden: true, onclick: () => turn(cursors().slice(0, -1)) },
    "Newer",
  );
  const older = el("button", { hidden: true, onclick: () => turn([...cursors(), next]) }, "Older");
  const cursors = () => query.getAll("cursor");
  let next = null;
  let wake = () => {};
  let drawn = null;
  let changes = 0;

  function filter(name, value) {
    if (value) query.set(name, value);
    else query.delete(name);
    turn([]);
  }

  function turn(to) {
    query.delete("cursor");
    for (const cursor of to) query.append("cursor", cursor);
    // Replaced, so that Back leaves the list and does not undo each letter typed.
    history.replaceState(null, "", `#/jobs?${query}`.replace(/\?$/, ""));
    changes += 1;
    next = null;
    older.disabled = true;
    wake();
  }

  const ofDataset = query.has("dataset_id") && datasetFilter(query.get("dataset_id"));
  fill(root, el("h1", "Jobs"), filters, ofDataset, list, el("div.row", newer, older));
  for (;;) {
    const asked = changes;
    const page = await fetchPage(query, (path) => persist(path, signal, report));
    if (asked === changes) {
      next = page.next;
      newer.hidden = cursors().length === 0;
      older.hidden = !next;
      older.disabled = false;
      const fresh = listing(page.items, query);
      if (!fresh.isEqualNode(drawn)) replace(list, (drawn = fresh));
      await Promise.race([pause(REFRESH_MS), new Promise((resolve) => (wake = resolve))]);
    }
    if (asked !== changes) await pause(TYPING_MS);
  }
}

async function fetchPage(query, get) {
  const request = new URLSearchParams({ limit: PAGE });
  for (const name of [...FILTERS, "cursor"]) {
    if (query.has(name)) request.set(name, query.getAll(name).at(-1));
  }
  try {
    return await get(`jobs?${request}`);
  } catch (error) {
    // The dataset has been deleted, or the address was mistyped. The filters must go on working.
    if ([404, 422].includes(error.status)) return { items: [], next: null };
    throw error;
  }
}

function datasetFilter(id) {
  const dataset = el(
    "a",
    { href: `#/datasets/${encodeURIComponent(id)}` },
    `dataset ${shortId(id)}`,
  );
  const all = el("a", { href: "#/jobs" }, "Show all jobs");
  return el("p", "Only the jobs on the ", dataset, ". ", all);
}

function listing(jobs, query) {
  if (jobs.length > 0) return records("Jobs", COLUMNS, jobs);
  if (query.has("cursor")) return el("p", "There are no older jobs.");
  if (FILTERS.some((name) => query.has(name))) return el("p", "No job matches.");
  return el("p", "There are no jobs yet. ", el("a", { href: "#/" }, "Start one"), ".");
}

/** Keeps the keyboard's place and the sideways scroll. */
function replace(list, fresh) {
  const focused = list.contains(document.activeElement) && document.activeElement;
  const scrolled = list.firstElementChild?.scrollLeft ?? 0;
  fill(list, fresh);
  fresh.scrollLeft = scrolled;
  if (!focused) return;
  const link = [...fresh.querySelectorAll("a")].find(({ href }) => href === focused.href);
  (link ?? fresh).focus({ preventScroll: true });
}
