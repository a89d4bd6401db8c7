// The controls for a job's operating point: how probabilities become decisions.

import { el, field, fill, option } from "./dom.js";
import { CONTROLS } from "./words.js";

const SHARES = ["min_precision", "min_recall", "alert_rate"];
// With more classes, a field for each pair of them would be too many to fill in.
const MOST_CLASSES = 10;

/** `earlier` is the operating point to begin with. `value()` gives null if none is chosen. */
export function operatingPoint(earlier) {
  const [[earlierRule, earlierValue] = []] = Object.entries(earlier ?? {});
  const rule = el("select", { onchange: reveal });
  const share = el("input", { type: "number", min: 0, max: 1, step: "any", required: true });
  const shareField = field("Its value, 0 to 1", share);
  const grid = el("div.stack.wide");
  const ruleField = field(CONTROLS.operating_point, rule);
  const node = el("div.fields", { hidden: true }, ruleField, shareField, grid);
  let costs = earlier?.error_costs ?? {};
  let drawnFor = null;

  if (SHARES.includes(earlierRule)) share.value = earlierValue;

  function reveal() {
    shareField.hidden = !SHARES.includes(rule.value);
    share.disabled = shareField.hidden || node.hidden;
    grid.hidden = rule.value !== "error_costs";
  }

  /** While there is no dataset, the controls are hidden and keep what they hold. */
  function setDataset(dataset) {
    node.hidden = !dataset?.classes;
    reveal();
    if (!dataset) return;
    const { task, classes } = dataset;
    const key = JSON.stringify([task, classes?.toSorted()]);
    if (key === drawnFor) return;
    const before = drawnFor ? rule.value : earlierRule;
    if (drawnFor) costs = {};
    drawnFor = key;
    const hasGrid = classes?.length <= MOST_CLASSES;
    const rules = task === "binary" ? [...SHARES] : [];
    if (hasGrid || earlierRule === "error_costs") rules.push("error_costs");
    fill(rule, option("", "Default"), rules.map((name) => option(name, CONTROLS[name])));
    rule.value = rules.includes(before) ? before : "";
    fill(grid, hasGrid && costGrid(classes));
    reveal();
  }

  function costGrid(classes) {
    const heads = classes.map((name) => el("th.number", { scope: "col" }, `Predicted ${name}`));
    const row = (truth) => {
      const cells = classes.map((predicted) => el("td.number", costInput(truth, predicted)));
      return el("tr", el("th", { scope: "row" }, `True ${truth}`), cells);
    };
    const parts = [el("thead", el("tr", el("td"), heads)), el("tbody", classes.map(row))];
    return el("div.scroll", el("table.error-costs", { "aria-label": CONTROLS.error_costs }, parts));
  }

  function costInput(truth, predicted) {
    const usual = truth === predicted ? 0 : 1;
    const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : null);
    const label = `Cost of predicting ${predicted} when it is ${truth}`;
    const value = own(own(costs, truth) ?? {}, predicted) ?? false;
    const attributes = { type: "number", step: "any", placeholder: usual, value, oninput };
    const input = el("input.cost", { "aria-label": label, ...attributes });

    function oninput() {
      const cost = input.value === "" ? usual : input.valueAsNumber;
      costs = { ...costs, [truth]: { ...own(costs, truth), [predicted]: cost } };
    }

    return input;
  }

  function value() {
    if (!rule.value) return null;
    return { [rule.value]: rule.value === "error_costs" ? costs : share.valueAsNumber };
  }

  reveal();
  return { node, setDataset, value };
}
