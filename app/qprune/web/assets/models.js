// The models, each with its scores, its cost and whether the job must or must not use it.

import { el, fill, option } from "./dom.js";
import { amount, score } from "./format.js";
import { liveTable } from "./live-table.js";
import { numberIn, numberInput } from "./number-input.js";
import { firstOf } from "./reading.js";
import { CONTROLS, spaced } from "./words.js";

const USES = ["include", "exclude"];

/** A stored dataset's costs are fixed. `spec` is an earlier job's, whose choices are kept. */
export function modelsTable({ canSetCosts, spec = {} }) {
  const uses = new Map(USES.flatMap((use) => (spec[use] ?? []).map((name) => [name, use])));
  const costs = new Map();
  const table = liveTable("Models", newRow);
  const notice = el("p.notice.warning", { role: "status", hidden: true });
  let names = [];
  let lastNames = [];
  let withoutCost = [];

  function newRow(name) {
    const choices = [option(""), ...USES.map((use) => option(use, CONTROLS[use]))];
    const oninput = () => uses.set(name, use.value);
    const use = el("select", { "aria-label": `Use ${name}`, oninput }, choices);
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
    const value = costs.get(name)?.value ?? false;
    const input = numberInput({ class: "cost", "aria-label": `Cost of ${name}`, value, oninput });

    function oninput() {
      if (input.value === "") costs.delete(name);
      else costs.set(name, input);
    }

    return input;
  }

  /** A model that replaces one other takes over its cost and use. Any other loss is told. */
  function followRenames(isReplacement) {
    const [before, now] = [new Set(lastNames), new Set(names)];
    const gone = lastNames.filter((name) => !now.has(name));
    const come = names.filter((name) => !before.has(name));
    lastNames = names;
    if (!gone.length && !come.length) return;
    const isEntered = (name) => costs.has(name) || Boolean(uses.get(name));
    const lost = gone.filter(isEntered);
    notice.hidden = !lost.length || come.every(isEntered);
    if (notice.hidden) return;
    const entered = `The cost and use that you entered for ${firstOf(lost)}`;
    if (isReplacement && gone.length === 1 && come.length === 1) {
      for (const all of [costs, uses]) {
        if (all.has(gone[0])) all.set(come[0], all.get(gone[0]));
        all.delete(gone[0]);
      }
      fill(notice, `${entered} now apply to ${come[0]}.`);
    } else {
      fill(notice, `${entered} do not apply to the new models, ${firstOf(come)}.`);
    }
  }

  /** The models of a refused upload have only their names, and there is no `options`. */
  function show({ models, options }, isReplacement) {
    names = models.map(({ name }) => name);
    if (options) followRenames(isReplacement);
    if (!names.length) notice.hidden = true;
    const isStated = ({ name, cost }) => cost !== 1 || Object.hasOwn(options?.costs ?? {}, name);
    withoutCost = models.filter((model) => !isStated(model) && model.candidate !== false);
    const metrics = Object.keys(models[0]?.scores ?? {});
    const scores = metrics.map((name, at) => [spaced(name), `number ${at ? "optional" : "score"}`]);
    table.show([["Model"], ...scores, [CONTROLS.costs, "number"], ["Use", "action"]], models);
  }

  function givenCosts() {
    const given = names.filter((name) => costs.has(name)).map((name) => [name, costs.get(name)]);
    const [name, wrong] = given.find(([, { validity }]) => !validity.valid) ?? [];
    if (wrong) throw new Error(`The cost of '${name}' cannot be used. ${wrong.validationMessage}`);
    return Object.fromEntries(given.map(([name, input]) => [name, numberIn(input)]));
  }

  /** The names of the models that a job may use, and that were given no cost. */
  const uncosted = () =>
    withoutCost
      .map(({ name }) => name)
      .filter((name) => !costs.has(name) && uses.get(name) !== "exclude");

  const marked = (use) => [use, names.filter((name) => uses.get(name) === use)];
  // An empty list would clear what the job inherits from its project.
  const isSet = ([use, some]) => some.length > 0 || spec[use]?.length > 0;
  const givenUses = () => Object.fromEntries(USES.map(marked).filter(isSet));
  return { node: [notice, table.node], show, costs: givenCosts, uses: givenUses, uncosted };
}
