// The list of projects.

import { persist } from "./api.js";
import { badge, el, fill, records } from "./dom.js";
import { counted, modelsOf, some, when } from "./format.js";

const NAMES_SHOWN = 8;
const PURPOSE =
  "A project is a series of jobs. Each job decides whether to keep the ensemble of the one before.";

const warningCount = ({ name, warnings: { length } }) =>
  length > 0 && el("a.badge.warned", { href: `#/projects/${name}` }, counted(length, "warning"));

const standing = ({ held, pinned, history }) => [
  badge(held ? "hold" : history[0].action),
  pinned && [" ", badge("pinned")],
];

export async function showProjectList({ root, signal, report, query }) {
  document.title = "Projects · qprune";
  const cursor = query.get("cursor");
  const after = (name) => (name ? `projects?${new URLSearchParams({ cursor: name })}` : "projects");
  const { items, next } = await persist(after(cursor), signal, report);
  const columns = [
    ["Project", ({ name }) => el("a", { href: `#/projects/${name}` }, name), "name"],
    ["Last decision", standing, "status"],
    ["Warnings", warningCount, "whole"],
    ["Current members", ({ best }) => some(modelsOf(best.ensemble), NAMES_SHOWN), "whole"],
    ["Current since", ({ history }) => when(history[0].finished_at), "time"],
  ];
  const none = el(
    "p",
    "There are no projects here. One appears when a job that names it becomes current.",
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
