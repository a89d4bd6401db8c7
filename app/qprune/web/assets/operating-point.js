// The controls for a job's operating point: how probabilities become decisions.

import { el, field, fill, option } from "./dom.js";
import { numberIn, numberInput } from "./number-input.js";
import { CONTROLS } from "./words.js";

const SHARES = ["min_precision", "min_recall", "alert_rate"];
// With more classes, a field for each pair of them would be too many to fill in.
const MOST_CLASSES = 10;

/** `earlier` is the operating point to begin with. `value()` gives null if none is chosen. */
export function operatingPoint(earlier) {
  const [[earlierRule, earlierValue] = []] = Object.entries(earlier ?? {});
  const rule = el("select", { onchange: choose });
  const share = numberInput({ max: 1, required: true });
  const shareField = field("Its value, 0 to 1", share);
  const grid = el("div.stack.wide");
  const ruleField = field(CONTROLS.operating_point, rule);
  const node = el("div.fields", { hidden: true }, ruleField, shareField, grid);
  // What was entered outlasts a reading that it does not fit, since the next may fit again.
  const costsByClasses = new Map();
  let wanted = earlierRule ?? "";
  let costs = earlier?.error_costs ?? {};
  let drawnFor = null;

  if (SHARES.includes(earlierRule)) share.value = earlierValue;

  function choose() {
    wanted = rule.value;
    reveal();
  }

  function reveal() {
    shareField.hidden = !SHARES.includes(rule.value);
    share.disabled = shareField.hidden || node.hidden;
    grid.hidden = rule.value !== "error_costs";
    for (const input of grid.querySelectorAll("input")) input.disabled = grid.hidden || node.hidden;
  }

  /** While there is no dataset, the controls are hidden and keep what they hold. */
  function setDataset(dataset) {
    node.hidden = !dataset?.classes;
    reveal();
    if (!dataset) return;
    const { task, classes } = dataset;
    const key = JSON.stringify([task, classes?.toSorted()]);
    if (key === drawnFor) return;
    if (drawnFor) costs = costsByClasses.set(drawnFor, costs).get(key) ?? {};
    drawnFor = key;
    const hasGrid = classes?.length <= MOST_CLASSES;
    const rules = task === "binary" ? [...SHARES] : [];
    if (hasGrid || earlierRule === "error_costs") rules.push("error_costs");
    fill(rule, option("", "Default"), rules.map((name) => option(name, CONTROLS[name])));
    rule.value = rules.includes(wanted) ? wanted : "";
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
    const attributes = { class: "cost", "aria-label": label, placeholder: usual, value, oninput };
    const input = numberInput({ min: -Infinity, ...attributes });

    function oninput() {
      const cost = input.value === "" ? usual : numberIn(input);
      costs = { ...costs, [truth]: { ...own(costs, truth), [predicted]: cost } };
    }

    return input;
  }

  function value() {
    if (!rule.value) return null;
    return { [rule.value]: rule.value === "error_costs" ? costs : numberIn(share) };
  }

  reveal();
  /** The rule that was chosen, if the dataset has no use for it. */
  const unfit = () => wanted !== rule.value && CONTROLS[wanted];
  return { node, setDataset, value, unfit };
}
