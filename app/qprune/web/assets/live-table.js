// A table of named rows with controls in them. New data does not disturb a control that is in use.

import { el, fill } from "./dom.js";
import { count } from "./format.js";

const MOST_SHOWN = 100;
const MOST_UNFOLDED = 25;

/** `newRow(name)` gives `{node, update(item)}`. Each heading is `[text, class]`. */
export function liveTable(title, newRow) {
  const [head, body] = [el("tr"), el("tbody")];
  const find = `Find among the ${title.toLowerCase()}`;
  const hints = { "aria-label": find, placeholder: find };
  const search = el("input", { type: "search", oninput: draw, ...hints });
  const [summary, rest] = [el("summary"), el("p.muted")];
  const table = el("table.live", { "aria-label": title }, el("thead", head), body);
  const parts = el("div.stack", search, el("div.scroll", table), rest);
  const node = el("details", { hidden: true }, summary, parts);
  let items = [];
  let rows = new Map();

  function draw() {
    const wanted = search.hidden ? "" : search.value.toLowerCase();
    const found = items.filter(({ name }) => name.toLowerCase().includes(wanted));
    const shown = found.slice(0, MOST_SHOWN);
    rows = new Map(shown.map(({ name }) => [name, rows.get(name) ?? newRow(name)]));
    for (const item of shown) rows.get(item.name).update(item);
    const nodes = [...rows.values()].map((row) => row.node);
    const kept = new Set(nodes);
    for (const old of [...body.children]) if (!kept.has(old)) old.remove();
    for (const [at, row] of nodes.entries()) {
      if (body.children[at] !== row) body.insertBefore(row, body.children[at]);
    }
    rest.hidden = found.length <= MOST_SHOWN;
    fill(rest, `${count(found.length - shown.length)} more. Search to find them.`);
  }

  /** A long table starts folded, or the keyboard would have to pass every row to reach Start. */
  function show(headings, next, { unfold = false } = {}) {
    if (node.hidden || unfold) node.open = unfold || next.length <= MOST_UNFOLDED;
    items = next;
    node.hidden = !items.length;
    search.hidden = items.length <= MOST_UNFOLDED;
    fill(summary, `${title} (${count(items.length)})`);
    fill(head, headings.map(([text, kind = ""]) => el("th", { scope: "col", class: kind }, text)));
    draw();
  }

  return { node, show };
}
