// The settings of an earlier job for which the form has no field. Each can be left behind.

import { el } from "./dom.js";
import { spaced } from "./words.js";

const SHOWN_IN_FORM = new Set([
  ...["name", "method", "metric", "seed", "max_members", "max_cost", "time_limit"],
  ...["include", "exclude", "project", "operating_point", "estimate"],
]);
const DEFAULTS = { refit_baseline: true, scale_series: false };
const WORDS = { params: "method parameters" };

export function keptSettings(spec = {}) {
  // A new job searches afresh, and in a project it competes with what is deployed now.
  const left = new Set(["continue_from", spec.project && "incumbent"]);
  const rows = Object.entries(spec)
    .filter(([name]) => !SHOWN_IN_FORM.has(name) && !left.has(name))
    .filter(([name, value]) => value !== (DEFAULTS[name] ?? null) && JSON.stringify(value) !== "{}")
    .map(([name, value]) => {
      const box = el("input", { type: "checkbox", checked: true });
      const shown = el("span.muted", `: ${described(value)}`);
      const text = el("span", WORDS[name] ?? spaced(name), shown);
      return { name, value, box, node: el("label", box, text) };
    });
  const legend = el("legend", "Also kept from the earlier job");
  const node = el("fieldset.kept", legend, rows.map((row) => row.node));

  function setMethod(method) {
    // The parameters were filled in for the earlier job's method, and may not fit another.
    for (const row of rows) row.node.hidden = row.name === "params" && method !== spec.method;
    node.hidden = rows.every((row) => row.node.hidden);
  }

  function values() {
    const kept = rows.filter((row) => row.box.checked && !row.node.hidden);
    return Object.fromEntries(kept.map(({ name, value }) => [name, value]));
  }

  return { node, setMethod, values };
}

function described(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(described).join(", ");
  if (value === null || typeof value !== "object") return `${value ?? "default"}`;
  if (value.members) return `the ensemble of ${described(value.members.map(({ model }) => model))}`;
  return described(Object.entries(value).map(([name, own]) => `${spaced(name)} ${described(own)}`));
}
