// The columns as they were read, each with a role that the user can change.

import { el, fill, option } from "./dom.js";
import { liveTable } from "./live-table.js";
import { ROLES, spaced } from "./words.js";

const HEADINGS = [["Column"], ["First values", "values"], ["Role", "action"]];

/** `changed` is called when the user changes a role. `options()` gives the roles for the API. */
export function columnsTable(changed) {
  const given = new Map();
  const table = liveTable("Columns", newRow);
  let displaced = null;

  function newRow(name) {
    const guess = option("");
    const choices = Object.entries(ROLES).map(([role, { word }]) => option(role, word));
    const onchange = () => give(name, select.value);
    const select = el("select", { "aria-label": `Role of ${name}`, onchange }, guess, choices);
    const values = el("td.values");

    function update({ role, first_values: first }) {
      fill(values, first ? first.join(", ") : "No longer in the files");
      const word = role && (ROLES[role]?.word ?? spaced(role));
      guess.text = word && !given.has(name) ? `${word} (guessed)` : "Automatic";
      select.value = given.get(name) ?? "";
      select.dataset.role = select.value || (role ?? "");
    }

    return { node: el("tr", el("td.name", name), values, el("td.action", select)), update };
  }

  /** Arrow keys pass through roles, so one that was taken goes back when the taker moves on. */
  function give(name, role) {
    if (displaced?.by === name) given.set(displaced.from, displaced.role);
    const [from] = [...given].find(([other, own]) => other !== name && own === role) ?? [];
    displaced = from && !ROLES[role].many ? { by: name, from, role } : null;
    if (displaced) given.delete(from);
    if (role) given.set(name, role);
    else given.delete(name);
    changed();
  }

  function options() {
    const all = {};
    for (const [name, role] of given) {
      const { option: key, many } = ROLES[role];
      all[key] = many ? [...(all[key] ?? []), name] : name;
    }
    return all;
  }

  function absentFrom(columns) {
    const present = new Set(columns.map(({ name }) => name));
    return columns.length ? [...given.keys()].filter((name) => !present.has(name)) : [];
  }

  /**
   * Forgets that a column which is gone was a model or ignored, and says whether there was one.
   * Any other role stays, since a job without its weights or groups would give another answer.
   */
  function forgetAbsent(columns) {
    const harmless = absentFrom(columns).filter((name) => ROLES[given.get(name)].many);
    for (const name of harmless) given.delete(name);
    return harmless.length > 0;
  }

  function show(columns, isRefused) {
    const absent = absentFrom(columns).map((name) => ({ name }));
    table.show(HEADINGS, [...absent, ...columns], { unfold: isRefused });
  }

  function clear() {
    given.clear();
    displaced = null;
  }

  return { node: table.node, show, options, forgetAbsent, clear };
}
