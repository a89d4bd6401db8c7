// The models, each with its scores, its cost and whether the job must or must not use it.

import { el, fill, option } from "./dom.js";
import { amount, score } from "./format.js";
import { liveTable } from "./live-table.js";
import { CONTROLS, spaced } from "./words.js";

const USES = ["include", "exclude"];

/** A stored dataset's costs are fixed. `spec` is an earlier job's, whose choices are kept. */
export function modelsTable({ canSetCosts, spec = {} }) {
  const uses = new Map(USES.flatMap((use) => (spec[use] ?? []).map((name) => [name, use])));
  const costs = new Map();
  const table = liveTable("Models", newRow);
  let names = [];

  function newRow(name) {
    const choices = [option(""), ...USES.map((use) => option(use, CONTROLS[use]))];
    const onchange = () => uses.set(name, use.value);
    const use = el("select", { "aria-label": `Use ${name}`, onchange }, choices);
    use.value = uses.get(name) ?? "";
    const cost = canSetCosts ? costInput(name) : el("span");
    const [first, second] = [el("td.number.score"), el("td.number.optional")];

    function update(model) {
      const scores = Object.values(model.scores ?? {});
      [first, second].forEach((cell, at) => {
        cell.hidden = at >= scores.length;
        fill(cell, !cell.hidden && score(scores[at]));
      });
      cost[canSetCosts ? "placeholder" : "textContent"] = amount(model.cost ?? 1);
      choices[0].text = model.candidate === false ? "Not a candidate" : "If it helps";
    }

    const controls = [el("td.number", cost), el("td.action", use)];
    return { node: el("tr", el("td.name", name), first, second, controls), update };
  }

  function costInput(name) {
    const value = costs.get(name) ?? false;
    const attributes = { type: "number", min: 0, step: "any", value, oninput };
    const input = el("input.cost", { "aria-label": `Cost of ${name}`, ...attributes });

    function oninput() {
      if (input.value === "" && input.validity.valid) costs.delete(name);
      else costs.set(name, input.valueAsNumber);
    }

    return input;
  }

  /** The models of a refused upload have only their names. */
  function show(models) {
    names = models.map(({ name }) => name);
    const metrics = Object.keys(models[0]?.scores ?? {});
    const scores = metrics.map((name, at) => [spaced(name), `number ${at ? "optional" : "score"}`]);
    table.show([["Model"], ...scores, [CONTROLS.costs, "number"], ["Use", "action"]], models);
  }

  function givenCosts() {
    const given = names.filter((name) => costs.has(name)).map((name) => [name, costs.get(name)]);
    const [wrong] = given.find(([, cost]) => !(cost >= 0)) ?? [];
    if (wrong) throw new Error(`The cost of '${wrong}' must be a number, 0 or more.`);
    return Object.fromEntries(given);
  }

  const marked = (use) => [use, names.filter((name) => uses.get(name) === use)];
  // An empty list would clear what the job inherits from its project.
  const isSet = ([use, some]) => some.length > 0 || spec[use]?.length > 0;
  const givenUses = () => Object.fromEntries(USES.map(marked).filter(isSet));
  return { node: table.node, show, costs: givenCosts, uses: givenUses };
}
