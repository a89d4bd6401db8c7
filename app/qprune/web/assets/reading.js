// Shows how a dataset was read, with a choice for each of its models.

import { card, el, figure, option, prose, table } from "./dom.js";
import { amount, count, score } from "./format.js";

const CLASSES_SHOWN = 8;
const MODELS_UNFOLDED = 25;

export const hasCosts = (dataset) => dataset.models.some((model) => model.cost !== 1);

export const warnings = (texts) => texts.map((text) => el("p.notice.warning", prose(text)));

/** `uses` maps a model's name to "include" or "exclude", and follows the user's choices. */
export function readingCard(dataset, uses) {
  const { models, classes, report } = dataset;
  const scores = Object.keys(models[0].scores).map((name) => [
    name,
    (model) => score(model.scores[name]),
    "number",
  ]);
  const columns = [
    ["Model", (model) => model.name, "name"],
    ...scores,
    hasCosts(dataset) && ["Cost", (model) => amount(model.cost), "number"],
    ["Use", (model) => useChoice(model, uses), "action"],
  ];
  return card(
    "How it was read",
    el(
      "dl.figures",
      figure("Task", dataset.task, dataset.values?.replaceAll("_", " ")),
      figure("Rows", count(dataset.rows), `${report.layout} layout`),
      figure("Models", count(models.length)),
      classes && figure("Classes", count(classes.length), classNames(dataset)),
    ),
    warnings(report.warnings),
    report.notes.length > 0 && el("ul", report.notes.map((note) => el("li", prose(note)))),
    el(
      "details",
      // Folded if long, or the keyboard would have to pass every model to reach the limits.
      { open: models.length <= MODELS_UNFOLDED },
      el("summary", "The models"),
      table("Models", columns, models),
    ),
  );
}

function classNames({ classes, positive_class: positive }) {
  const names = classes.map((name) => (name === positive ? `${name} (positive)` : name));
  return names.slice(0, CLASSES_SHOWN).join(", ") + (names.length > CLASSES_SHOWN ? ", …" : "");
}

function useChoice({ name, candidate }, uses) {
  const select = el(
    "select",
    { "aria-label": `Use ${name}`, onchange: () => uses.set(name, select.value) },
    option("", candidate ? "If it helps" : "Not a candidate"),
    option("include", "Always"),
    option("exclude", "Never"),
  );
  select.value = uses.get(name) ?? "";
  return select;
}
