// The server's sentences, with the names of the API's fields replaced by what the page calls them.

import { el, prose } from "./dom.js";

const WORDS = new Map([
  ["include", "the “Always” list"],
  ["exclude", "the “Never” list"],
  ["max_members", "“Max members”"],
  ["max_cost", "“Max cost”"],
  ["time_limit", "“Time limit”"],
  ["costs", "the list of costs"],
  ["error_costs", "the table of error costs"],
  ["min_precision", "minimum precision"],
  ["min_recall", "minimum recall"],
  ["alert_rate", "alert rate"],
  ["switch_price", "the margin that a change must clear"],
  ["baseline", "baseline"],
  ["candidates", "candidates"],
  ["estimate.coverage", "“Coverage”"],
  ["id_column", "“Id column”"],
  ["python", "“Python”"],
  ["pick=best_single", "the export “Best single model”"],
]);

function translate(quoted, term, offset, text) {
  const pick = /^pick=(.+)/.exec(term);
  const words = WORDS.get(term) ?? (pick && `the export “${pick[1]}”`);
  if (!words) return quoted;
  const opensSentence = offset === 0 || text.slice(offset - 2, offset) === ". ";
  return opensSentence ? words[0].toUpperCase() + words.slice(1) : words;
}

export const sentence = (text) => prose(text.replaceAll(/`([^`]+)`/g, translate));

export const cautions = (texts) => texts.map((text) => el("p.notice.warning", sentence(text)));

export const refusal = (text) => el("p.notice.error", { role: "alert" }, sentence(text));

export const noSuchJob = (id) => `There is no job ${id}. It may have been deleted.`;
