// Says how a dataset was read.

import { el, figure, prose } from "./dom.js";
import { count } from "./format.js";
import { protectNames, spaced } from "./words.js";

const NAMES_SHOWN = 8;

export const hasCosts = (dataset) => dataset.models.some((model) => model.cost !== 1);

export const protectModels = ({ models }) => protectNames(models.map(({ name }) => name));

export const warnings = (texts) => texts.map((text) => el("p.notice.warning", prose(text)));

/** Its task and size, what looks wrong, and the guesses that were made. */
export function readingSummary(dataset) {
  const { models, classes, quantiles, report, positive_class: positive } = dataset;
  protectModels(dataset);
  // The notes name the files, and a dataset from the dashboard is named after its first.
  protectNames([dataset.name ?? ""]);
  const classNames = classes?.map((name) => (name === positive ? `${name} (positive)` : name));
  return [
    el(
      "dl.figures",
      figure("Task", dataset.task, dataset.values && spaced(dataset.values)),
      figure("Rows", count(dataset.rows), `${report.layout} layout`),
      figure("Models", count(models.length)),
      classes && figure("Classes", count(classes.length), firstOf(classNames)),
      quantiles && figure("Levels", count(quantiles.length), firstOf(quantiles)),
    ),
    warnings(report.warnings),
    report.notes.length > 0 && el("ul.notes", report.notes.map((note) => el("li", prose(note)))),
  ];
}

export const firstOf = (names) =>
  names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? ", …" : "");
