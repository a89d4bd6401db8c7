// The options that overrule a guess about the files. The columns' roles are in columns.js.

import { el, field, fill, option } from "./dom.js";
import { filled, numberInput } from "./number-input.js";
import { CONTROLS, spaced } from "./words.js";

const SEPARATORS = { ",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space" };
const JSON_EXAMPLE = '{"requires": {"stack": ["forest", "linear"]}}';

/** `values()` gives the options as the API takes them, and throws if one is malformed. */
export function readingOptions(changed) {
  const text = (name, placeholder = "Guess") =>
    field(CONTROLS[name], el("input", { name, placeholder }));
  // Each of `values` is the API's word, or a pair of it and the page's.
  const choice = (name, values, usual = "Guess") => {
    const pairs = values.map((own) => (Array.isArray(own) ? own : [own, spaced(own)]));
    const choices = pairs.map((pair) => option(...pair));
    return field(CONTROLS[name], el("select", { name }, option("", usual), choices));
  };
  const row = numberInput({ name: "header_row", whole: true, placeholder: "Guess" });
  const fields = el(
    "div.fields",
    choice("task", ["binary", "multiclass", "regression", "quantile"]),
    text("positive_class"),
    text("classes", "low, mid, high"),
    text("quantiles", "0.1, 0.5, 0.9"),
    choice("values", ["probabilities", "percentages", "logits", "labels"]),
    choice("missing", ["refuse", "keep", "drop_rows", "drop_models"], "Default"),
    choice("score_of", ["positive_class", "predicted_class"]),
    field(CONTROLS.header_row, row),
    choice("separator", Object.entries(SEPARATORS)),
    choice("decimal", [[".", "point"], [",", "comma"]]),
    text("encoding"),
    text("hub_target"),
  );
  const others = el("textarea", { rows: 2, placeholder: JSON_EXAMPLE });
  const parts = el("div.stack", fields, field("Other options, as JSON", others));
  const inForce = el("span.muted");
  const summary = el("summary", "Reading options", inForce);
  const node = el("details", { oninput: summarise, onchange: changed }, summary, parts);
  const controls = [...parts.querySelectorAll("input, select, textarea")];

  /** Names the options that are set, as they apply while folded away too. */
  function summarise() {
    const set = controls.filter(({ value }) => value).map(({ name }) => CONTROLS[name] ?? "JSON");
    fill(inForce, set.length > 0 && ` (set: ${set.join(", ")})`);
  }

  function clear() {
    for (const control of controls) {
      control.value = "";
      control.setCustomValidity("");
    }
    summarise();
  }

  function values() {
    const given = filled(fields);
    if (given.classes) given.classes = given.classes.split(",").map((name) => name.trim());
    if (given.quantiles) given.quantiles = levels(given.quantiles);
    return { ...parsed(others.value), ...given };
  }

  /** Opens if a message names one of these options. */
  function revealFor(message) {
    const names = [...fields.querySelectorAll("[name]")].map(({ name }) => name).join("|");
    if (new RegExp(`(\`|options\\.)(${names})\\b`).test(message)) node.open = true;
  }

  return { node, values, revealFor, clear };
}

function levels(text) {
  const numbers = text.split(/[\s,;]+/).filter(Boolean).map(Number);
  if (numbers.every((level) => level > 0 && level < 1)) return numbers;
  throw new Error("`quantiles` must be numbers between 0 and 1, such as 0.1, 0.5, 0.9.");
}

function parsed(text) {
  let value;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The other options are not JSON: ${error.message}`);
  }
  if (Object.prototype.toString.call(value) === "[object Object]") return value;
  throw new Error(`The other options must be an object, such as ${JSON_EXAMPLE}.`);
}
