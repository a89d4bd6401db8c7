// The form that takes files and reading options, and stores them as a dataset.

import { call } from "./api.js";
import { card, el, failure, field, fill, filled, option } from "./dom.js";
import { counted } from "./format.js";

/** Reads the files whenever they or the options change. `show` gets the dataset, or null. */
export function uploadForm(signal, show) {
  const predictions = dropZone("Predictions", "Drop files here, or click to choose", true, read);
  const labels = dropZone("Labels", "Only if the predictions do not hold them", false, read);
  const text = (name) => el("input", { name, placeholder: "Guess" });
  const tasks = ["binary", "multiclass", "regression", "quantile"].map((task) => option(task));
  const common = el(
    "div.fields",
    field("Label column", text("label_column")),
    field("Id column", text("id_column")),
    field("Positive class", text("positive_class")),
    field("Task", el("select", { name: "task" }, option("", "Guess"), tasks)),
  );
  const others = el("textarea", { rows: 2, placeholder: '{"costs": {"forest": 4}}' });
  const options = el(
    "details",
    { onchange: read },
    el("summary", "Reading options"),
    el("div.stack", common, field("Other options, as JSON", others)),
  );
  const status = el("div.stack", { "aria-live": "polite" });
  let latest = null;
  let stored = null;

  function body() {
    const form = new FormData();
    for (const file of predictions.input.files) form.append("predictions", file);
    for (const file of labels.input.files) form.append("labels", file);
    const { name } = predictions.input.files[0];
    form.append("options", JSON.stringify({ name, ...parsed(others.value), ...filled(common) }));
    return form;
  }

  async function read() {
    latest?.abort();
    latest = new AbortController();
    const mine = AbortSignal.any([signal, latest.signal]);
    show(null);
    if (stored) discard(stored.id);
    stored = null;
    fill(status);
    if (!predictions.input.files.length) return;
    fill(status, el("progress", { "aria-label": "Reading the files" }));
    try {
      stored = await call("datasets", { method: "POST", body: body(), signal: mine });
      fill(status);
      show(stored);
    } catch (error) {
      if (mine.aborted) return;
      fill(status, failure(error.message));
      options.open = true;
    }
  }

  return card("Files", el("div.columns", predictions.node, labels.node), options, status);
}

function dropZone(title, hint, multiple, changed) {
  const input = el("input", { type: "file", multiple, "aria-label": title, onchange: update });
  const names = el("span.muted", hint);
  const zone = el("div.drop", el("strong", title), names, input);
  const remove = `Remove ${title.toLowerCase()}`;
  const clear = el("button.small", { hidden: true, onclick: empty }, remove);
  for (const type of ["dragenter", "dragleave", "drop"]) {
    input.addEventListener(type, () => zone.classList.toggle("over", type === "dragenter"));
  }

  function update() {
    const files = [...input.files].map((file) => file.name);
    fill(names, files.length > 4 ? counted(files.length, "file") : files.join(", ") || hint);
    clear.hidden = !files.length;
    changed();
  }

  function empty() {
    input.value = "";
    input.focus();
    update();
  }

  return { input, node: el("div.stack", zone, el("div.row", clear)) };
}

function parsed(text) {
  let value;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The other options are not JSON: ${error.message}`);
  }
  if (Object.prototype.toString.call(value) === "[object Object]") return value;
  throw new Error('The other options must be an object, such as {"costs": {"forest": 4}}.');
}

/** Removes a reading that a newer one replaces, unless someone has run a job on it. */
async function discard(id) {
  try {
    const jobs = await call(`jobs?dataset_id=${id}&limit=1`);
    if (!jobs.items.length) await call(`datasets/${id}`, { method: "DELETE" });
  } catch {
    // A spare dataset only takes room, which is no reason to interrupt.
  }
}
